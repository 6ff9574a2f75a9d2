// One reply, read from its stream.
#pragma once

#include <string>
#include <vector>

#include "common/json.h"
#include "lodger/lodger.hpp"

namespace lodger::app {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON, unless the reply was cut in the middle of it
};

struct Reply {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::vector<std::string> tokens;    // JSON
  std::vector<std::string> logprobs;  // JSON
  Json last_event;

  bool cancelled() const { return last_event["finish_reason"].Text() == "cancelled"; }
  bool cut() const { return last_event["finish_reason"].Text() == "length"; }
  bool context_full() const { return last_event["context_full"].Flag(); }
  std::vector<ToolCall> WholeCalls() const;
};

// With `print`, the text goes to standard output as it comes, and the reasoning to standard error. Ctrl-C ends the
// reply as cancelled.
Reply ReadReply(const Stream& stream, bool print);

// Ends the text's line if it has not ended, and prints each whole call as a line of JSON.
void PrintCalls(const Reply& reply);

// JSON text.
std::string Message(const std::string& role, const std::string& content);
std::string AssistantMessage(const Reply& reply);
std::string ResultMessage(const ToolCall& call, const std::string& result);

}  // namespace lodger::app
