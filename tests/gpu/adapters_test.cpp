// Low-rank adapters, which differ from one run of a batch to the next.
#include "backend/random_adapter.h"
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

class Adapters : public OnDevice {
 protected:
  RandomAdapter Make(const RandomModel& model, const std::vector<int>& ranks, WeightType type = WeightType::kF32) {
    return {PlanFor(model, *Gpu(), Trial().plan), static_cast<unsigned>(ranks.size()), ranks, {type}};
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
    const RandomAdapter first = Make(model, {3, 1, 8, 0});
    const RandomAdapter second = Make(model, {0, 130});
    const Trial trial = With(first.adapter, second.adapter);
    EXPECT_TRUE(Matches(model, kFloatsOnly, trial)) << FormatOf(type).name;
    EXPECT_GT(RelativeError(Play(model, *Gpu(), trial), Play(model, *Gpu(), {trial.script})), 0.1);
  }
}

TEST_F(Adapters, SeeTheNormedInputOfAWholeModel) {
  for (const WeightType type : {WeightType::kF32, WeightType::kQ8_0}) {
    const RandomLlama model({.type = type, .heads = 2, .layers = 1});
    const bool is_float = type == WeightType::kF32;
    const RandomAdapter first = Make(model, {8, 0, 5}, is_float ? type : WeightType::kBF16);
    const RandomAdapter second = Make(model, {1}, is_float ? type : WeightType::kF16);
    const Trial trial = With(first.adapter, second.adapter);
    EXPECT_TRUE(is_float ? Matches(model, kThroughHalves, trial) : IsAsCloseAsTheCpu(model, trial));
  }
}

TEST_F(Adapters, ChangeNothingForARunWithoutOneAndGiveTheirMemoryBack) {
  const RandomLlama model({.type = WeightType::kQ8_0, .heads = 2, .layers = 1});
  const RandomAdapter random = Make(model, {8});
  Runner runner(PlanFor(model, *Gpu(), Trial().plan), *Gpu());
  const auto play = [&](int sequence) { return Play(runner, {{{{sequence, 3}}, {{sequence, 1}}}}); };
  const Floats before = play(0);
  runner.executable().LoadAdapter(0, random.adapter);
  EXPECT_TRUE(SameBits(play(1), before));
  const uint64_t loaded = watch_.device_bytes;
  for (int round = 0; round < 5; ++round) {
    runner.executable().UnloadAdapter(0);
    runner.executable().LoadAdapter(0, random.adapter);
  }
  EXPECT_LE(watch_.device_bytes, loaded);
}

}  // namespace
}  // namespace lodger::testing
