// Whole models on the CPU back end: close to the reference, and the same bits however they are run.
#include <cfenv>
#include <functional>
#include <numbers>

#include "backend/devices.h"
#include "backend/layers.h"
#include "backend/reference/formulas.h"
#include "backend/reference/reference.h"

namespace lodger::testing {
namespace {

struct Case {
  std::string name;
  std::function<std::unique_ptr<RandomModel>()> make;
  KvType kv = KvType::kF16;
};

// Sizes that divide by nothing, and each way of sharing heads and of storing experts.
std::vector<Case> Cases() {
  using enum WeightType;
  const auto llama = Making<RandomLlama, Shape>;
  return {
      {"Odd", llama({.type = kF32,
                     .hidden = 50,
                     .intermediate = 37,
                     .heads = 3,
                     .kv_heads = 3,
                     .head_size = 10,
                     .biases = true})},
      {"Window", llama({.type = kF16, .heads = 7, .kv_heads = 1, .head_size = 24, .window = 100, .tied = false})},
      {"ManyShare", llama({.type = kBF16, .heads = 26, .kv_heads = 1, .head_size = 8, .layers = 1})},
      {"LargeHeads", llama({.type = kF32, .heads = 2, .kv_heads = 1, .head_size = 144, .layers = 1})},
      {"Quantized", llama({.type = kQ4_0, .biases = true})},
      {"QuantizedCache", llama({.type = kQ8_0, .heads = 4, .head_size = 96, .window = 270, .layers = 1}),
       KvType::kQ8_0},
      {"Recurrent", Making<RandomRecurrent>(kF32, 21, ScanSpec{2, 4, 19, 37})},
      {"RecurrentTiled", Making<RandomRecurrent>(kQ8_0, 32, ScanSpec{3, 6, 72, 16, true})},
      {"Experts",
       Making<RandomExperts>(kF32, kF32, 150, 7, ExpertsSpec{3, 21, {Activation::kSilu}}, RandomExperts::kSeparate)},
      {"ExpertsJoined", Making<RandomExperts>(kF16, kF16, 20, 40, ExpertsSpec{2, 140, {Activation::kGeluTanh}, true},
                                              RandomExperts::kJoined)},
      {"ExpertsOfTwoTypes", Making<RandomExperts>(kQ5_0, kBF16, 64, 3, ExpertsSpec{3, 32, {Activation::kSilu}, true},
                                                  RandomExperts::kStacked)},
      {"Windows", Making<RandomWindows>(kF32, 27, 10)},
  };
}

// Rounding keys and values to halves can go either way; int8 inputs lose about 0.5% in each product.
double ToleranceOf(const RandomModel& model) {
  const auto is_float = [](const auto& entry) { return FormatOf(entry.second.type).is_float(); };
  return std::ranges::all_of(model.tensors, is_float) ? 5e-4 : 3e-2;
}

class Models : public ::testing::TestWithParam<Case> {
 protected:
  Floats Read(const Backend& backend, size_t chunk = 256) const {
    return Runner(model_, backend, GetParam().kv).Read(tokens_, chunk);
  }

  std::unique_ptr<RandomModel> owned_ = GetParam().make();
  const RandomModel& model_ = *owned_;
  Tokens tokens_ = RandomTokens(290);  // past the first span
};

TEST_P(Models, AgreeWithTheReference) {
  EXPECT_LT(RelativeError(Read(*Cpu()), Read(*MakeReferenceBackend())), ToleranceOf(model_));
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
  const size_t vocabulary = Shape().vocabulary;
  Runner alone(model_, *Cpu(), GetParam().kv);
  std::vector<Tokens> tokens;
  std::vector<Floats> wanted;
  for (int i = 0; i < kSequences; ++i) {
    tokens.push_back(RandomTokens(tokens_.size(), i));
    wanted.push_back(alone.Read(tokens[i], 256, i));
  }
  Runner together(model_, *Cpu(3), GetParam().kv);
  std::mt19937 random(GetParam().name.size());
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
  const bool recurrent = runner.plan().Keeps(StateKind::kRecurrent);
  runner.Read(std::span(tokens_).first(recurrent ? kShared : tokens_.size()));
  runner.Fork(0, 1, kShared);
  if (recurrent) runner.Read(std::span(tokens_).subspan(kShared));
  const Floats forked = runner.Read(std::span(other).subspan(kShared), 3, 1);
  const Floats whole = runner.Read(other, 256, 2);
  EXPECT_TRUE(SameBits(forked, {whole.end() - std::ssize(forked), whole.end()}));
}

INSTANTIATE_TEST_SUITE_P(, Models, ::testing::ValuesIn(Cases()), [](const auto& test) { return test.param.name; });

TEST(Encoders, AgreeWithTheReferenceAndHaveTheSameBitsInAnyBatch) {
  const RandomEncoder model(WeightType::kF32, 22, 12);
  const Tokens first = RandomTokens(270);
  const Tokens second = RandomTokens(5, 2);
  const Runner::Part whole = {0, first, 270, false, 100};
  const Floats alone = Runner(model, *Cpu()).Execute({whole})[0];
  EXPECT_LT(RelativeError(alone, Runner(model, *MakeReferenceBackend()).Execute({whole})[0]), ToleranceOf(model));
  const Floats short_alone = Runner(model, *Cpu()).Read(second);
  for (const cpu::InstructionSet& set : RunnableSets()) {
    const std::vector<Floats> both = Runner(model, *Cpu(3, set)).Execute({{1, second, 5}, {0, first, 1, true, 100}});
    EXPECT_TRUE(SameBits(both[0], short_alone)) << set.name;
    EXPECT_TRUE(SameBits(both[1], {alone.begin(), alone.begin() + 22})) << set.name;
  }
}

TEST(Encoders, LetTheFirstTokenSeeTheLastAndItsSegment) {
  const RandomEncoder model(WeightType::kF32, 22, 12);
  const auto first_output = [&](const Tokens& tokens, int32_t second_segment) {
    return Runner(model, *Cpu()).Execute({{0, tokens, 1, true, second_segment}})[0];
  };
  EXPECT_GT(RelativeError(first_output({1, 2, 3}, 3), first_output({1, 2, 4}, 3)), 0.01);
  EXPECT_GT(RelativeError(first_output({1, 2, 3}, 3), first_output({1, 2, 3}, 2)), 0.01);
  EXPECT_ERROR(Runner(RandomEncoder(WeightType::kF32, 22, 12, 512), *Cpu()), kUnsupported, "512 positions");
}

TEST(Activations, AreThoseOfTheMathLibrary) {
  using Function = double (*)(double);
  const std::vector<std::pair<Activation, Function>> functions = {
      {{Activation::kSilu}, [](double x) { return x / (1 + std::exp(-x)); }},
      {{Activation::kGelu}, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {{Activation::kGeluTanh},
       [](double x) { return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2; }},
      {{Activation::kSigmoid}, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {{Activation::kTanh}, [](double x) { return std::tanh(x); }},
      {{Activation::kTanh, 30}, [](double x) { return 30 * std::tanh(x / 30); }}};
  Floats inputs = {0, 1e-9F, 87, -87, 200, -200, 1e6F, -1e6F, 1e20F, -1e20F};
  while (inputs.size() < 1024) inputs.push_back(static_cast<float>(inputs.size()) / 50 - 10);
  Floats outputs(inputs.size());
  for (const auto& [activation, function] : functions) {
    cpu::BestInstructionSet("").kernels->activate(activation, 1, inputs.data(), 1024, outputs.data());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double size = std::max<double>(activation.limit, std::abs(inputs[i]));
      ASSERT_NEAR(outputs[i], function(inputs[i]), 4e-7 * size) << activation.kind << " at " << inputs[i];
      ASSERT_NEAR(reference::Activate(activation, inputs[i]), function(inputs[i]), 1e-12 * size) << inputs[i];
    }
  }
}

TEST(Cpu, DoesNotHideAnExpertsScoreThatIsNotANumber) {
  RandomExperts model(WeightType::kF32, WeightType::kF32, 20, 5, {2, 8, {}, true}, RandomExperts::kStacked);
  Floats router = ReadFloats(model.tensors["router.weight"]);
  router.back() = NAN;
  model.tensors["router.weight"].stored = std::as_bytes(std::span(router));
  EXPECT_TRUE(std::isnan(Runner(model, *Cpu(2)).Read(RandomTokens(3)).back()));
}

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
  runner.executable().AllocateBlock(StateKind::kFull, 0);
  const Tokens zero = {0};
  const std::atomic<bool> stop = true;
  const lodger::Run run = {zero, 0, zero, 1};
  EXPECT_FALSE(runner.executable().Execute({&run, 1}, {.stop = &stop}));
}

TEST(Devices, AreRefusedByName) {
  EXPECT_ERROR(OpenHostBackend({.device = "cuda:x"}), kInvalidArgument, "cuda:x");
  EXPECT_ERROR(OpenHostBackend({.device = "tpu"}), kInvalidArgument, "tpu");
  EXPECT_ERROR(OpenHostBackend({.threads = 0}), kInvalidArgument, "threads");
  EXPECT_ERROR(OpenHostBackend({.cache = false, .cache_dir = "x"}), kInvalidArgument, "contradict");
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
