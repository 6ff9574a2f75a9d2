#include "cli/chat.h"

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

class Conversation {
 public:
  Conversation(const Model& model, const Arguments& arguments, const JsonObject& options)
      : model_(model), arguments_(arguments), options_(options) {
    Clear();
  }

  void Clear() {
    messages_.clear();
    unanswered_.clear();
    if (arguments_.system) messages_.push_back(Message("system", *arguments_.system));
  }

  // The whole conversation is sent each time; the library finds the part that it has already read.
  Stream Start(const std::string& message) const {
    std::vector<std::string> messages = messages_;
    messages.push_back(message);
    return model_.Generate(JsonObject(options_).Add("messages", JsonArray(messages)).Dump());
  }

  // The command runs no tool. After a reply with calls, the user types their results, one message for each.
  void Take(const std::string& text) {
    if (unanswered_.size() > 1) {
      messages_.push_back(ResultMessage(unanswered_.front(), text));
      unanswered_.erase(unanswered_.begin());
    } else {
      Answer(unanswered_.empty() ? Message("user", text) : ResultMessage(unanswered_.front(), text));
    }
    if (!unanswered_.empty())
      Aside("Type the result of " + OneLine(unanswered_.front().name + " " + unanswered_.front().arguments));
  }

 private:
  static constexpr std::string_view kWayOut = "/clear starts a new conversation; --context allows a longer one.";

  // A message that gets no answer is forgotten, so the roles keep alternating.
  void Answer(const std::string& message) {
    try {
      const Reply reply = ReadReply(Start(message), true);
      PrintCalls(reply);
      const bool answered = !reply.text.empty() || !reply.WholeCalls().empty();
      if (answered) {
        messages_.push_back(message);
        messages_.push_back(AssistantMessage(reply));
        unanswered_ = reply.WholeCalls();
      }
      if (reply.context_full()) Note("The context is full, so the reply was cut. " + std::string(kWayOut));
      if (!answered) Note("The reply has no text, so that message was not added. Up brings it back.");
      Aside(Statistics(reply));
    } catch (const Error& error) {
      Note(error.what());
      Aside("That message was not added; Up brings it back. " +
            std::string(error.code() == LODGER_ERROR_CONTEXT_FULL ? kWayOut : ""));
    }
  }

  const Model& model_;
  const Arguments& arguments_;
  const JsonObject& options_;
  std::vector<std::string> messages_;
  std::vector<ToolCall> unanswered_;
};

}  // namespace

void Chat(const Model& model, const Json& description, const Arguments& arguments, const JsonObject& options) {
  Conversation conversation(model, arguments, options);
  // What would fail on every turn fails now. The stream is dropped, which stops its work.
  WithFlags([&] { conversation.Start(Message("user", "?")); });

  const os::InterruptScope interrupts;
  LineEditor editor;
  Aside(OneLine(description["name"].Text(), 60) + ", " + Grouped(description["context"].Count()) +
        " tokens of context. /help lists the keys.");
  while (const std::optional<std::string> text = editor.ReadMessage()) {
    const std::string command = IsCommand(Trimmed(*text)) ? Lowercase(Trimmed(*text)) : "";
    if (command == "/exit" || command == "/quit" || command == "/bye") return;
    if (command == "/help" || command == "/?") {
      os::WriteError(kHelp);
    } else if (command == "/clear") {
      conversation.Clear();
      Aside("This is a new conversation.");
    } else if (!command.empty()) {
      Aside(command + " is not a command. /help lists them.");
    } else if (!Trimmed(*text).empty()) {
      conversation.Take(*text);
    }
  }
}

}  // namespace lodger::app
