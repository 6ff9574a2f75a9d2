// Small random models, and a way to run them on a back end with no runtime in between.
#pragma once

#include <bit>
#include <map>
#include <memory>
#include <vector>

#include "backend/cpu/cpu.h"
#include "models/families.h"
#include "plan/planner.h"
#include "support/random_weights.h"
#include "support/testing.h"

#ifdef LODGER_HAS_EMULATED_KERNELS
namespace lodger::cpu {
extern const KernelSet kEmulatedAvxVnniKernels;
extern const KernelSet kEmulatedAvx512Kernels;
}  // namespace lodger::cpu
#include "platform/cpu.h"
#endif

namespace lodger::testing {

using Floats = std::vector<float>;
using Tokens = std::vector<int32_t>;

// Each set that this CPU runs, portable first, and the emulated ones.
inline std::vector<cpu::InstructionSet> RunnableSets() {
  std::vector<cpu::InstructionSet> sets;
  for (const cpu::InstructionSet& set : cpu::InstructionSets()) {
    if (set.supported()) sets.push_back(set);
  }
#ifdef LODGER_HAS_EMULATED_KERNELS
  if (DetectCpu().avx2) {
    sets.push_back({"emulated avx-vnni", nullptr, &cpu::kEmulatedAvxVnniKernels});
    sets.push_back({"emulated avx512", nullptr, &cpu::kEmulatedAvx512Kernels});
  }
#endif
  return sets;
}

inline ::testing::AssertionResult SameBits(const Floats& got, const Floats& wanted) {
  if (got.size() != wanted.size() || got.empty()) return ::testing::AssertionFailure() << got.size() << " values";
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::bit_cast<uint32_t>(got[i]) != std::bit_cast<uint32_t>(wanted[i]) || !std::isfinite(got[i])) {
      return ::testing::AssertionFailure() << Concat("value ", i, " is ", got[i], ", not ", wanted[i]);
    }
  }
  return ::testing::AssertionSuccess();
}

// The size of the difference, as a share of the size of `wanted`.
inline double RelativeError(const Floats& got, const Floats& wanted) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += std::pow(got.at(i) - wanted[i], 2);
    size += std::pow(wanted[i], 2);
  }
  return std::sqrt(error / size);
}

struct Shape {
  WeightType type = WeightType::kQ4_0;
  int hidden = 64;
  int intermediate = 96;
  int heads = 6;
  int kv_heads = 2;
  int head_size = 32;
  int window = 0;
  int vocabulary = 75;
  int layers = 2;
  bool biases = false;
  bool tied = true;
};

class RandomModel {
 public:
  explicit RandomModel(unsigned seed = 1) : weights_(seed) {}
  virtual ~RandomModel() = default;

  void Add(const std::string& name, WeightType type, int rows, int columns, float size) {
    tensors[name] = weights_.Make(name, type, rows, columns, size);
  }
  virtual Graph Build() const = 0;

  TensorSet tensors;

 private:
  RandomWeights weights_;
};

class RandomLlama : public RandomModel {
 public:
  explicit RandomLlama(const Shape& shape, unsigned seed = 1) : RandomModel(seed) {
    config = Json::Object{{"hidden_act", "silu"},
                          {"num_hidden_layers", shape.layers},
                          {"hidden_size", shape.hidden},
                          {"intermediate_size", shape.intermediate},
                          {"vocab_size", shape.vocabulary},
                          {"rms_norm_eps", 1e-5},
                          {"head_dim", shape.head_size},
                          {"num_attention_heads", shape.heads},
                          {"num_key_value_heads", shape.kv_heads},
                          {"max_position_embeddings", 1024},
                          {"rope_parameters", Json::Object{{"rope_type", "default"}, {"rope_theta", 10000}}}};
    if (shape.window > 0) config.Set("sliding_window", shape.window);
    const auto matrix = [&](const std::string& name, int rows, int columns, bool bias) {
      Add(name + ".weight", shape.type, rows, columns, 3 / std::sqrt(static_cast<float>(columns)));
      if (bias) Add(name + ".bias", WeightType::kF32, 1, rows, 0.5F);
    };
    const auto norm = [&](const std::string& name) { Add(name + ".weight", WeightType::kF32, 1, shape.hidden, 1.5F); };
    matrix("token_embd", shape.vocabulary, shape.hidden, false);
    if (!shape.tied) matrix("output", shape.vocabulary, shape.hidden, false);
    norm("output_norm");
    for (int i = 0; i < shape.layers; ++i) {
      const std::string layer = Concat("blk.", i, ".");
      norm(layer + "attn_norm");
      norm(layer + "ffn_norm");
      matrix(layer + "attn_q", shape.heads * shape.head_size, shape.hidden, shape.biases);
      matrix(layer + "attn_k", shape.kv_heads * shape.head_size, shape.hidden, shape.biases);
      matrix(layer + "attn_v", shape.kv_heads * shape.head_size, shape.hidden, shape.biases);
      matrix(layer + "attn_output", shape.hidden, shape.heads * shape.head_size, shape.biases);
      matrix(layer + "ffn_gate", shape.intermediate, shape.hidden, shape.biases);
      matrix(layer + "ffn_up", shape.intermediate, shape.hidden, shape.biases);
      matrix(layer + "ffn_down", shape.hidden, shape.intermediate, shape.biases);
    }
  }

  Graph Build() const override { return BuildGraph("llama", config, tensors); }

  Json config;
};

inline Tokens RandomTokens(size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % Shape().vocabulary);
  return tokens;
}

inline std::unique_ptr<Backend> Cpu(int threads = 1, const cpu::InstructionSet& set = cpu::BestInstructionSet("")) {
  return cpu::MakeCpuBackend({set, threads, std::nullopt});
}

template <class Model, class... Arguments>
auto Making(Arguments... arguments) {
  return [=] { return std::make_unique<Model>(arguments...); };
}

class Runner {
 public:
  // The next tokens of one sequence.
  struct Part {
    int sequence;
    std::span<const int32_t> tokens;
    int outputs;
    bool outputs_first = false;
    int32_t second_segment = INT32_MAX;
    bool is_long = false;
  };

  Runner(Plan plan, const Backend& backend) : plan_(std::move(plan)) {
    Progress progress;
    executable_ = backend.Compile(plan_, progress);
  }
  Runner(const RandomModel& model, const Backend& backend, KvType kv = KvType::kF16, const StepFilter& accepts = {})
      : Runner(MakePlan(
                   model.Build(), {.kv = kv, .context = 1024, .max_outputs = 256},
                   accepts ? accepts : [&](const Step& step) { return backend.Accepts(step); }),
               backend) {}

  const Plan& plan() const { return plan_; }
  Executable& executable() { return *executable_; }
  int32_t blocks(StateKind kind) const { return kind == StateKind::kRecurrent ? recurrent_blocks_ : pages_; }

  void UseAdapter(int sequence, int32_t number, float scale = 1) {
    sequences_[sequence].adapter = number;
    sequences_[sequence].adapter_scale = scale;
  }

  // Takes the blocks for one batch, and counts its tokens as read.
  std::vector<Run> Prepare(const std::vector<Part>& parts) {
    std::vector<Run> runs;
    for (const Part& part : parts) {
      Sequence& sequence = sequences_[part.sequence];
      const int32_t position = sequence.length;
      sequence.length += static_cast<int32_t>(part.tokens.size());
      while (std::ssize(sequence.pages) * kPageTokens < sequence.length) sequence.pages.push_back(NewPage());
      // What has left the window must not be looked at.
      sequence.window_pages = sequence.pages;
      std::fill_n(sequence.window_pages.begin(), std::max(0, position + 1 - plan_.window()) / kPageTokens, kNoBlock);
      const int32_t from = sequence.recurrent;
      if (from == kNoBlock || std::exchange(sequence.shares_recurrent, false)) sequence.recurrent = NewRecurrent();
      runs.push_back({part.tokens, position, sequence.pages, part.outputs, sequence.window_pages, from,
                      sequence.recurrent, part.is_long, part.outputs_first, part.second_segment, sequence.adapter,
                      sequence.adapter_scale});
    }
    return runs;
  }

  // One batch. Gives each part's logits, row after row.
  std::vector<Floats> Execute(const std::vector<Part>& parts, const ExecuteOptions& options = {}) {
    EXPECT_TRUE(executable_->Execute(Prepare(parts), options));
    std::vector<Floats> logits;
    logits.reserve(parts.size());
    int32_t output = 0;
    for (const Part& part : parts)
      logits.push_back(Outputs(std::exchange(output, output + part.outputs), part.outputs));
    return logits;
  }

  // Of the last batch, row after row.
  Floats Outputs(int32_t first, int32_t count) const {
    Floats rows;
    for (int32_t i = first; i < first + count; ++i) {
      const std::span<const float> row = executable_->Output(i);
      rows.insert(rows.end(), row.begin(), row.end());
    }
    return rows;
  }

  // Every token's logits, from batches of `chunk` tokens.
  Floats Read(std::span<const int32_t> tokens, size_t chunk = 256, int sequence = 0) {
    Floats logits;
    for (size_t at = 0; at < tokens.size(); at += chunk) {
      const std::span<const int32_t> part = tokens.subspan(at, std::min(chunk, tokens.size() - at));
      const Floats rows = Execute({{sequence, part, static_cast<int>(part.size())}})[0];
      logits.insert(logits.end(), rows.begin(), rows.end());
    }
    return logits;
  }

  // `to` shares the whole pages of the first `length` positions of `from`, and gets a copy of the last one. Recurrent
  // state can fork only at its end.
  void Fork(int from, int to, int32_t length) {
    sequences_[from].shares_recurrent = true;
    Sequence fork = sequences_[from];
    fork.length = length;
    fork.pages.resize(length / kPageTokens + 1);
    const int32_t copy = NewPage();
    for (const StateKind kind : {StateKind::kFull, StateKind::kWindow}) {
      if (plan_.Keeps(kind)) executable_->CopyBlock(kind, fork.pages.back(), copy);
    }
    fork.pages.back() = copy;
    sequences_[to] = fork;
  }

 private:
  struct Sequence {
    int32_t length = 0;
    Tokens pages;
    Tokens window_pages;
    int32_t recurrent = kNoBlock;
    bool shares_recurrent = false;
    int32_t adapter = kNoAdapter;
    float adapter_scale = 1;
  };

  int32_t NewPage() {
    for (const StateKind kind : {StateKind::kFull, StateKind::kWindow}) {
      if (plan_.Keeps(kind)) executable_->AllocateBlock(kind, pages_);
    }
    return pages_++;
  }

  int32_t NewRecurrent() {
    if (plan_.Keeps(StateKind::kRecurrent)) executable_->AllocateBlock(StateKind::kRecurrent, recurrent_blocks_);
    return recurrent_blocks_++;
  }

  Plan plan_;
  std::unique_ptr<Executable> executable_;
  std::map<int, Sequence> sequences_;
  int32_t pages_ = 0;
  int32_t recurrent_blocks_ = 0;
};

}  // namespace lodger::testing
