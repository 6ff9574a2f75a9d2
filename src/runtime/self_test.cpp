#include "runtime/self_test.h"

#include <array>
#include <cmath>
#include <list>
#include <numeric>

#include "backend/devices.h"
#include "backend/gpu_self_test.h"
#include "models/families.h"
#include "plan/planner.h"

namespace lodger {
namespace {

// One Llama layer, with a different type of weight in nearly every matrix.
class TestModel {
 public:
  static constexpr int kVocabulary = 32;

  TestModel() {
    Add("token_embd", kVocabulary, kHidden, WeightType::kQ8_0);
    Add("blk.0.attn_q", 2 * kHead, kHidden, WeightType::kQ4_0);
    Add("blk.0.attn_k", kHead, kHidden, WeightType::kF16);
    Add("blk.0.attn_v", kHead, kHidden, WeightType::kQ6_K);
    Add("blk.0.attn_output", kHidden, 2 * kHead, WeightType::kBF16);
    Add("blk.0.ffn_gate", kInner, kHidden, WeightType::kQ4_K);
    Add("blk.0.ffn_up", kInner, kHidden, WeightType::kQ4_K);
    Add("blk.0.ffn_down", kHidden, kInner, WeightType::kQ5_0);
    for (const char* norm : {"blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"})
      Add(norm, 1, kHidden, WeightType::kF32);
    const Json config = Json::Object{{"hidden_act", "silu"},
                                     {"num_hidden_layers", 1},
                                     {"hidden_size", kHidden},
                                     {"intermediate_size", kInner},
                                     {"vocab_size", kVocabulary},
                                     {"rms_norm_eps", 1e-5},
                                     {"head_dim", kHead},
                                     {"num_attention_heads", 2},
                                     {"num_key_value_heads", 1},
                                     {"max_position_embeddings", kPageTokens},
                                     {"rope_parameters", Json::Object{{"rope_type", "default"}, {"rope_theta", 1e4}}}};
    graph_ = BuildGraph("llama", config, tensors_);
  }

  // The logits of single tokens, of a few together and of many, for each number has kernels of its own.
  std::vector<float> LogitsOn(const Backend& backend) const {
    const Plan plan =
        MakePlan(graph_, {.context = kPageTokens}, [&](const Step& step) { return backend.Accepts(step); });
    Progress progress;
    const std::unique_ptr<Executable> executable = backend.Compile(plan, progress);
    const std::array<int32_t, 1> pages = {0};
    executable->AllocateBlock(StateKind::kFull, pages[0]);
    std::array<int32_t, kVocabulary> tokens{};
    std::iota(tokens.begin(), tokens.end(), 0);
    std::vector<float> logits;
    int32_t position = 0;
    for (const int32_t count : {1, 1, 1, 4, 20}) {
      const Run run = {std::span(tokens).subspan(position, count), position, pages, count};
      executable->Execute({&run, 1}, {});
      for (int32_t row = 0; row < count; ++row) {
        const std::span<const float> values = executable->Output(row);
        logits.insert(logits.end(), values.begin(), values.end());
      }
      position += count;
    }
    return logits;
  }

 private:
  static constexpr int kHidden = 256;
  static constexpr int kHead = 32;
  static constexpr int kInner = 32;

  void Add(std::string_view name, int rows, int columns, WeightType type) {
    const float size = rows == 1 ? 1.5F : 3 / std::sqrt(static_cast<float>(columns));
    std::vector<float>& weights = storage_.emplace_back(rows * columns);
    for (float& weight : weights) {
      random_ = random_ * 1664525 + 1013904223;
      weight = size * 0x1p-31F * static_cast<float>(static_cast<int32_t>(random_));
    }
    const std::string full_name = Concat(name, ".weight");
    tensors_[full_name] = {full_name, rows, columns, WeightType::kF32, type, std::as_bytes(std::span(weights))};
  }

  uint32_t random_ = 1;
  std::list<std::vector<float>> storage_;
  TensorSet tensors_;
  Graph graph_;
};

}  // namespace

double SelfTestError(const Backend& backend) {
  const TestModel model;
  const std::vector<float> wanted = model.LogitsOn(*OpenHostBackend({.device = "reference"}));
  return WorstRowError(model.LogitsOn(backend), wanted, TestModel::kVocabulary);
}

}  // namespace lodger
