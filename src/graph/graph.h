// A model as a list of coarse operations on [tokens, features] values. It knows no device, batch or cache address.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/activation.h"
#include "quant/tensor.h"

namespace lodger {

// The index of the node that makes the value.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

inline constexpr int32_t kMaxTaps = 64;  // of a convolution

enum class Operation : uint8_t {
  kEmbed,       // () -> a row of `weight` for each token
  kNorm,        // (x)
  kLinear,      // (x) -> weight x + bias
  kRope,        // (x) -> each head of x, rotated by its token's position
  kStateWrite,  // (keys, values) -> no features; stores them in `state`
  kAttention,   // (queries, a state write) -> attention over what that has stored
  kConvolve,    // (x) -> each feature's last few values, weighted by its row of `weight`, oldest first, + bias
  kDeltaScan,   // (queries | keys | values, decays, strengths); see ScanSpec
  kExperts,     // (x, a score for each expert); see ExpertsSpec
  kActivate,    // (x) -> activation(x)
  kScale,       // (x) -> x * factor
  kSlice,       // (x) -> its features from `first` on
  kMultiply,    // (a, b)
  kAdd,         // (a, b)
};

struct EmbedSpec {
  enum Index : uint8_t { kToken, kPosition, kSegment };

  Index index = kToken;  // what picks the row
  bool on_disk = false;  // rows are read from the model's file when they are needed, and the table takes no memory
};

// x / sqrt(mean(x^2) + epsilon) * weight + bias, over each `size` features in turn. Weight and bias may be null.
struct Norm {
  int32_t size = 0;  // 0 for no norm
  float epsilon = 0;
  bool centred = false;  // the mean is subtracted first, as in a layer norm
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
};

// Feature i of a head turns with feature i + frequencies.size(), by position * frequencies[i]. With no frequencies,
// nothing turns.
struct RopeSpec {
  int32_t head_size = 0;
  std::vector<float> frequencies;
  float magnitude = 1;  // multiplies the sines and cosines
  // Long RoPE: every position of a sequence that is longer than Graph::long_after turns by these instead.
  std::vector<float> long_frequencies;
  bool operator==(const RopeSpec&) const = default;

  // Writes frequencies.size() cosines, then as many sines.
  void Turns(int32_t position, bool is_long, float* turns) const;
};

// Keys and values that a layer remembers of a sequence.
struct StateSpec {
  int32_t heads = 0;
  int32_t head_size = 0;
  int32_t window = 0;  // a token sees this many positions, its own included; 0 for all
  // If not, a token sees its whole text, which has to be in one batch, and nothing is kept for a later one.
  bool causal = true;
  bool operator==(const StateSpec&) const = default;
};

struct AttentionSpec {
  int32_t heads = 0;  // a multiple of the state's
  float scale = 1;
};

// The gated delta rule. Each value head remembers a matrix S of key_size x value_size, at first zero. For each token,
// with its key k and query q scaled to length 1 (by the root of their squares' sum + 1e-6):
//
//   S *= exp(weight * softplus(decay + bias))
//   S += k (sigmoid(strength) * (v - k S))
//   the result is q S / sqrt(key_size)
struct ScanSpec {
  int32_t key_heads = 0;
  int32_t value_heads = 0;  // a multiple of key_heads
  int32_t key_size = 0;
  int32_t value_size = 0;
  bool tiled = false;  // value heads take the key heads in rounds (0 1 0 1), as in GGUF, and not in groups (0 0 1 1)

  int32_t KeyHeadOf(int32_t head) const { return tiled ? head % key_heads : head / (value_heads / key_heads); }
};

// The sum of share * down(activation(gate x) * up x) over the `used` experts with the highest scores, of which the
// first wins a tie. The shares are the softmax of the scores.
struct ExpertsSpec {
  int32_t used = 0;
  int32_t intermediate = 0;
  Activation activation;
  bool normalised = false;  // the softmax is over the chosen experts alone
};

struct ExpertWeights {
  std::vector<const Tensor*> gate;  // by expert
  std::vector<const Tensor*> up;
  std::vector<const Tensor*> down;
  const Tensor* scales = nullptr;  // if there are any, each multiplies its expert's share
};

// Of the fields after `features`, each operation reads its own.
struct Node {
  Operation operation = Operation::kEmbed;
  std::vector<ValueId> inputs;
  int32_t features = 0;  // of the result
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
  EmbedSpec embed;
  Norm norm;
  int32_t rope = -1;   // index into Graph::ropes
  int32_t state = -1;  // index into Graph::states
  AttentionSpec attention;
  ScanSpec scan;
  ExpertsSpec experts;
  ExpertWeights expert_weights;
  Activation activation;
  float factor = 1;
  int32_t first = 0;
};

// Tensors that are some rows of another.
using TensorParts = std::vector<std::shared_ptr<const Tensor>>;

// Points into the TensorSet that it was built from.
struct Graph {
  std::vector<Node> nodes;    // in an order that can run
  ValueId output = kNoValue;  // logits, or the values that a model of embeddings or scores pools
  std::vector<RopeSpec> ropes;
  std::vector<StateSpec> states;
  TensorParts parts;
  int32_t vocabulary = 0;  // the tokens that it can read
  int32_t trained_context = 0;
  int32_t max_context = 0;  // past this the graph would not be the model's own; 0 if there is no such point
  int32_t long_after = 0;   // see RopeSpec; 0 if the model has no long RoPE
};

// Throws kBadModel, naming the operation and the shapes, if the nodes do not fit together.
void Verify(const Graph& graph);

// Throws kBadModel, naming the tensor and both shapes, if it has another.
void RequireShape(const Tensor& tensor, int64_t rows, int64_t columns);

}  // namespace lodger
