// What a model takes of a device: for each generated token, and in memory.
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

struct Dense {
  std::string name;
  WeightType type;
  int intermediate;
  bool gemma;  // with norms on heads and after each half, a window on every other layer, and capped logits
};

Sketch DenseModel(const Dense& dense, int layers) {
  return Sketch(
      [&](Sketch& s) {
        const RopeSpec rope = {32, {1, 0.1F}};
        Value x = s.Embed("tokens", 2000, 64) * (dense.gemma ? 8 : 1);
        for (int i = 0; i < layers; ++i) {
          const auto name = [&](std::string_view role) { return Concat(i, role); };
          const auto extra_norm = [&](Value value, std::string_view role, int size) {
            return dense.gemma ? s.RmsNorm(value, name(role), size) : value;
          };
          Value normed = s.RmsNorm(x, name("attn_norm"));
          const Value queries = s.Linear(normed, name("q"), 64);
          const Value keys = s.Linear(normed, name("k"), 32);
          const Value values = s.Linear(normed, name("v"), 32);
          const Value turned = extra_norm(queries, "q_norm", 32).Rope(rope);
          const Value memory =
              extra_norm(keys, "k_norm", 32).Rope(rope).Remember(values, {1, 32, dense.gemma && i % 2 == 0 ? 100 : 0});
          x += extra_norm(s.Linear(turned.Attend(memory, {2, 0.2F}), name("out"), 64), "attn_after", 64);
          normed = s.RmsNorm(x, name("ffn_norm"));
          const Value gate = s.Linear(normed, name("gate"), dense.intermediate).Activate({Activation::kSilu});
          const Value up = s.Linear(normed, name("up"), dense.intermediate);
          x += extra_norm(s.Linear(gate * up, name("down"), 64), "ffn_after", 64);
        }
        const Value logits = s.top().Linear(s.RmsNorm(x, "output_norm"), "tokens", 2000);
        return dense.gemma ? logits.Activate({Activation::kTanh, 30}) : logits;
      },
      dense.type);
}

class GeneratedTokens : public OnDeviceWith<Dense> {
 protected:
  static constexpr int kTokens = 3;

  // Of tokens that begin a new page, far enough into a sequence for attention to be split. What the earlier positions
  // hold does not matter here, so they are zeros and not computed.
  DeviceCounts CostWith(int layers) {
    const Sketch model = DenseModel(GetParam(), layers);
    Runner runner(PlanFor(model, *Gpu(), {.context = 1024, .max_tokens = 16, .max_outputs = 1}), *Gpu());
    Executable& executable = runner.executable();
    const Tokens tokens(9 * kPageTokens - 2, 1);
    for (const StateKind kind : {StateKind::kFull, StateKind::kWindow}) {
      if (runner.plan().Keeps(kind)) executable.ReserveBlocks(kind, 10);
    }
    runner.Prepare({{0, tokens, 0}});
    for (const StateKind kind : {StateKind::kFull, StateKind::kWindow}) {
      for (int32_t page = 0; runner.plan().Keeps(kind) && page < runner.blocks(kind); ++page) {
        executable.WriteBlock(kind, page, std::vector<std::byte>(executable.BlockBytes(kind)));
      }
    }
    const auto generate = [&] {
      EXPECT_TRUE(executable.Execute(runner.Prepare({{0, std::span(tokens).first(1), 1}}), {.best = 40}));
      EXPECT_GE(executable.Best(0).size(), 40U);
    };
    generate();
    watch_.counts = {};
    const DeviceCounts told = executable.Counts().value_or(DeviceCounts());
    for (int i = 0; i < kTokens; ++i) generate();
    const DeviceCounts told_after = executable.Counts().value_or(DeviceCounts());
    for (const auto count : {&DeviceCounts::submissions, &DeviceCounts::dispatches, &DeviceCounts::allocations,
                             &DeviceCounts::bytes_read_back}) {
      EXPECT_EQ(told_after.*count - told.*count, watch_.counts.*count) << "The executable's own count differs.";
    }
    return watch_.counts;
  }
};

TEST_P(GeneratedTokens, TakeOneSubmissionAndEightDispatchesALayerAndNoAllocation) {
  const DeviceCounts one = CostWith(1);
  const DeviceCounts two = CostWith(2);
  EXPECT_EQ(two.submissions, 1U * kTokens);
  EXPECT_LE(two.dispatches - one.dispatches, 8U * kTokens);
  // Outside the layers: scaling the embedding, the logits, and two launches to find the best of them.
  EXPECT_LE(one.dispatches, (8U + 4) * kTokens);
  EXPECT_EQ(two.allocations, 0U);
  EXPECT_LT(two.bytes_read_back, 4000U * kTokens);
}

INSTANTIATE_TEST_SUITE_P(, GeneratedTokens,
                         ::testing::Values(Dense{"Llama", WeightType::kBF16, 96, false},
                                           Dense{"Gemma", WeightType::kBF16, 96, true},
                                           Dense{"QuantisedGemma", WeightType::kQ8_0, 96, true},
                                           Dense{"AsWideAsLlama8B", WeightType::kQ8_0, 14336, false},
                                           Dense{"AsWideAsGemma27B", WeightType::kQ8_0, 21504, true}),
                         ByName());

using Footprints = OnDevice;

TEST_F(Footprints, CoverWhatAModelTakes) {
  const RandomLlama dense({.type = WeightType::kQ8_0, .heads = 2, .layers = 1});
  const RandomExperts experts(WeightType::kF32, WeightType::kF32, 30, 7, {3, 21, {}}, RandomExperts::kStacked);
  for (const RandomModel* model : std::initializer_list<const RandomModel*>{&dense, &experts}) {
    Runner runner(PlanFor(*model, *Gpu(), Trial().plan), *Gpu());
    const gpu::Footprint footprint = gpu::FootprintOf(runner.plan(), info_);
    if (runner.plan().Keeps(StateKind::kFull)) runner.executable().ReserveBlocks(StateKind::kFull, 3);
    Play(runner, {Chunks({1, 20})});
    const uint64_t planned = footprint.weight_bytes + footprint.work_bytes + 3 * footprint.block_bytes[0];
    EXPECT_LE(watch_.device_bytes, planned);
    EXPECT_GE(watch_.device_bytes, planned / 2);
  }
}

TEST_F(Footprints, StayUnderALimitOrAreRefused) {
  const RandomLlama model({.type = WeightType::kQ8_0, .heads = 2, .layers = 1});
  const Plan plan = PlanFor(model, *Gpu(), Trial().plan);
  const gpu::Footprint footprint = gpu::FootprintOf(plan, info_);
  EXPECT_ERROR(Runner(plan, *Gpu(footprint.weight_bytes)), kOutOfMemory, "");

  const uint64_t limit = footprint.weight_bytes + footprint.work_bytes + 20 * footprint.block_bytes[0];
  Runner runner(plan, *Gpu(limit));
  int32_t blocks = 0;
  const auto fill = [&] {
    for (; blocks < 1000; ++blocks) runner.executable().AllocateBlock(StateKind::kFull, blocks);
  };
  EXPECT_ERROR(fill(), kOutOfMemory, "");
  EXPECT_GE(blocks, 10);  // growing needs room for the old blocks beside the new
  EXPECT_LE(watch_.device_bytes, limit);
}

}  // namespace
}  // namespace lodger::testing
