// What the two formats call a model's own sampling settings and end tokens.
#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <span>
#include <string_view>

#include "base/json.h"

namespace lodger {

struct SamplingSetting {
  std::string_view config_key;  // in generation_config.json
  std::string_view gguf_key;
  bool whole = false;
};

inline constexpr std::array<SamplingSetting, 5> kSamplingSettings = {{
    {"temperature", "general.sampling.temp"},
    {"top_k", "general.sampling.top_k", true},
    {"top_p", "general.sampling.top_p"},
    {"min_p", "general.sampling.min_p"},
    {"repetition_penalty", "general.sampling.penalty_repeat"},
}};

// Three keys that each name a token that ends a reply, and one that lists any number of them.
inline constexpr std::array<std::string_view, 3> kEndTokenKeys = {
    "tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};
inline constexpr std::string_view kEndTokenListKey = "tokenizer.ggml.eos_token_ids";

// In their first order, without the values that files use for "none": negative ones, and 2^32 - 1.
inline Json::Array DistinctTokenIds(std::span<const int64_t> ids) {
  constexpr size_t kMaxEndTokens = 4096;  // each token of a reply is compared with them all
  std::set<int64_t> seen;
  Json::Array distinct;
  for (const int64_t id : ids) {
    if (id >= 0 && id <= INT32_MAX && seen.insert(id).second) distinct.emplace_back(id);
    if (distinct.size() > kMaxEndTokens) {
      Fail(ErrorCode::kLimit, "The model names more than ", Grouped(kMaxEndTokens),
           " tokens that end a reply. Shorten its eos_token_id.");
    }
  }
  return distinct;
}

}  // namespace lodger
