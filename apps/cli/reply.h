// One reply, read from its stream.
#pragma once

#include <string>
#include <vector>

#include "common/json.h"
#include "lodger/lodger.hpp"

namespace lodger::app {

struct Reply {
  std::string text;
  std::vector<std::string> tokens;    // JSON
  std::vector<std::string> logprobs;  // JSON
  Json last_event;

  bool cancelled() const { return last_event["finish_reason"].Text() == "cancelled"; }
  bool context_full() const { return last_event["context_full"].Flag(); }
};

// With `print`, the text goes to standard output as it comes. Ctrl-C ends the reply as cancelled.
Reply ReadReply(const Stream& stream, bool print);

// JSON text.
std::string Message(const std::string& role, const std::string& content);

}  // namespace lodger::app
