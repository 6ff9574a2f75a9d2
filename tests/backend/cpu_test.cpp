// Whole models on the CPU back end: close to the reference, and the same bits however they are run.
#include <cfenv>

#include "backend/devices.h"
#include "backend/harness.h"
#include "backend/reference/reference.h"

namespace lodger::testing {
namespace {

struct Case {
  std::string name;
  Shape shape;
  KvType kv = KvType::kF16;
};

// Sizes that divide by nothing, and each way of sharing KV heads.
std::vector<Case> Cases() {
  using enum WeightType;
  return {
      {"Odd",
       {.type = kF32, .hidden = 50, .intermediate = 37, .heads = 3, .kv_heads = 3, .head_size = 10, .biases = true}},
      {"Window", {.type = kF16, .heads = 7, .kv_heads = 1, .head_size = 24, .window = 100, .tied = false}},
      {"ManyShare", {.type = kBF16, .heads = 26, .kv_heads = 1, .head_size = 8, .layers = 1}},
      {"LargeHeads", {.type = kF32, .heads = 2, .kv_heads = 1, .head_size = 144, .layers = 1}},
      {"Quantized", {.type = kQ4_0, .biases = true}},
      {"QuantizedCache", {.type = kQ8_0, .heads = 4, .head_size = 96, .window = 270, .layers = 1}, KvType::kQ8_0},
  };
}

class Models : public ::testing::TestWithParam<Case> {
 protected:
  Floats Read(const Backend& backend, size_t chunk = 256) const {
    return Runner(model_, backend, GetParam().kv).Read(tokens_, chunk);
  }

  RandomLlama model_{GetParam().shape};
  Tokens tokens_ = RandomTokens(290);  // past the first span
};

TEST_P(Models, AgreeWithTheReference) {
  // Rounding keys and values to halves can go either way; int8 inputs lose about 0.5% in each product.
  const double tolerance = FormatOf(GetParam().shape.type).is_float() ? 5e-4 : 3e-2;
  EXPECT_LT(RelativeError(Read(*Cpu()), Read(*MakeReferenceBackend())), tolerance);
}

TEST_P(Models, HaveTheSameBitsOnEveryInstructionSet) {
  const Floats wanted = Read(*Cpu());
  for (const cpu::InstructionSet& set : RunnableSets()) {
    EXPECT_TRUE(SameBits(Read(*Cpu(1, set), 47), wanted)) << set.name;
  }
}

TEST_P(Models, HaveTheSameBitsForAnyThreadsAndChunks) {
  const Floats wanted = Read(*Cpu());
  for (const auto& [threads, chunk] : {std::pair{1, 1}, {2, 1}, {3, 2}, {2, 5}, {16, 8}, {3, 9}, {2, 65}, {3, 256}}) {
    EXPECT_TRUE(SameBits(Read(*Cpu(threads), chunk), wanted)) << threads << " threads, chunks of " << chunk;
  }
}

TEST_P(Models, HaveTheSameBitsHoweverMemoryIsStreamed) {
  const auto read = [&](cpu::Streaming streaming) {
    return Read(*cpu::MakeCpuBackend({cpu::BestInstructionSet(""), 2, std::nullopt, streaming}), 2);
  };
  EXPECT_TRUE(SameBits(read(cpu::kOneStream), read(cpu::kManyStreams)));
}

TEST_P(Models, HaveTheSameBitsFusedOrNot) {
  const auto reference = MakeReferenceBackend();
  Runner unfused(model_, *Cpu(2), GetParam().kv, [&](const Step& step) { return reference->Accepts(step); });
  EXPECT_TRUE(SameBits(unfused.Read(tokens_), Read(*Cpu())));
}

TEST_P(Models, HaveTheSameBitsBesideOtherSequencesAndWhateverWantsLogits) {
  constexpr int kSequences = 4;
  const size_t vocabulary = GetParam().shape.vocabulary;
  Runner alone(model_, *Cpu(), GetParam().kv);
  std::vector<Tokens> tokens;
  std::vector<Floats> wanted;
  for (int i = 0; i < kSequences; ++i) {
    tokens.push_back(RandomTokens(tokens_.size(), i));
    wanted.push_back(alone.Read(tokens[i], 256, i));
  }
  Runner together(model_, *Cpu(3), GetParam().kv);
  std::mt19937 random(GetParam().shape.heads);
  for (std::vector<size_t> done(kSequences); std::ranges::min(done) < tokens_.size();) {
    std::vector<Runner::Part> parts;
    for (int i = 0; i < kSequences; ++i) {
      const size_t count = std::min<size_t>(random() % (random() % 2 == 0 ? 3 : 40), tokens_.size() - done[i]);
      if (count == 0) continue;
      parts.push_back({i, std::span(tokens[i]).subspan(done[i], count), static_cast<int>(random() % (count + 1))});
      done[i] += count;
    }
    const std::vector<Floats> logits = together.Execute(parts);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].outputs == 0) continue;
      const float* end = wanted[parts[i].sequence].data() + done[parts[i].sequence] * vocabulary;
      ASSERT_TRUE(SameBits(logits[i], {end - parts[i].outputs * vocabulary, end}));
    }
  }
}

TEST_P(Models, ForkFromSharedPagesAndIgnoreWhatLiesPastTheFork) {
  constexpr int kShared = 150;
  Tokens other = RandomTokens(200, 9);
  std::copy_n(tokens_.begin(), kShared, other.begin());
  Runner runner(model_, *Cpu(2), GetParam().kv);
  runner.Read(tokens_);
  runner.Fork(0, 1, kShared);
  const Floats forked = runner.Read(std::span(other).subspan(kShared), 3, 1);
  const Floats whole = runner.Read(other, 256, 2);
  EXPECT_TRUE(SameBits(forked, {whole.end() - std::ssize(forked), whole.end()}));
}

INSTANTIATE_TEST_SUITE_P(, Models, ::testing::ValuesIn(Cases()), [](const auto& test) { return test.param.name; });

TEST(Cpu, RunsAStepWhoseWeightsHaveDifferentTypes) {
  const Shape shape = {.type = WeightType::kQ4_K, .hidden = 256, .intermediate = 256, .heads = 8, .layers = 1};
  RandomLlama model(shape);
  model.Add("blk.0.attn_k.weight", WeightType::kF16, 64, 256, 0.1F);
  model.Add("blk.0.attn_v.weight", WeightType::kQ6_K, 64, 256, 0.2F);
  model.Add("blk.0.ffn_up.weight", WeightType::kQ8_0, 256, 256, 0.2F);
  const Tokens tokens = RandomTokens(30);
  const auto reference = MakeReferenceBackend();
  const Floats one_by_one =
      Runner(model, *Cpu(), KvType::kF16, [&](const Step& step) { return reference->Accepts(step); }).Read(tokens);
  for (const size_t chunk : {3, 30}) EXPECT_TRUE(SameBits(Runner(model, *Cpu(2)).Read(tokens, chunk), one_by_one));
}

TEST(Cpu, NeitherUsesNorChangesTheHostsRoundingMode) {
  const RandomLlama model({});
  const Tokens tokens = RandomTokens(20);
  const Floats wanted = Runner(model, *Cpu(2)).Read(tokens);
  Runner runner(model, *Cpu(2));
  std::fesetround(FE_UPWARD);
  const Floats logits = runner.Read(tokens);
  const volatile float tiny = 1e-30F;
  const volatile float rounded = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(rounded, 1);
  EXPECT_TRUE(SameBits(logits, wanted));
}

TEST(Cpu, DoesNotHideAKeyOrValueThatIsNotANumber) {
  for (const char* name : {"blk.0.attn_k.bias", "blk.1.attn_v.bias"}) {
    for (const KvType kv : {KvType::kF16, KvType::kQ8_0}) {
      RandomLlama model({.biases = true});
      Floats bias(model.tensors[name].columns);
      bias.back() = NAN;
      model.tensors[name].stored = std::as_bytes(std::span(bias));
      EXPECT_TRUE(std::isnan(Runner(model, *Cpu(2), kv).Read(RandomTokens(3)).back())) << name;
    }
  }
}

TEST(Cpu, StopsWhenAsked) {
  const RandomLlama model({});
  Runner runner(model, *Cpu(2));
  runner.executable().AllocatePage(0);
  const Tokens zero = {0};
  const std::atomic<bool> stop = true;
  const lodger::Run run = {zero, 0, zero, 1};
  EXPECT_FALSE(runner.executable().Execute({&run, 1}, {.stop = &stop}));
}

TEST(Devices, AreRefusedByName) {
  EXPECT_ERROR(OpenBackend({.device = "cuda:1"}), kUnsupported, "cuda:1");
  EXPECT_ERROR(OpenBackend({.device = "tpu"}), kInvalidArgument, "tpu");
  EXPECT_ERROR(OpenBackend({.threads = 0}), kInvalidArgument, "threads");
  EXPECT_ERROR(OpenBackend({.cache = false, .cache_dir = "x"}), kInvalidArgument, "contradict");
}

TEST(Devices, CapTheInstructionSet) {
  EXPECT_EQ(cpu::BestInstructionSet("Portable").name, "portable");
  for (const cpu::InstructionSet& set : cpu::InstructionSets()) {
    EXPECT_EQ(&cpu::BestInstructionSet(set.name) == &set, set.supported()) << set.name;
  }
  EXPECT_ERROR(cpu::BestInstructionSet("sse9"), kInvalidArgument, "sse9");
}

}  // namespace
}  // namespace lodger::testing
