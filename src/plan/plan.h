// A graph compiled for one back end: fused steps over buffers that are laid out once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace lodger {

inline constexpr int32_t kPageTokens = 64;    // positions in a page of state
inline constexpr int32_t kRowAlignment = 32;  // floats

enum class KvType : uint8_t { kF16, kQ8_0 };  // NOLINT(readability-identifier-naming)

constexpr WeightType StorageOf(KvType kv) { return kv == KvType::kF16 ? WeightType::kF16 : WeightType::kQ8_0; }

struct PlanOptions {
  KvType kv = KvType::kF16;
  int32_t context = 0;       // the most positions in a sequence
  int32_t max_tokens = 256;  // in one batch; the planner lowers it for a wide model
  int32_t max_outputs = 64;  // tokens of one batch that want logits
};

// An index into Plan::buffers.
using BufferId = int32_t;
inline constexpr BufferId kNoBuffer = -1;

// A row of floats for each token, in an arena that buffers share when their lives do not overlap.
struct Buffer {
  int32_t features = 0;
  int32_t stride = 0;  // `features` rounded up to kRowAlignment; the padding may be written, and holds anything
  size_t offset = 0;   // in floats
};

struct EmbedStep {
  const Tensor* table = nullptr;
  BufferId output = kNoBuffer;
};

struct Norm {
  const Tensor* weight = nullptr;  // null for no norm
  float epsilon = 0;
};

struct NormStep {
  BufferId input = kNoBuffer;
  Norm norm;
  BufferId output = kNoBuffer;
};

struct Projection {
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
  BufferId residual = kNoBuffer;  // added last
  BufferId output = kNoBuffer;
};

// Several weights applied to one input. The input slot is `norm`; the output slot is bias, gate and residual.
struct LinearStep {
  BufferId input = kNoBuffer;
  Norm norm;
  std::vector<Projection> projections;
  bool gated = false;  // two projections, of which only the first has an output: silu(first) * second
};

// Rotates queries and keys, and stores keys and values. Unfused, it has only the queries' part or only the store.
struct RopeStoreStep {
  int32_t rope = -1;  // -1 to store the keys as they are
  BufferId queries = kNoBuffer;
  BufferId rotated_queries = kNoBuffer;
  BufferId keys = kNoBuffer;
  BufferId values = kNoBuffer;
  int32_t state = -1;
};

struct AttentionStep {
  BufferId queries = kNoBuffer;
  int32_t state = -1;
  AttentionSpec spec;
  BufferId output = kNoBuffer;
};

struct ElementwiseStep {
  Operation operation = Operation::kAdd;
  BufferId first = kNoBuffer;
  BufferId second = kNoBuffer;
  BufferId output = kNoBuffer;
};

// No step's output shares memory with its inputs.
struct Step {
  std::variant<EmbedStep, NormStep, LinearStep, RopeStoreStep, AttentionStep, ElementwiseStep> work;
  // Nothing but logits depends on this step, so it runs only for the tokens that want them. A batch puts those tokens
  // in its first rows.
  bool outputs_only = false;
};

// Points into the same TensorSet as its graph.
struct Plan {
  PlanOptions options;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  size_t arena_floats = 0;
  BufferId logits = kNoBuffer;
  std::vector<RopeSpec> ropes;
  std::vector<StateSpec> states;

  int32_t vocabulary() const { return buffers[logits].features; }
};

// One line that says what the step does, such as "linear b3 = b1 + blk.0.ffn_down.weight[Q4_0](b2)".
std::string Describe(const Step& step);
// The same for the step in any layer, such as "linear ffn_down".
std::string LabelOf(const Step& step);

// Each matrix that the plan reads, once, in the order of first use by a linear step and then by an embedding.
std::vector<const Tensor*> MatricesOf(const Plan& plan);

struct MemoryNeeds {
  uint64_t weight_bytes = 0;
  uint64_t streamed_weight_bytes = 0;  // read for each generated token
  uint64_t work_bytes = 0;             // at the largest batch
  uint64_t state_bytes_per_token = 0;
};
MemoryNeeds MemoryNeedsOf(const Plan& plan);

}  // namespace lodger
