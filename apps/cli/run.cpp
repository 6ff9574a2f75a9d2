#include "cli/chat.h"
#include "cli/commands.h"
#include "cli/history.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "cli/reply.h"
#include "cli/reply_format.h"
#include "common/output.h"
#include "common/text.h"
#include "common/text_file.h"
#include "os/files.h"
#include "os/process.h"

namespace lodger::app {
namespace {

// A slow producer and an inherited pipe that will never close look alike. Giving up on the first would drop its input,
// so this waits for both, and says so.
std::string ReadPrompt(const Arguments& arguments) {
  std::string prompt = arguments.prompt.value_or("");
  if (!os::IsTerminal(os::Standard::kInput)) {
    const std::string bytes = arguments.prompt
                                  ? ReadStandardInput(
                                        "Waiting for standard input to end, since it is added to the prompt. To use "
                                        "the prompt alone, add <" +
                                        std::string(os::kNullDevice) + " to the command.")
                                  : ReadStandardInput();
    std::string piped = CleanTextFile(bytes, kStandardInput);
    while (!arguments.raw && piped.ends_with('\n')) piped.pop_back();
    prompt += (prompt.empty() || piped.empty() ? "" : "\n\n") + piped;
  }
  if (prompt.empty() && !(arguments.raw && arguments.prompt)) {
    throw UsageError("The prompt is empty. Give a PROMPT, pipe one in, or run this in a terminal to chat.");
  }
  return prompt;
}

void RefuseIdleFlags(const Arguments& arguments, bool chat) {
  for (const auto& [flag, given] : {std::pair{"--system", arguments.system.has_value()},
                                    {"--think", arguments.think},
                                    {"--chat-template", arguments.template_file.has_value()},
                                    {"--chat-template-kwargs", arguments.template_variables.has_value()},
                                    {"--conversation", arguments.conversation.has_value()},
                                    {"--tools", arguments.tools.has_value()},
                                    {"--parse-reply", arguments.parse_reply}}) {
    if (!arguments.raw || !given) continue;
    throw UsageError(std::string(flag) + " needs the chat template, which --raw turns off. Leave out one of them.");
  }
  if (arguments.logprobs && !arguments.json) throw UsageError("--logprobs is printed only with --json. Add it.");
  if (chat && (arguments.raw || arguments.json)) {
    throw UsageError(std::string(arguments.raw ? "--raw" : "--json") +
                     " is for a single answer, not a chat. Give a PROMPT, or pipe one in.");
  }
}

std::string ResultOf(const Reply& reply, const Arguments& arguments, const Json& restored) {
  JsonObject result;
  result.Add("text", JsonString(reply.text)).Add("tokens", JsonArray(reply.tokens));
  std::vector<std::string> calls;
  calls.reserve(reply.calls.size());
  for (const auto& [id, name, text] : reply.calls) {
    calls.push_back(
        JsonObject().Add("id", JsonString(id)).Add("name", JsonString(name)).Add("arguments", JsonString(text)).Dump());
  }
  result.Add("reasoning", JsonString(reply.reasoning)).Add("tool_calls", JsonArray(calls));
  for (const char* key : {"finish_reason", "stop_sequence", "context_full", "prompt_tokens", "cached_tokens", "device",
                          "seed", "timings"}) {
    result.Add(key, reply.last_event[key].Dump());
  }
  for (const char* key : {"reasoning_tokens", "dropped_messages", "drafted_tokens", "accepted_tokens"}) {
    result.Add(key, std::to_string(reply.last_event[key].Count()));
  }
  if (arguments.conversation) {
    result.Add("restored_tokens", std::to_string(restored["restored_tokens"].Count()));
    result.Add("rebuild_reason", restored["rebuild_reason"].Dump());
  }
  return result.Add("logprobs", arguments.logprobs ? JsonArray(reply.logprobs) : "null").Dump();
}

}  // namespace

void RunCommand(const Arguments& arguments) {
  const bool chat = !arguments.prompt && os::IsTerminal(os::Standard::kInput);
  RefuseIdleFlags(arguments, chat);
  const JsonObject options = ReplyOptions(arguments);
  HubNameOf(arguments.model);  // a wrong path is reported before any wait for the prompt
  if (arguments.conversation) CheckConversationFile(*arguments.conversation);
  const std::string prompt = chat ? "" : ReadPrompt(arguments);

  const Model model = OpenModel(arguments, hub::Need::kWeights);
  const Json description = Load(model);
  if (!arguments.raw && !arguments.template_file && !description["has_chat_template"].Flag()) {
    throw Failure(
        arguments.model +
        " has no chat template. Give one with --chat-template, or a prompt with --raw, which the model continues.");
  }
  if (chat) return Chat(model, description, arguments, options);

  History history(model, arguments, options);
  const std::string message = history.MessageFor(prompt);
  if (const size_t calls = history.unanswered().size(); calls > 1) {
    history.Add(message);
    history.Save();
    Note("That result was saved. The reply waits for that of " + history.unanswered().front().name + ".");
    if (arguments.json) PrintJson(JsonObject().Add("unanswered_calls", std::to_string(calls - 1)).Dump());
    return;
  }
  const auto start = [&] {
    return arguments.raw ? model.Generate(JsonObject(options).Add("prompt", JsonString(prompt)).Dump())
                         : history.Start(message);
  };
  const Reply reply = ReadReply(WithFlags(start), !arguments.json);
  if (arguments.json) {
    PrintJson(ResultOf(reply, arguments, history.restored()));
  } else if (reply.calls.empty()) {
    Print("\n");
  } else {
    PrintCalls(reply);
  }
  if (reply.context_full()) {
    Note("The context is full, so the reply was cut. --context allows a longer one.");
  } else if (reply.cut() && (arguments.constrained() || arguments.tools)) {
    Note("The reply was cut at --max-tokens, so it is not complete.");
  }
  if (history.Add(message, reply)) {
    history.Save();
  } else if (arguments.conversation) {
    Note("The reply has no text, so " + *arguments.conversation + " was left as it is.");
  }
  os::ThrowIfInterrupted();
}

}  // namespace lodger::app
