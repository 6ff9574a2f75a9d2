// From a configuration and tensors to a plan.
#include "backend/layers.h"
#include "backend/reference/reference.h"

namespace lodger::testing {
namespace {

Plan PlanOf(const RandomModel& model, const Backend& backend, KvType kv = KvType::kF16) {
  return MakePlan(model.Build(), {.kv = kv, .context = 64}, [&](const Step& step) { return backend.Accepts(step); });
}

std::string Labels(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) text += Concat(LabelOf(step), step.outputs_only ? " *" : "", "\n");
  return text;
}

TEST(Plan, HasSixStepsALayerAndDropsWhatNoLogitNeeds) {
  const RandomLlama model({.biases = true});
  EXPECT_EQ(Labels(PlanOf(model, *Cpu())), R"(embed
linear attn_q attn_k attn_v
rope-store
attention
linear attn_output
linear ffn_gate ffn_up
linear ffn_down
linear attn_q attn_k attn_v
rope-store
attention *
linear attn_output *
linear ffn_gate ffn_up *
linear ffn_down *
linear token_embd *
)");
}

TEST(Plan, FusesNormsGatesAndActivationsAndRunsSharedLayersForOutputsOnly) {
  EXPECT_EQ(Labels(PlanOf(RandomRecurrent(WeightType::kF32, 8, {1, 2, 4, 4}), *Cpu())), R"(embed
linear qkv gate alpha beta
convolve
scan
norm
linear out
linear in in in
element-wise
convolve
element-wise *
linear out2 *
linear logits *
)");
  EXPECT_EQ(Labels(PlanOf(RandomWindows(WeightType::kF32, 8, 8), *Cpu())), R"(embed
element-wise
embed *
linear q q k v
rope-store
attention
element-wise
linear out
norm
linear q2 kv2
rope-store
attention *
linear out2 *
linear q3 *
rope-store *
attention *
linear out3 *
element-wise *
linear extra_gate *
element-wise *
element-wise *
linear logits *
)");
}

TEST(Plan, CountsTheExpertsInUseAsStreamedAndNoTableThatStaysOnDisk) {
  const RandomExperts experts(WeightType::kF32, WeightType::kF32, 20, 5, {2, 8}, RandomExperts::kStacked);
  const MemoryNeeds needs = MemoryNeedsOf(PlanOf(experts, *Cpu()));
  EXPECT_EQ(needs.weight_bytes, 4 * 20 * (5 * 3 * 8 + 5 + 2 * 75));
  EXPECT_EQ(needs.streamed_weight_bytes, 4 * 20 * (2 * 3 * 8 + 5 + 75));
  const RandomWindows windows(WeightType::kF32, 8, 8);
  for (const Tensor* matrix : MatricesOf(PlanOf(windows, *Cpu()))) EXPECT_NE(matrix->name, "extra.weight");
}

TEST(Plan, SplitsADeclinedStepIntoSingleOperations) {
  const RandomLlama model({.layers = 1});
  const Plan plan = PlanOf(model, *MakeReferenceBackend());
  EXPECT_EQ(plan.steps.size(), model.Build().nodes.size());
}

TEST(Plan, ReusesBuffersFromLayerToLayerAndHoldsTiedWeightsOnce) {
  const RandomLlama small({.layers = 3});
  const RandomLlama large({.layers = 12});
  EXPECT_LT(PlanOf(large, *Cpu()).arena_floats, PlanOf(small, *Cpu()).arena_floats * 3 / 2);
  EXPECT_EQ(MatricesOf(PlanOf(small, *Cpu())).size(), 3 * 7 + 1);
}

TEST(Plan, TakesFewerTokensAtOnceForAWideModel) {
  EXPECT_EQ(PlanOf(RandomLlama({.intermediate = 8192, .layers = 1}), *Cpu()).options.max_tokens, 256);
  EXPECT_EQ(PlanOf(RandomLlama({.intermediate = 14336, .layers = 1}), *Cpu()).options.max_tokens, 128);
}

TEST(Plan, RefusesAQuantizedCacheThatTheHeadsDoNotFit) {
  const RandomLlama model({.type = WeightType::kF32, .head_size = 24});
  EXPECT_ERROR(PlanOf(model, *Cpu(), KvType::kQ8_0), kUnsupported, "24");
}

TEST(Families, RefuseWhatTheyDoNotKnowByName) {
  RandomLlama model({});
  EXPECT_ERROR(BuildGraph("mamba", model.config, model.tensors), kUnsupported, "mamba");
  model.Add("blk.0.attn_q_norm.weight", WeightType::kF32, 1, 32, 1);
  EXPECT_ERROR(model.Build(), kUnsupported, "attn_q_norm");
  model.config.Set("rope_parameters", Json::Object{{"rope_type", "axial"}, {"rope_theta", 100}});
  EXPECT_ERROR(model.Build(), kUnsupported, "axial");
  model.config.Set("hidden_act", "relu2");
  EXPECT_ERROR(model.Build(), kUnsupported, "relu2");
}

TEST(Families, NameATensorThatIsMissingOrMisshapen) {
  RandomLlama model({});
  model.Add("blk.1.ffn_up.weight", WeightType::kF32, 96, 32, 1);
  EXPECT_ERROR(model.Build(), kBadModel, "blk.1.ffn_up.weight is 96 x 32");
  model.tensors.erase("blk.0.attn_k.weight");
  EXPECT_ERROR(model.Build(), kBadModel, "blk.0.attn_k.weight");
}

TEST(Families, NameASettingThatIsOutOfRange) {
  for (const char* key : {"num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size", "rms_norm_eps",
                          "head_dim", "num_attention_heads", "num_key_value_heads", "max_position_embeddings"}) {
    for (const Json& value : {Json(0), Json(-1), Json(1e300), Json("7"), Json()}) {
      RandomLlama model({.layers = 1});
      model.config.Set(key, value);
      EXPECT_ERROR(model.Build(), kBadModel, key) << value.Dump();
    }
  }
  EXPECT_ERROR(RandomLlama({.heads = 5}).Build(), kBadModel, "do not divide");
}

}  // namespace
}  // namespace lodger::testing
