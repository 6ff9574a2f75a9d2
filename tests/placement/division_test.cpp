// A plan in two parts, both on the CPU, gives the bits of the whole.
#include "plan/division.h"

#include "backend/joined.h"
#include "backend/layers.h"
#include "backend/random_adapter.h"
#include "placement/fake_gpus.h"

namespace lodger::testing {
namespace {

// Six layers: a window, a convolution, full attention, attention to that layer's keys, a scan and another window. Each
// also reads a value that is made before the first.
class RandomHybrid : public RandomLayers {
 public:
  RandomHybrid() : RandomLayers(WeightType::kQ8_0, 32) {
    const RopeSpec rope = {.head_size = 16, .frequencies = {1, 0.1F}};
    Value x = Embed("tokens", vocabulary_, hidden_);
    const Value extra = Embed("extra", vocabulary_, 6 * hidden_);
    std::optional<Value> memory;
    for (int i = 0; i < 6; ++i) {
      const std::string layer = Concat("blk.", i, ".");
      const Value normed = RmsNorm(x, layer + "norm");
      Value mixed = Linear(normed, layer + "in", i == 4 ? 64 : 32);
      if (i == 1) {
        mixed = top_.Convolve(mixed, Matrix(layer + "conv", 32, 3, WeightType::kF32), 3);
      } else if (i == 4) {
        tensors["rates"] = VectorOf("rates", {-0.1F, -0.2F});
        const Value decays = Linear(normed, layer + "alpha", 2);
        mixed = top_.DeltaScan(mixed, decays, Linear(normed, layer + "beta", 2), "rates", Vector("step", 2),
                               {1, 2, 16, 16});
      } else {
        if (i != 3) {
          const Value keys = Linear(normed, layer + "k", 16);
          memory = keys.Rope(rope).Remember(Linear(normed, layer + "v", 16), {1, 16, i == 2 ? 0 : 20 + 10 * i});
        }
        mixed = mixed.Rope(rope).Attend(memory.value(), {2, 0.25F});
      }
      x += Linear(mixed * extra.Slice(i * hidden_, hidden_), layer + "out", hidden_);
    }
    Finish(Linear(x, "logits", vocabulary_));
  }
};

// Its layers keep their keys in one and the same state.
class LayeredEncoder : public RandomLayers {
 public:
  LayeredEncoder() : RandomLayers(WeightType::kF16, 24) {
    Value x = Embed("tokens", vocabulary_, hidden_);
    for (const std::string layer : {"blk.0.", "blk.1.", "blk.2."}) {
      const Value queries = Linear(x, layer + "q", hidden_);
      const Value keys = Linear(x, layer + "k", hidden_);
      const Value memory = keys.Remember(Linear(x, layer + "v", hidden_), {2, 12, 0, /*causal=*/false});
      x = RmsNorm(x + queries.Attend(memory, {2, 0.3F}), layer + "norm");
    }
    Finish(x);
  }
};

class DividingBackend final : public Backend {
 public:
  explicit DividingBackend(Cut cut, Faults* faults = nullptr) : cut_(cut), faults_(faults) {}
  Json Describe() const override { return {}; }
  bool Accepts(const Step& /*step*/) const override { return true; }
  std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const override {
    const auto divided = std::make_shared<const DividedPlan>(Divide(plan, cut_));
    std::unique_ptr<Executable> later = Cpu()->Compile(divided->later, progress);
    if (faults_ != nullptr) later = std::make_unique<FaultyExecutable>(std::move(later), *faults_);
    std::vector<ExecutablePart> parts;
    parts.push_back({{divided, &divided->earlier}, Cpu()->Compile(divided->earlier, progress), "first"});
    parts.push_back({{divided, &divided->later}, std::move(later), "second"});
    return Join(std::move(parts));
  }

 private:
  Cut cut_;
  Faults* faults_;
};

std::vector<int32_t> LayersBeforeCuts(const Plan& plan) {
  std::vector<int32_t> layers;
  for (const Cut cut : CutsOf(plan)) layers.push_back(cut.layers);
  return layers;
}

// Prompts and single tokens, beside each other, after a fork and with an adapter.
Floats Exercise(const Plan& plan, const Backend& backend) {
  const Tokens owned = RandomTokens(150);
  const std::span<const int32_t> tokens = owned;
  const RandomAdapter adapter(plan, 3, {2, 0, 5});
  Runner runner(plan, backend);
  runner.executable().LoadAdapter(4, adapter.adapter);
  runner.UseAdapter(2, 4);
  Floats all = runner.Execute({{0, tokens.first(100), 3}})[0];
  runner.Fork(0, 1, 100);
  runner.Execute({{0, tokens.subspan(100, 9), 0}});
  for (const Floats& rows :
       runner.Execute({{0, tokens.subspan(109, 1), 1}, {1, tokens.last(30), 2}, {2, tokens.first(40), 1}})) {
    all.insert(all.end(), rows.begin(), rows.end());
  }
  return all;
}

TEST(Division, CutsAtLayersButNeverBetweenAStatesWriterAndItsReader) {
  const RandomHybrid hybrid;
  EXPECT_EQ(LayerCount(PlanOf(hybrid)), 6);
  EXPECT_EQ(LayersBeforeCuts(PlanOf(hybrid)), (Tokens{1, 2, 4, 5}));
  EXPECT_EQ(LayersBeforeCuts(PlanOf(RandomLlama({.layers = 4}))), (Tokens{1, 2, 3}));
  EXPECT_EQ(LayersBeforeCuts(PlanOf(RandomLlama({.layers = 1}))), Tokens{});
}

TEST(Division, GivesTheSameBitsAtEveryCut) {
  const RandomHybrid hybrid;
  const RandomLlama tied({.layers = 3});
  for (const RandomModel* model : std::initializer_list<const RandomModel*>{&hybrid, &tied}) {
    const Plan plan = PlanOf(*model);
    const Floats whole = Exercise(plan, *Cpu());
    ASSERT_FALSE(CutsOf(plan).empty());
    for (const Cut cut : CutsOf(plan)) EXPECT_TRUE(SameBits(Exercise(plan, DividingBackend(cut)), whole)) << cut.layers;
  }
}

TEST(Division, GivesEachPartOfAnEncoderTheRoomThatItsLayersShare) {
  const LayeredEncoder encoder;
  const Plan plan = PlanOf(encoder);
  const Tokens tokens = RandomTokens(70);
  ASSERT_EQ(LayersBeforeCuts(plan), (Tokens{1, 2}));
  for (const Cut cut : CutsOf(plan)) {
    EXPECT_TRUE(SameBits(Runner(plan, DividingBackend(cut)).Read(tokens), Runner(plan, *Cpu()).Read(tokens)));
  }
}

TEST(Division, HoldsEachWeightAndEachStateOnce) {
  const RandomHybrid hybrid;
  const RandomLlama tied({.layers = 3});
  for (const Plan& plan : {PlanOf(hybrid), PlanOf(tied)}) {
    for (const Cut cut : CutsOf(plan)) {
      const auto [earlier, later] = Divide(plan, cut);
      for (const auto field : {&MemoryNeeds::weight_bytes, &MemoryNeeds::state_bytes_per_token,
                               &MemoryNeeds::window_bytes_per_token, &MemoryNeeds::recurrent_bytes}) {
        EXPECT_EQ(MemoryNeedsOf(earlier).*field + MemoryNeedsOf(later).*field, MemoryNeedsOf(plan).*field);
      }
      EXPECT_TRUE(earlier.imports.empty());
    }
  }
}

TEST(Joined, MovesBlocksOfBothPartsAndErasesInBoth) {
  const RandomHybrid hybrid;
  const Plan plan = PlanOf(hybrid);
  const DividingBackend backend(CutsOf(plan)[1]);
  const Tokens tokens = RandomTokens(20);
  Runner source(plan, backend);
  Runner target(plan, backend);
  Runner whole(plan, *Cpu());
  source.Read(tokens);
  whole.Read(tokens);
  target.Read(RandomTokens(20, 2));
  for (const StateKind kind : {StateKind::kFull, StateKind::kWindow, StateKind::kRecurrent}) {
    const auto saved = [&](Runner& runner) {
      std::vector<std::byte> bytes(runner.executable().BlockBytes(kind));
      runner.executable().ReadBlock(kind, 0, bytes);
      return bytes;
    };
    std::vector<std::byte> bytes = saved(source);
    target.executable().WriteBlock(kind, 0, bytes);
    if (kind == StateKind::kRecurrent) continue;
    std::vector<std::byte> wanted = saved(whole);
    source.executable().ErasePositions(kind, 7, bytes);
    whole.executable().ErasePositions(kind, 7, wanted);
    EXPECT_TRUE(bytes == wanted && bytes != saved(source));
  }
  EXPECT_TRUE(SameBits(target.Read(tokens), whole.Read(tokens)));
  EXPECT_NE(source.executable().StateLayout(), whole.executable().StateLayout());
  EXPECT_NE(source.executable().StateLayout(),
            Runner(plan, DividingBackend(CutsOf(plan)[0])).executable().StateLayout());
}

TEST(Joined, TimesEveryStepAndStopsWhenAsked) {
  const RandomLlama model({.layers = 2});
  const Plan plan = PlanOf(model);
  Runner runner(plan, DividingBackend(CutsOf(plan)[0]));
  const Tokens tokens = RandomTokens(30);
  std::vector<double> seconds(plan.steps.size());
  runner.Execute({{0, tokens, 1}}, {.step_seconds = seconds});
  EXPECT_GT(std::ranges::min(seconds), 0);
  const std::atomic<bool> stop = true;
  EXPECT_FALSE(runner.executable().Execute(runner.Prepare({{0, tokens, 1}}), {.stop = &stop}));
}

TEST(Joined, SurvivesAWantOfMemoryButNeverCallsALostDeviceAgain) {
  const RandomLlama model({.layers = 2});
  const Plan plan = PlanOf(model);
  Faults faults;
  Runner runner(plan, DividingBackend(CutsOf(plan)[0], &faults));
  Executable& joined = runner.executable();
  const Tokens tokens = RandomTokens(5);
  faults.in_use = ErrorCode::kOutOfMemory;
  EXPECT_ERROR(joined.AllocateBlock(StateKind::kFull, 0), kOutOfMemory, "Injected");
  faults.in_use.reset();
  EXPECT_TRUE(SameBits(runner.Read(tokens), Runner(plan, *Cpu()).Read(tokens)));

  faults.in_use = ErrorCode::kDevice;
  EXPECT_ERROR(runner.Read(tokens), kDevice, "second has failed. Injected");
  faults.in_use.reset();
  faults.calls = 0;
  EXPECT_ERROR(runner.Read(tokens), kDevice, "open it again");
  EXPECT_ERROR(joined.Output(0), kDevice, "Injected");
  EXPECT_ERROR(joined.AllocateBlock(StateKind::kFull, 1), kDevice, "Injected");
  joined.FreeBlock(StateKind::kFull, 0);
  joined.UnloadAdapter(0);
  joined.Trim();
  EXPECT_EQ(faults.calls, 0);
}

}  // namespace
}  // namespace lodger::testing
