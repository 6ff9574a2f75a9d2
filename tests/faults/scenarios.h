// What the scenarios have in common.
#pragma once

#include <string>
#include <string_view>

#include "faults/models.h"
#include "faults/sweep.h"

namespace lodger::faults {

class Faults : public ::testing::Test {
 protected:
  const TinyFiles& tiny = Tiny();
};

inline constexpr std::string_view kOneThread = R"({"threads": 1, "no_cache": true})";
inline constexpr std::string_view kQuestion = R"({"messages": [{"role": "user", "content": "Is it raining?"}],
    "seed": 1, "max_tokens": 3, "logprobs": true, "ignore_eos": true})";

// The JSON object `object`, with one more member.
inline std::string With(std::string_view object, std::string_view key, Json value) {
  Json changed = Json::Parse(object, "The test's object");
  changed.Set(key, std::move(value));
  return changed.Dump();
}

// All of a reply that no cache, draft or clock may change.
inline std::string Substance(const Json& reply) {
  std::string text;
  for (const char* key : {"text", "tokens", "logprobs", "reasoning", "tool_calls", "finish_reason", "prompt_tokens"}) {
    if (const Json* value = reply.Find(key)) text += value->Dump();
  }
  return text;
}

// Shows that the weights, the tokenizer, the template and the sampling defaults are all as they should be.
inline std::string AnswerAndRelease(Trial& trial, lodger_model model) {
  std::string answer = Substance(trial.Generate(model, kQuestion));
  trial.Release(model);
  return answer;
}

}  // namespace lodger::faults
