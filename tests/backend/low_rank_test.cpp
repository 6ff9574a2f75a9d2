// Adapters on the CPU and the reference: the sum that merged weights give, and the same bits however they are run.
#include "backend/layers.h"
#include "backend/random_adapter.h"
#include "backend/reference/reference.h"

namespace lodger::testing {
namespace {

// Ranks on both sides of a panel, a block and a task's panels, and with each mixture of types.
struct AdaptedRunner {
  AdaptedRunner(const RandomModel& model, const Backend& backend)
      : runner(model, backend),
        first(runner.plan(), 1, {8}),
        second(runner.plan(), 2, {1, 33, 0, 17, 140}, {WeightType::kF16, WeightType::kBF16, WeightType::kF32}),
        third(runner.plan(), 3, {0, 0, 0, 5, 0, 0, 16}, {WeightType::kBF16}) {
    runner.executable().LoadAdapter(0, first.adapter);
    runner.executable().LoadAdapter(4, second.adapter);
    runner.executable().LoadAdapter(2, third.adapter);
  }

  Floats Read(const Tokens& tokens, int32_t number, float scale = 1, size_t chunk = 256) {
    runner.UseAdapter(++sequences, number, scale);
    return runner.Read(tokens, chunk, sequences);
  }

  Runner runner;
  RandomAdapter first;
  RandomAdapter second;
  RandomAdapter third;
  int sequences = 100;
};

constexpr Shape kOddLlama = {.type = WeightType::kF32,
                             .hidden = 50,
                             .intermediate = 150,
                             .heads = 3,
                             .kv_heads = 1,
                             .head_size = 10,
                             .biases = true};

TEST(LowRank, GivesWhatMergedWeightsGive) {
  const Tokens tokens = RandomTokens(45);
  Shape shape = kOddLlama;
  shape.tied = false;
  const RandomLlama model(shape);
  for (const auto& backend : {Cpu(), MakeReferenceBackend()}) {
    AdaptedRunner adapted(model, *backend);
    RandomLlama merged(shape);
    for (const auto& [weight, change] : adapted.second.adapter) {
      Floats values = ReadFloats(*weight);
      const Floats down = ReadFloats(change.down);
      const Floats up = ReadFloats(change.up);
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        for (int64_t r = 0; r < change.down.rows; ++r) {
          values[i] -= 1.5F * change.scale * up[i / weight->columns * change.down.rows + r] *
                       down[r * weight->columns + i % weight->columns];
        }
      }
      Tensor& tensor = merged.tensors[weight->name] = VectorOf(weight->name, values);
      tensor.rows = weight->rows;
      tensor.columns = weight->columns;
    }
    const Floats wanted = Runner(merged, *MakeReferenceBackend()).Read(tokens);
    EXPECT_LT(RelativeError(adapted.Read(tokens, 4, -1.5F), wanted), 5e-4);
    EXPECT_GT(RelativeError(adapted.Read(tokens, kNoAdapter), wanted), 0.1);
  }
}

TEST(LowRank, PartsOfOneWeightMayShareTheirFirstMatrix) {
  const RandomWindows model(WeightType::kF32, 27, 10);
  const auto read = [&](const Backend& backend) {
    Runner runner(model, backend);
    RandomWeights weights(1);
    const Tensor down = weights.Make("down", WeightType::kF32, 3, 27, 0.5F);
    const Tensor up = weights.Make("up", WeightType::kF16, 80, 3, 0.5F);
    Adapter adapter;
    for (int i = 0; i < 2; ++i) adapter[runner.plan().parts.at(i).get()] = {down, PartOf(up, 10 * i, 10, 4, 20)};
    runner.executable().LoadAdapter(0, adapter);
    runner.UseAdapter(0, 0);
    return runner.Read(RandomTokens(12));
  };
  const Floats wanted = read(*MakeReferenceBackend());
  EXPECT_LT(RelativeError(read(*Cpu()), wanted), 5e-4);
  EXPECT_GT(RelativeError(Runner(model, *Cpu()).Read(RandomTokens(12)), wanted), 0.02);
}

TEST(LowRank, HasTheSameBitsForAnyThreadsChunksAndInstructionSet) {
  const Tokens tokens = RandomTokens(45);
  const RandomLlama model({.type = WeightType::kQ4_0, .layers = 1});
  const Floats wanted = AdaptedRunner(model, *Cpu()).Read(tokens, 4, 0.7F);
  for (const cpu::InstructionSet& set : RunnableSets()) {
    EXPECT_TRUE(SameBits(AdaptedRunner(model, *Cpu(1, set)).Read(tokens, 4, 0.7F, 41), wanted)) << set.name;
  }
  for (const auto& [threads, chunk] : {std::pair{1, 1}, {3, 2}, {2, 7}, {3, 9}, {2, 45}}) {
    EXPECT_TRUE(SameBits(AdaptedRunner(model, *Cpu(threads)).Read(tokens, 4, 0.7F, chunk), wanted)) << chunk;
  }
}

TEST(LowRank, SequencesWithAnyAdaptersOrNoneShareABatchAndKeepTheirBits) {
  constexpr std::array<std::pair<int32_t, float>, 7> kUses = {
      {{0, 1}, {kNoAdapter, 1}, {4, 0.5F}, {0, -2}, {2, 1}, {4, 0}, {4, 1}}};
  constexpr size_t kLength = 60;
  const size_t vocabulary = Shape().vocabulary;
  const RandomLlama model(kOddLlama);
  AdaptedRunner alone(model, *Cpu());
  AdaptedRunner together(model, *Cpu(3));
  std::vector<Tokens> tokens;
  std::vector<Floats> wanted;
  for (int i = 0; i < std::ssize(kUses); ++i) {
    const auto [number, scale] = kUses[i];
    tokens.push_back(RandomTokens(kLength, i));
    const bool plain = number == kNoAdapter || scale == 0;
    wanted.push_back(plain ? Runner(model, *Cpu()).Read(tokens[i]) : alone.Read(tokens[i], number, scale));
    together.runner.UseAdapter(i, number, scale);
  }

  std::mt19937 random(1);
  std::vector<size_t> done(kUses.size());
  while (std::ranges::min(done) < kLength) {
    std::vector<Runner::Part> parts;
    const size_t most = std::array<size_t, 3>{1, 4, 36}[random() % 3];
    for (int i = 0; i < std::ssize(kUses); ++i) {
      const size_t count = std::min<size_t>(random() % (most + 1), kLength - done[i]);
      if (count > 0)
        parts.push_back({i, std::span(tokens[i]).subspan(done[i], count), static_cast<int>(random() % (count + 1))});
      done[i] += count;
    }
    if (parts.empty()) continue;
    const std::vector<Floats> logits = together.runner.Execute(parts);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].outputs == 0) continue;
      const float* end = wanted[parts[i].sequence].data() + done[parts[i].sequence] * vocabulary;
      ASSERT_TRUE(SameBits(logits[i], Floats(end - logits[i].size(), end))) << "sequence " << parts[i].sequence;
    }
  }
}

TEST(LowRank, AnUnloadedAdapterIsAnErrorAndItsNumberIsFreeAgain) {
  const Tokens tokens = RandomTokens(3);
  const RandomLlama model(kOddLlama);
  for (const auto& backend : {Cpu(), MakeReferenceBackend()}) {
    AdaptedRunner adapted(model, *backend);
    adapted.runner.executable().UnloadAdapter(0);
    EXPECT_ERROR(adapted.Read(tokens, 0), kInternal, "not loaded");
    adapted.runner.executable().LoadAdapter(0, adapted.third.adapter);
    EXPECT_TRUE(SameBits(adapted.Read(tokens, 0), adapted.Read(tokens, 2)));
  }
}

}  // namespace
}  // namespace lodger::testing
