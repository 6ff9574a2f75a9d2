// Each step but products and attention, alone, with each of its slots.
#include "backend/reference/reference.h"
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

using Steps = OnDevice;

TEST_F(Steps, NormsOfEverySizeFillTheirSlots) {
  for (const auto& [features, size] : {std::pair{21, 21}, {70, 7}, {384, 128}, {1100, 1100}, {5376, 5376}}) {
    const Sketch model([width = features, group = size](Sketch& s) {
      const Value gate = s.Input(width);
      const Value residual = s.Input(width);
      return s.RmsNorm(s.Input(width), "n", group) * gate + residual;
    });
    EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 5})})) << features << " features in groups of " << size;
  }
}

// The mean of squares less the square of the mean would lose every digit here.
TEST_F(Steps, LayerNormsCentreBeforeTheySquare) {
  const Sketch model([](Sketch& s) {
    const Value x = s.Input(300) + s.Table(300, Floats(size_t{300} * 75, 40));
    return s.top().LayerNorm(x, s.Vector(s.Vector("n", 300), 300, ".bias"), 1e-12F);
  });
  EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 5})}));
}

TEST_F(Steps, NormsUseTheirEpsilon) {
  EXPECT_TRUE(Matches(Sketch([](Sketch& s) { return s.Input(50, -8).Normalise(1e-5F, 25); }), kFloatsOnly));
}

TEST_F(Steps, ElementwiseOperations) {
  const Sketch model([](Sketch& s) { return (s.Input(1301) * -1.5F).Slice(7, 1100) * s.Input(1100) + s.Input(1100); });
  EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 2, 11})}));
}

TEST_F(Steps, ActivationsHoldFromZeroToTheLargestInputs) {
  Floats inputs = {0, 1e-9F, 87, -87, 200, -200, 1e6F, -1e6F, 1e20F, -1e20F};
  while (inputs.size() < 1024) inputs.push_back(static_cast<float>(inputs.size()) / 50 - 10);
  inputs.back() = NAN;
  using enum Activation::Kind;
  for (const Activation activation : {Activation{kSilu}, {kGelu}, {kGeluTanh}, {kSigmoid}, {kTanh}, {kTanh, 30}}) {
    const Sketch model([&](Sketch& s) { return s.Table(1024, inputs).Activate(activation); });
    const Floats got = Play(model, *Gpu(), {Chunks({1})});
    EXPECT_TRUE(std::isnan(got.back())) << int{activation.kind};
    const Floats wanted = Play(model, *MakeReferenceBackend(), {Chunks({1})});
    for (size_t i = 0; i + 1 < inputs.size(); ++i) {
      ASSERT_NEAR(got[i], wanted[i], 2e-6 * std::max(activation.limit, std::abs(wanted[i])))
          << int{activation.kind} << " at " << inputs[i];
    }
  }
}

TEST_F(Steps, RopeTurnsAllOrPartOfAHeadByEachSequencesOwnFrequencies) {
  for (const auto& [head, pairs] : {std::pair{10, 5}, {64, 32}, {80, 7}, {512, 256}}) {
    RopeSpec rope = {.head_size = head, .magnitude = 1.2F};
    for (int i = 0; i < pairs; ++i) {
      rope.frequencies.push_back(1.0F / static_cast<float>(1 + i));
      rope.long_frequencies.push_back(0.3F / static_cast<float>(1 + i));
    }
    const Sketch model(
        [&](Sketch& s) { return s.RmsNorm(s.Input(3 * rope.head_size), "n", rope.head_size).Rope(rope); });
    const Trial trial = {.script = {{{0, 1}}, {{1, 70, 2}, {0, 2}}, {{1, 1}}},
                         .adjust = [](Runner::Part& part) { part.is_long = part.sequence == 1; }};
    EXPECT_TRUE(Matches(model, kFloatsOnly, trial)) << pairs << " pairs in a head of " << head;
  }
}

TEST_F(Steps, ConvolutionsOfEveryLength) {
  for (const auto& [features, taps] : {std::pair{21, 1}, {300, 4}, {33, kMaxTaps}}) {
    const Sketch model([width = features, length = taps](Sketch& s) {
      const std::string name = s.Matrix(s.Vector("c", width, ".bias"), width, length);
      return s.top().Convolve(s.Input(width), name, length).Activate({Activation::kSilu});
    });
    EXPECT_TRUE(Matches(model, kFloatsOnly)) << features << " features, " << taps << " taps";
  }
}

TEST_F(Steps, ScansOfEveryShape) {
  for (const ScanSpec spec : {ScanSpec{2, 4, 19, 37}, {2, 6, 72, 16, true}, {1, 2, 128, 128}, {1, 1, 256, 5}}) {
    const Sketch model([&](Sketch& s) {
      const int heads = spec.value_heads;
      Floats rates;
      for (int head = 0; head < heads; ++head) rates.push_back(-0.02F * static_cast<float>(1 + head * head));
      const Value mixed = s.Input(2 * spec.key_heads * spec.key_size + heads * spec.value_size);
      // Decays reach far past where softplus is its argument, and where its exponential overflows.
      return s.top().DeltaScan(mixed, s.Input(heads, 7), s.Input(heads, 3), s.Holding("rates", 1, rates) + ".weight",
                               s.Vector("step", heads), spec);
    });
    const Script script = {{{0, 3}}, {{0, 1}}, {{1, 19, 2}, {0, 2, 0}}, {{0, 1}, {2, 1}, {1, 1}}};
    EXPECT_TRUE(Matches(model, kFloatsOnly, {script})) << spec.key_size << " x " << spec.value_size;
  }
}

// Scores are rows of a table, so every device chooses alike, and there are ties among them.
Sketch Experts(int count, const ExpertsSpec& spec, int hidden = 45, WeightType type = WeightType::kF32) {
  return Sketch(
      [&](Sketch& s) {
        s.Matrix("ffn_gate_up_exps", 2 * count * spec.intermediate, hidden);
        s.Matrix("ffn_down_exps", count * hidden, spec.intermediate);
        if (spec.normalised) s.Vector("ffn_down_exps", count, ".scale");
        const Value residual = s.Input(hidden, -3);
        return s.top().Experts(s.Input(hidden), s.Input(count, 2), spec) + residual;
      },
      type);
}

TEST_F(Steps, ExpertsFewAndMany) {
  const Trial trial = {Chunks({1, 2, 7, 40})};
  EXPECT_TRUE(Matches(Experts(1, {1, 21, {Activation::kSilu}}), kFloatsOnly, trial));
  EXPECT_TRUE(Matches(Experts(3, {3, 70, {Activation::kSilu}, true}), kFloatsOnly, trial));
  EXPECT_TRUE(Matches(Experts(7, {2, 21, {Activation::kGeluTanh}}), kFloatsOnly, trial));
  EXPECT_TRUE(Matches(Experts(512, {10, 4, {Activation::kSilu}, true}, 8), kFloatsOnly, {Chunks({1, 17})}));
}

TEST_F(Steps, QuantisedExperts) {
  EXPECT_TRUE(IsAsCloseAsTheCpu(Experts(5, {2, 96, {Activation::kSilu}, true}, 64, WeightType::kQ8_0),
                                {Chunks({1, 2, 7, 90})}));
}

TEST_F(Steps, ExpertsAreSplitWhereTheyExceedABuffer) {
  info_.max_buffer_bytes = 600'000;  // of gates that take 786,432
  EXPECT_TRUE(Matches(Experts(48, {3, 64, {Activation::kSilu}}, 64), kFloatsOnly,
                      {Chunks({1, 2, 17}), {.context = 32, .max_tokens = 17, .max_outputs = 17}}));
}

TEST_F(Steps, AnExpertsScoreThatIsNotANumberIsNotHidden) {
  RandomExperts model(WeightType::kF32, WeightType::kF32, 20, 5, {2, 8, {}, true}, RandomExperts::kStacked);
  Floats router = ReadFloats(model.tensors["router.weight"]);
  router.back() = NAN;
  model.tensors["router.weight"].stored = std::as_bytes(std::span(router));
  EXPECT_TRUE(std::ranges::all_of(Play(model, *Gpu(), {Chunks({1, 3, 17})}), [](float x) { return std::isnan(x); }));
}

}  // namespace
}  // namespace lodger::testing
