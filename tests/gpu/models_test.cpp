// Whole models: close to the reference, and the same each time.
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

struct ModelCase {
  std::string name;
  std::function<std::unique_ptr<RandomModel>()> make;
  std::optional<double> bound;  // else the CPU's error is the measure
  KvType kv = KvType::kF16;
};

// Tensor cores take 11 bits of each input of an F16 or BF16 matrix. That costs 2e-4 in each of 15 products, and the
// layers after it amplify that.
constexpr double kThroughHalfInputs = 4e-3;

class WholeModels : public OnDeviceWith<ModelCase> {
 protected:
  Trial With(Script script) const {
    Trial trial = {std::move(script)};
    trial.plan.kv = GetParam().kv;
    return trial;
  }
  Plan GpuPlan() { return PlanFor(model_, *Gpu(), With({}).plan); }

  std::unique_ptr<RandomModel> owned_ = GetParam().make();
  const RandomModel& model_ = *owned_;
};

TEST_P(WholeModels, AgreeWithTheReference) {
  const Trial trial = With(Ragged());
  EXPECT_TRUE(GetParam().bound ? Matches(model_, *GetParam().bound, trial) : IsAsCloseAsTheCpu(model_, trial));
}

// Each replays recorded work, and the second also has the first one's leavings in its buffers.
TEST_P(WholeModels, RepeatAnIdenticalRunExactly) {
  Runner runner(GpuPlan(), *Gpu());
  const auto play = [&](int sequence) {
    return Play(runner, With({{{sequence, 17}}, {{sequence, 1}}, {{sequence, 1}}, {{sequence, 3}}}));
  };
  const Floats first = play(0);
  EXPECT_TRUE(SameBits(play(1), first));
  runner.executable().Trim();
  EXPECT_TRUE(SameBits(play(2), first));
}

using enum WeightType;

std::vector<ModelCase> ModelCases() {
  const auto llama = Making<RandomLlama, Shape>;
  return {
      {"Odd",
       llama({.type = kF32,
              .hidden = 50,
              .intermediate = 37,
              .heads = 3,
              .kv_heads = 3,
              .head_size = 10,
              .biases = true}),
       kThroughHalves},
      {"Window", llama({.type = kBF16, .heads = 4, .head_size = 24, .window = 10, .tied = false}), kThroughHalfInputs},
      {"Quantised", llama({.type = kQ8_0, .heads = 2, .biases = true})},
      {"QuantisedCache", llama({.type = kQ8_0, .heads = 2, .kv_heads = 1, .layers = 1}), std::nullopt, KvType::kQ8_0},
      {"Recurrent", Making<RandomRecurrent>(kF32, 21, ScanSpec{2, 4, 19, 37}), kFloatsOnly},
      {"RecurrentQuantised", Making<RandomRecurrent>(kQ8_0, 32, ScanSpec{1, 2, 24, 16, true})},
      {"Experts",
       Making<RandomExperts>(kF32, kF32, 30, 7, ExpertsSpec{3, 21, {Activation::kSilu}}, RandomExperts::kSeparate),
       kFloatsOnly},
      {"ExpertsOfTwoTypes", Making<RandomExperts>(kQ8_0, kBF16, 64, 3, ExpertsSpec{2, 32, {Activation::kSilu}, true},
                                                  RandomExperts::kStacked)},
      {"SharedKeys", Making<RandomWindows>(kF32, 27, 10), kThroughHalves},
  };
}

INSTANTIATE_TEST_SUITE_P(, WholeModels, ::testing::ValuesIn(ModelCases()), ByName());

using Timing = OnDevice;

TEST_F(Timing, GivesEachStepItsTimeAndChangesNothing) {
  const RandomLlama model({.type = kQ8_0, .heads = 2, .layers = 1});
  Runner runner(PlanFor(model, *Gpu(), Trial().plan), *Gpu());
  const Tokens tokens = RandomTokens(3);
  std::vector<double> seconds(runner.plan().steps.size());
  EXPECT_TRUE(SameBits(runner.Execute({{0, tokens, 3}}, {.step_seconds = seconds})[0], runner.Read(tokens, 3, 1)));
  EXPECT_GT(std::ranges::min(seconds), 0);
}

using Encoders = OnDevice;

TEST_F(Encoders, AgreeWithTheReference) {
  const Trial trial = {.script = {{{0, 70}}, {{1, 5}, {2, 30, 1}, {3, 1}}, {{4, 1}}}, .adjust = [](Runner::Part& part) {
                         part.outputs_first = true;
                         part.second_segment = 3;
                       }};
  EXPECT_TRUE(Matches(RandomEncoder(kF32, 22, 12), kThroughHalves, trial));
}

}  // namespace
}  // namespace lodger::testing
