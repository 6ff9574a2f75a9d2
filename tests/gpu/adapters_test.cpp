// Low-rank adapters, which differ from one run of a batch to the next.
#include "backend/reference/reference.h"
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

class Adapters : public OnDevice {
 protected:
  Adapter Make(const RandomModel& model, WeightType type, int rank, std::initializer_list<std::string> names) {
    Adapter adapter;
    for (const std::string& name : names) {
      const Tensor& weight = model.tensors.at(name + ".weight");
      adapter[&weight] = {weights_.Make("down", type, rank, weight.columns, 1 / std::sqrt(1.0F * weight.columns)),
                          weights_.Make("up", type, weight.rows, rank, 2 / std::sqrt(1.0F * rank)), 1.5F};
    }
    return adapter;
  }

  // Sequence 0 has the first adapter, 1 the second at another scale, and the others none.
  static Trial With(const Adapter& first, const Adapter& second) {
    return {
        .script = {{{0, 1}}, {{2, 1}}, {{1, 1}}, {{0, 3}, {2, 1}, {1, 2}}, {{2, 5, 2}, {1, 17, 3}, {0, 4}}, {{2, 9}}},
        .set_up = [&](Runner& runner) {
          // The first takes the place of one that has gone.
          runner.executable().LoadAdapter(0, second);
          runner.executable().LoadAdapter(1, second);
          runner.executable().UnloadAdapter(0);
          runner.executable().LoadAdapter(0, first);
          runner.UseAdapter(0, 0);
          runner.UseAdapter(1, 1, -0.5F);
        }};
  }

  RandomWeights weights_{3};
};

TEST_F(Adapters, AreAddedBeforeTheOutputSlotOfEachProjection) {
  for (const WeightType type : {WeightType::kF32, WeightType::kQ8_0}) {
    const Sketch model(
        [](Sketch& s) {
          const Value residual = s.Input(37);
          const Value x = s.Input(288);
          const Value gate = s.Biased(x, "gate", 37).Activate({Activation::kSilu});
          const Value gated = gate * s.Linear(x, "up", 37);
          const Value y = s.Input(32);
          const Value wide = s.Biased(y, "wide", 300).Activate({Activation::kTanh, 4});
          return s.Linear(y, "plain", 37) + residual + gated + wide.Slice(263, 37);
        },
        type);
    const Adapter first = Make(model, WeightType::kF32, 3, {"gate", "up", "wide"});
    const Adapter second = Make(model, WeightType::kBF16, 70, {"up", "plain"});
    const Trial trial = With(first, second);
    EXPECT_TRUE(Matches(model, kFloatsOnly, trial)) << FormatOf(type).name;
    EXPECT_GT(RelativeError(Play(model, *Gpu(), trial), Play(model, *Gpu(), {trial.script})), 0.1);
  }
}

TEST_F(Adapters, SeeTheNormedInputOfAWholeModel) {
  for (const WeightType type : {WeightType::kF32, WeightType::kQ8_0}) {
    const RandomLlama model({.type = type, .heads = 2, .layers = 1});
    const Adapter first = Make(model, WeightType::kF16, 8, {"blk.0.attn_q", "blk.0.attn_v", "blk.0.ffn_down"});
    const Adapter second =
        Make(model, WeightType::kF32, 1, {"blk.0.attn_k", "blk.0.attn_output", "blk.0.ffn_gate", "token_embd"});
    const Trial trial = With(first, second);
    EXPECT_TRUE(type == WeightType::kF32 ? Matches(model, kThroughHalves, trial) : IsAsCloseAsTheCpu(model, trial));
  }
}

TEST_F(Adapters, ChangeNothingForARunWithoutOneAndGiveTheirMemoryBack) {
  const RandomLlama model({.type = WeightType::kQ8_0, .heads = 2, .layers = 1});
  const Adapter adapter = Make(model, WeightType::kF32, 8, {"blk.0.attn_q", "blk.0.ffn_up"});
  Runner runner(PlanFor(model, *Gpu(), Trial().plan), *Gpu());
  const auto play = [&](int sequence) { return Play(runner, {{{{sequence, 3}}, {{sequence, 1}}}}); };
  const Floats before = play(0);
  runner.executable().LoadAdapter(0, adapter);
  EXPECT_TRUE(SameBits(play(1), before));
  const uint64_t loaded = watch_.device_bytes;
  for (int round = 0; round < 5; ++round) {
    runner.executable().UnloadAdapter(0);
    runner.executable().LoadAdapter(0, adapter);
  }
  EXPECT_LE(watch_.device_bytes, loaded);
}

}  // namespace
}  // namespace lodger::testing
