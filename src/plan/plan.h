// A graph compiled for one back end: fused steps over buffers that are laid out once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/checked.h"
#include "graph/graph.h"
#include "plan/storage.h"

namespace lodger {

// A sequence's state is kept in blocks of three kinds. Each block holds its part of every layer of that kind.
enum class StateKind : uint8_t {
  kFull,       // a page of the layers that see every earlier position
  kWindow,     // a page of the layers that see only a window
  kRecurrent,  // all that the convolutions and scans remember
};
inline constexpr size_t kStateKinds = 3;

constexpr StateKind KindOf(const StateSpec& state) { return state.window > 0 ? StateKind::kWindow : StateKind::kFull; }

struct PlanOptions {
  KvType kv = KvType::kF16;
  int32_t context = 0;  // the most positions in a sequence
  // In one batch. The planner lowers it for a wide model, and raises it for experts. Unless the plan is causal, it
  // raises this and max_outputs to the context.
  int32_t max_tokens = 256;
  int32_t max_outputs = 64;  // tokens of one batch that want an output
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
  EmbedSpec spec;
  BufferId output = kNoBuffer;
};

// The output slot is the gate, which multiplies, and then the residual.
struct NormStep {
  BufferId input = kNoBuffer;
  Norm norm;
  BufferId gate = kNoBuffer;
  BufferId residual = kNoBuffer;
  BufferId output = kNoBuffer;
};

struct Projection {
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
  Activation activation;
  BufferId residual = kNoBuffer;  // added last
  BufferId output = kNoBuffer;
};

// Several weights applied to one input. The input slot is `norm`; the output slot is bias, activation, gate and
// residual.
struct LinearStep {
  BufferId input = kNoBuffer;
  Norm norm;
  std::vector<Projection> projections;
  bool gated = false;  // two projections, of which only the first has an output: their product
};

// Norms each head, rotates queries and keys, and stores keys and values. It may have only the queries' part or only the
// store.
struct RopeStoreStep {
  int32_t rope = -1;  // -1 to store the keys as they are
  BufferId queries = kNoBuffer;
  BufferId rotated_queries = kNoBuffer;
  BufferId keys = kNoBuffer;
  BufferId values = kNoBuffer;
  int32_t state = -1;
  Norm query_norm;
  Norm key_norm;
  Norm value_norm;
};

struct AttentionStep {
  BufferId queries = kNoBuffer;
  int32_t state = -1;
  AttentionSpec spec;
  BufferId output = kNoBuffer;
};

// Remembers its last inputs: one fewer than `weight` has columns, each a buffer's stride long.
struct ConvolveStep {
  BufferId input = kNoBuffer;
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
  Activation activation;
  BufferId output = kNoBuffer;
  size_t state_offset = 0;  // in floats, in a recurrent block
};

// Remembers a matrix for each value head.
struct ScanStep {
  BufferId mixed = kNoBuffer;
  BufferId decays = kNoBuffer;
  BufferId strengths = kNoBuffer;
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
  ScanSpec spec;
  BufferId output = kNoBuffer;
  size_t state_offset = 0;

  size_t head_floats() const { return size_t{1} * spec.key_size * RoundUp(spec.value_size, kRowAlignment); }
};

struct ExpertsStep {
  BufferId input = kNoBuffer;
  BufferId scores = kNoBuffer;
  ExpertsSpec spec;
  ExpertWeights weights;
  BufferId residual = kNoBuffer;
  BufferId output = kNoBuffer;
};

// One of the operations from kActivate on.
struct ElementwiseStep {
  Operation operation = Operation::kAdd;
  BufferId first = kNoBuffer;
  BufferId second = kNoBuffer;
  BufferId output = kNoBuffer;
  Activation activation;
  float factor = 1;
  int32_t first_feature = 0;
};

// No step's output shares memory with its inputs.
struct Step {
  std::variant<EmbedStep, NormStep, LinearStep, RopeStoreStep, AttentionStep, ConvolveStep, ScanStep, ExpertsStep,
               ElementwiseStep>
      work;
  // No state depends on this step, so it runs only for the tokens that want an output. A batch puts those tokens in its
  // first rows.
  bool outputs_only = false;
};

// Points into the same TensorSet as its graph.
struct Plan {
  PlanOptions options;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  size_t arena_floats = 0;
  BufferId output = kNoBuffer;
  // In the later part of a divided plan, the buffers that the earlier part fills. Both parts have the same buffers.
  std::vector<BufferId> imports;
  std::vector<RopeSpec> ropes;
  std::vector<StateSpec> states;  // a window that covers the context is dropped
  TensorParts parts;
  size_t recurrent_floats = 0;  // in a recurrent block
  int32_t vocabulary = 0;
  int32_t long_after = 0;  // as in the graph

  int32_t output_size() const { return buffers[output].features; }
  bool Keeps(StateKind kind) const;
  int32_t window() const;  // the longest, or 0
  bool causal() const;
};

// One line that says what the step does, such as "linear b3 = b1 + blk.0.ffn_down.weight[Q4_0](b2)".
std::string Describe(const Step& step, const std::vector<StateSpec>& states);
// The same for the step in any layer, such as "linear ffn_down".
std::string LabelOf(const Step& step);

// Each matrix that the plan keeps in memory, once, in the order of first use by a product and then by an embedding.
std::vector<const Tensor*> MatricesOf(const Plan& plan);

struct MemoryNeeds {
  uint64_t weight_bytes = 0;
  uint64_t streamed_weight_bytes = 0;   // read for each generated token
  uint64_t work_bytes = 0;              // at the largest batch
  uint64_t state_bytes_per_token = 0;   // in full pages
  uint64_t window_bytes_per_token = 0;  // in window pages
  uint64_t recurrent_bytes = 0;         // of one block
};
MemoryNeeds MemoryNeedsOf(const Plan& plan);

}  // namespace lodger
