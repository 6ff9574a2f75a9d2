#include "cli/reply.h"

#include "common/output.h"
#include "os/process.h"

namespace lodger::app {
namespace {

// Only Ctrl-C waits for this. An event ends the wait at once.
constexpr int32_t kInterruptCheckMs = 50;

}  // namespace

Reply ReadReply(const Stream& stream, bool print) {
  const os::InterruptScope interrupts;
  // On a terminal a CR could hide what came before it, and as half of a CR LF it is not worth spelling out.
  const bool drop_returns = os::IsTerminal(os::Standard::kOutput);
  Reply reply;
  while (reply.last_event["finish_reason"].is_null()) {
    if (os::InterruptPending()) stream.Cancel();
    const std::optional<std::string> event = stream.Next(kInterruptCheckMs).event;
    if (!event) continue;
    reply.last_event = Json::Parse(*event, "An event");
    for (const Json& token : reply.last_event["tokens"].Items()) reply.tokens.push_back(token.Dump());
    for (const Json& entry : reply.last_event["logprobs"].Items()) reply.logprobs.push_back(entry.Dump());
    std::string piece = reply.last_event["text"].Text();
    reply.text += piece;
    if (drop_returns) std::erase(piece, '\r');
    if (print) Print(piece);
  }
  return reply;
}

std::string Message(const std::string& role, const std::string& content) {
  return JsonObject().Add("role", JsonString(role)).Add("content", JsonString(content)).Dump();
}

}  // namespace lodger::app
