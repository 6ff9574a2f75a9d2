// Replies, in the terms that the three APIs share: each reads its request into an Order, and brings a Writer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/json.h"
#include "server/call.h"

namespace lodger::app::server {

inline constexpr int64_t kMostChoices = 128;

struct Order {
  JsonObject request;                // the library's, with what all choices share
  std::vector<std::string> prompts;  // JSON; none for a chat
  size_t choices = 1;                // for each prompt
  std::optional<int64_t> seed;       // of the first choice
  bool stream = false;
  bool ignore_eos = false;
  bool drop_oldest = false;                                // for a chat that has no "on_full"
  std::vector<std::pair<std::string, std::string>> names;  // the library's keys that the client spelt otherwise
};

struct Likelihood {
  std::string bytes;
  double logprob = 0;
};

struct TokenLogprobs {
  Likelihood chosen;
  std::vector<Likelihood> top;
};

struct CallPiece {
  size_t index = 0;
  std::string id;  // with the name, only in a call's first piece
  std::string name;
  std::string arguments;
};

// How far one choice has come. The rest is set with the finish reason.
struct Tally {
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;

  std::string finish_reason;  // "stop", "length" or "tool_calls"
  std::optional<std::string> stop_sequence;
  bool context_full = false;
  uint64_t reasoning_tokens = 0;
  uint64_t dropped_messages = 0;
  uint64_t drafted_tokens = 0;
  uint64_t accepted_tokens = 0;
  double prompt_ms = 0;
  double generate_ms = 0;

  bool finished() const { return !finish_reason.empty(); }
};

// What is new in one choice.
struct Delta {
  size_t choice = 0;
  std::string reasoning;
  std::string text;
  std::vector<CallPiece> calls;
  std::vector<TokenLogprobs> logprobs;
  Tally tally;
};

class Writer {
 public:
  virtual ~Writer() = default;

  // Each gives the next bytes of the response. Unless the order is for a stream, Add gives none.
  virtual std::string Add(const Delta& delta) = 0;
  // `total` counts each prompt once.
  virtual std::string Finish(const Tally& total) = 0;
  // Ends a stream that has begun.
  virtual std::string Fail(const ApiError& error) = 0;
};

// Runs the order on the call's chosen model. What goes wrong before the first token is thrown, even for a stream.
Response Generate(const std::shared_ptr<Call>& call, const Order& order, std::unique_ptr<Writer> writer);

// The tokens in a chat's prompt, whether or not it fits.
uint64_t CountPromptTokens(Call& call, const Order& order);

}  // namespace lodger::app::server
