// A request to generate, checked once for every front end: OpenAI's chat body, plus our own options.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "chat/reply_options.h"

namespace lodger {

// As constructed, these leave the model's distribution as it is.
struct SamplingOptions {
  double temperature = 1;  // 0 for greedy
  int32_t top_k = 0;       // 0 for all
  double top_p = 1;
  double min_p = 0;
  double repeat_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::vector<std::pair<int32_t, float>> logit_bias;
  int64_t seed = 0;
};

// What applies where a request says nothing.
struct SamplingDefaults {
  static constexpr double kTemperature = 0.5;  // for a model that says nothing either

  SamplingOptions options;
  bool greedy = false;                // the model says "do_sample": false
  std::vector<std::string> warnings;  // about settings of the model that cannot be used

  // From the keys of generation_config.json.
  static SamplingDefaults Of(const Json& generation_config);
  Json Describe() const;
};

struct Request {
  static constexpr size_t kMaxStops = 256;
  static constexpr size_t kMaxStopBytes = 4096;
  static constexpr int32_t kMaxTopLogprobs = 1000;

  const Json* prompt = nullptr;  // a string or an array inside the body; null for a chat
  bool continues_text = true;    // false if the reply begins a message of its own
  SamplingOptions sampling;
  std::optional<int32_t> max_tokens;
  std::vector<std::string> stop;
  std::optional<int32_t> top_logprobs;  // absent if no log-probabilities are wanted
  bool ignore_eos = false;
  bool drops_oldest = false;  // if the chat does not fit
  ReplyOptions reply;
};

// Checks all of the body except what the chat template reads and the range of token ids. `fresh_seed` is the seed if
// the body has none.
Request ParseRequest(const Json& body, const SamplingDefaults& defaults, int64_t fresh_seed);

// For a body that is only rendered, where the keys of OpenAI's that we could not honour do no harm.
ReplyOptions CheckChatBody(const Json& body);

}  // namespace lodger
