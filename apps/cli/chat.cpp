#include "cli/chat.h"

#include "cli/history.h"
#include "cli/library.h"
#include "cli/line_editor.h"
#include "cli/reply.h"
#include "common/output.h"
#include "common/text.h"
#include "os/process.h"

namespace lodger::app {
namespace {

constexpr std::string_view kHelp =
    "/clear     Start a new conversation\n"
    "/exit      Leave; so does Ctrl-D\n"
    "/help      Show this\n"
    "Alt-Enter  Start another line; so does a \\ before Enter\n"
    "Up, Down   Bring back earlier messages\n"
    "Ctrl-C     Stop the reply, or drop what you have typed\n\n";

void Aside(const std::string& text) { os::WriteError(Styled(Style::kDim, Printable(text)) + "\n\n"); }

// "/etc/hosts" and "/ 2 is what?" are messages.
bool IsCommand(std::string_view text) {
  return text.size() > 1 && text[0] == '/' &&
         Lowercase(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos;
}

std::string Statistics(const Reply& reply) {
  const Json& event = reply.last_event;
  std::string line = Grouped(reply.tokens.size()) + (reply.tokens.size() == 1 ? " token" : " tokens");
  // The first token comes with the prompt.
  if (const double ms = event["timings"]["generate_ms"].Number(); ms > 0 && reply.tokens.size() > 1) {
    line += ", " + Fixed(1000.0 * static_cast<double>(reply.tokens.size() - 1) / ms, 1) + " tokens/s";
  }
  line += "; prompt " + Grouped(event["prompt_tokens"].Count()) + " tokens, " +
          Grouped(event["cached_tokens"].Count()) + " reused";
  if (reply.cancelled()) return line + "; stopped";
  return reply.cut() && !reply.context_full() ? line + "; cut at --max-tokens" : line;
}

void AskForResult(const History& history) {
  if (history.unanswered().empty()) return;
  const ToolCall& call = history.unanswered().front();
  Aside("Type the result of " + OneLine(call.name + " " + call.arguments));
}

// Gives whether the message was added.
bool Answer(History& history, const std::string& message) {
  constexpr std::string_view kWayOut = "/clear starts a new conversation; --context allows a longer one.";
  try {
    const Reply reply = ReadReply(history.Start(message), true);
    PrintCalls(reply);
    const bool answered = history.Add(message, reply);
    if (reply.context_full()) Note("The context is full, so the reply was cut. " + std::string(kWayOut));
    if (!answered) Note("The reply has no text, so that message was not added. Up brings it back.");
    Aside(Statistics(reply));
    return answered;
  } catch (const Error& error) {
    if (error.code() == LODGER_ERROR_DEVICE) throw;  // every later turn would fail too
    Note(error.what());
    Aside("That message was not added; Up brings it back. " +
          std::string(error.code() == LODGER_ERROR_CONTEXT_FULL ? kWayOut : ""));
    return false;
  }
}

void TakeTurn(History& history, const std::string& text) {
  if (history.unanswered().size() > 1) {
    history.Add(history.MessageFor(text));
  } else if (Answer(history, history.MessageFor(text))) {
    try {
      history.Save();
    } catch (const Error& error) {
      Note(std::string(error.what()) + " The conversation was not saved; the next reply tries again.");
    }
  }
  AskForResult(history);
}

}  // namespace

void Chat(const Model& model, const Json& description, const Arguments& arguments, const JsonObject& options) {
  // What would fail on every turn fails now. The stream is dropped, which stops its work.
  WithFlags([&] { History(model, {.system = arguments.system}, options).Start(Message("user", "?")); });
  History history(model, arguments, options);

  const os::InterruptScope interrupts;
  LineEditor editor;
  Aside(OneLine(description["name"].Text(), 60) + ", " + Grouped(description["context"].Count()) +
        " tokens of context. /help lists the keys.");
  if (const size_t count = history.restored()["messages"].Items().size(); count > 0) {
    Aside("Going on from the " + Grouped(count) + " messages in " + *arguments.conversation + ".");
    AskForResult(history);
  }
  while (const std::optional<std::string> text = editor.ReadMessage()) {
    const std::string command = IsCommand(Trimmed(*text)) ? Lowercase(Trimmed(*text)) : "";
    if (command == "/exit" || command == "/quit" || command == "/bye") return;
    if (command == "/help" || command == "/?") {
      os::WriteError(kHelp);
    } else if (command == "/clear") {
      history.Clear();
      Aside("This is a new conversation." +
            (arguments.conversation ? " Its first reply will replace " + *arguments.conversation + "." : ""));
    } else if (!command.empty()) {
      Aside(command + " is not a command. /help lists them.");
    } else if (!Trimmed(*text).empty()) {
      TakeTurn(history, *text);
    }
  }
}

}  // namespace lodger::app
