// Faults while a loaded model works, on the caller's thread and on its own.
#include "faults/scenarios.h"

namespace lodger::faults {
namespace {

// Without a fault, the reply's member `key` must not be `idle`, or the scenario would not test what it claims to.
Scenario Replying(const std::string& path, std::string_view options, std::string_view request, const char* key,
                  const Json& idle) {
  return [=](Trial& trial, const std::string& /*folder*/) {
    const lodger_model model = trial.Load(path, options);
    Json reply;
    trial.Exposed([&] { reply = trial.Generate(model, request); });
    Require(trial.struck() || *reply.Find(key) != idle, Concat("a reply with ", key, ", not ", reply.Dump()));
    // This one begins from whatever state the fault has left.
    const std::string again = Substance(trial.Generate(model, request));
    trial.Release(model);
    return Substance(reply) + again;
  };
}

TEST_F(Faults, ASampledChatReply) {
  constexpr std::string_view kRequest = R"({"messages": [{"role": "system", "content": "Be brief."},
      {"role": "user", "content": "Where is the rain, and is it in the plain?"}], "seed": 1, "max_tokens": 6,
      "stop": "never", "top_logprobs": 2, "top_p": 0.9, "repeat_penalty": 1.1, "logit_bias": {"5": 1},
      "ignore_eos": true, "on_full": "drop-oldest"})";
  EXPECT_TRUE(SurvivesFaults({Need::kMemory},
                             Replying(tiny.folder, R"({"threads": 2, "no_cache": true})", kRequest, "text", "")));
}

TEST_F(Faults, AReplyWithASchema) {
  constexpr std::string_view kRequest = R"({"prompt": "A city: ", "seed": 1, "max_tokens": 40, "schema": {"type":
      "object", "properties": {"code": {"type": "string", "pattern": "^[a-z]{2}$"}}, "required": ["code"],
      "additionalProperties": false}})";
  EXPECT_TRUE(SurvivesFaults({Need::kMemory}, Replying(tiny.gguf, kOneThread, kRequest, "finish_reason", "length")));
}

TEST_F(Faults, AToolCall) {
  constexpr std::string_view kRequest = R"({"messages": [{"role": "user", "content": "Light!"}], "seed": 1,
      "tool_choice": "required", "parallel_tool_calls": false, "tools": [{"type": "function", "function": {"name": "f",
      "parameters": {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"],
      "additionalProperties": false}}}]})";
  EXPECT_TRUE(SurvivesFaults({Need::kMemory}, Replying(tiny.gguf, kOneThread, kRequest, "tool_calls", Json::Array())));
}

TEST_F(Faults, AReplyWithADraftModel) {
  constexpr std::string_view kRequest = R"({"prompt": "the rain", "seed": 1, "max_tokens": 12, "ignore_eos": true})";
  const std::string options = With(kOneThread, "draft", tiny.gguf);
  EXPECT_TRUE(SurvivesFaults({Need::kMemory}, Replying(tiny.gguf, options, kRequest, "accepted_tokens", 0)));
}

std::string Turn(std::string_view later_messages) {
  return Concat(R"({"seed": 1, "max_tokens": 6, "logprobs": true, "ignore_eos": true, "on_full": "drop-oldest",
      "messages": [{"role": "system", "content": ")",
                std::string(70, 's'), R"("}, {"role": "user", "content": "Is it raining?"})", later_messages, "]}");
}

// Recurrent state changes in place and a window lets its pages go, so a fault could spoil what an earlier turn left.
Scenario TakingASecondTurn(const std::string& path) {
  return [=](Trial& trial, const std::string& /*folder*/) {
    const std::string second =
        Turn(R"(, {"role": "assistant", "content": "No."}, {"role": "user", "content": "Now?"})");
    const lodger_model model = trial.Load(path, kOneThread);
    const std::string first = Substance(trial.Generate(model, Turn("")));
    Json reply;
    trial.Exposed([&] { reply = trial.Generate(model, second); });
    Require(trial.struck() || reply.Find("cached_tokens")->AsInteger("") > 70, "the first turn's state to be used");
    Require(Substance(trial.Generate(model, second)) == Substance(reply), "the second turn to repeat");
    Require(Substance(trial.Generate(model, Turn(""))) == first, "the first turn to repeat");
    trial.Release(model);
    return Substance(reply);
  };
}

TEST_F(Faults, ASecondTurnWithRecurrentState) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory}, TakingASecondTurn(tiny.hybrid)));
}

TEST_F(Faults, ASecondTurnWithAWindowAndExperts) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory}, TakingASecondTurn(tiny.experts)));
}

TEST_F(Faults, Embedding) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory}, [&](Trial& trial, const std::string& /*folder*/) {
    const lodger_model model = trial.Load(tiny.embedder, kOneThread);
    std::string values;
    trial.Exposed([&] { values = trial.Embed(model, R"({"input": ["the rain", "in the plain", "x"]})"); });
    Require(values.size() == sizeof(float) * 3 * 32, "three vectors");
    trial.Release(model);
    return values;
  }));
}

TEST_F(Faults, TokensPromptsAndLogits) {
  EXPECT_TRUE(SurvivesFaults({Need::kMemory}, [&](Trial& trial, const std::string& /*folder*/) {
    const lodger_model model = trial.Load(tiny.gguf, kOneThread);
    std::string results;
    trial.Exposed([&] {
      const std::string prompt = trial.Fetch(
          [&](lodger_buffer** out) { return LODGER(render_prompt)(model, kQuestion.data(), kQuestion.size(), out); });
      const std::string bytes = trial.Fetch([&](lodger_buffer** out) {
        return LODGER(tokenize)(model, prompt.data(), prompt.size(), LODGER_TOKENS_SPECIAL, out);
      });
      const auto* ids = reinterpret_cast<const int32_t*>(bytes.data());
      const size_t count = bytes.size() / sizeof *ids;
      const std::string text = trial.Fetch(
          [&](lodger_buffer** out) { return LODGER(detokenize)(model, ids, count, LODGER_TOKENS_SPECIAL, out); });
      Require(text == prompt, "the prompt to come back from its tokens");
      results =
          bytes + trial.Fetch([&](lodger_buffer** out) { return LODGER(logits)(model, ids, count, count - 2, out); });
    });
    trial.Release(model);
    return results;
  }));
}

}  // namespace
}  // namespace lodger::faults
