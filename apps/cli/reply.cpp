#include "cli/reply.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/output.h"
#include "common/text.h"
#include "common/tool_calls.h"
#include "os/process.h"

namespace lodger::app {
namespace {

// Only Ctrl-C waits for this. An event ends the wait at once.
constexpr int32_t kInterruptCheckMs = 50;

void AddCalls(const Json& deltas, std::vector<ToolCall>& calls) {
  for (const Json& delta : deltas.Items()) {
    const size_t index = delta["index"].Count();
    if (index == calls.size()) calls.push_back({delta["id"].Text(), delta["name"].Text(), ""});
    calls.at(index).arguments += delta["arguments"].Text();
  }
}

JsonObject MessageFields(const std::string& role, const std::string& content) {
  return JsonObject().Add("role", JsonString(role)).Add("content", JsonString(content));
}

}  // namespace

std::vector<ToolCall> Reply::WholeCalls() const {
  std::vector<ToolCall> whole;
  std::copy_if(calls.begin(), calls.end(), std::back_inserter(whole),
               [](const ToolCall& call) { return AreWhole(call.arguments); });
  return whole;
}

Reply ReadReply(const Stream& stream, bool print) {
  const os::InterruptScope interrupts;
  // On a terminal a CR could hide what came before it, and as half of a CR LF it is not worth spelling out.
  const bool drop_returns = os::IsTerminal(os::Standard::kOutput);
  Reply reply;
  bool in_reasoning_line = false;
  while (reply.last_event["finish_reason"].is_null()) {
    if (os::InterruptPending()) stream.Cancel();
    const std::optional<std::string> event = stream.Next(kInterruptCheckMs).event;
    if (!event) continue;
    reply.last_event = Json::Parse(*event, "An event");
    for (const Json& token : reply.last_event["tokens"].Items()) reply.tokens.push_back(token.Dump());
    for (const Json& entry : reply.last_event["logprobs"].Items()) reply.logprobs.push_back(entry.Dump());
    AddCalls(reply.last_event["tool_calls"], reply.calls);
    const std::string thought = reply.last_event["reasoning"].Text();
    std::string piece = reply.last_event["text"].Text();
    reply.reasoning += thought;
    reply.text += piece;
    if (!print) continue;
    if (!thought.empty()) {
      os::WriteError(Styled(Style::kDim, Printable(thought)));
      in_reasoning_line = !thought.ends_with('\n');
    }
    if (!piece.empty() && std::exchange(in_reasoning_line, false)) os::WriteError("\n");
    if (drop_returns) std::erase(piece, '\r');
    Print(piece);
  }
  if (in_reasoning_line) os::WriteError("\n");
  return reply;
}

void PrintCalls(const Reply& reply) {
  if (!reply.text.empty() && !reply.text.ends_with('\n')) Print("\n");
  for (ToolCall& call : reply.WholeCalls()) {
    // In JSON a line end can only stand between values.
    std::erase_if(call.arguments, [](char c) { return c == '\n' || c == '\r'; });
    PrintJson(JsonObject().Add("name", JsonString(call.name)).Add("arguments", call.arguments).Dump());
  }
}

std::string Message(const std::string& role, const std::string& content) { return MessageFields(role, content).Dump(); }

std::string AssistantMessage(const Reply& reply) {
  JsonObject message = MessageFields("assistant", reply.text);
  if (!reply.reasoning.empty()) message.Add("reasoning_content", JsonString(reply.reasoning));
  std::vector<std::string> calls;
  for (const ToolCall& call : reply.WholeCalls()) {
    calls.push_back(ToolCallJson(call.id, call.name, call.arguments).Dump());
  }
  if (!calls.empty()) message.Add("tool_calls", JsonArray(calls));
  return message.Dump();
}

std::string ResultMessage(const ToolCall& call, const std::string& result) {
  return MessageFields("tool", result)
      .Add("tool_call_id", JsonString(call.id))
      .Add("name", JsonString(call.name))
      .Dump();
}

}  // namespace lodger::app
