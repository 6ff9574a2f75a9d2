// A model as a list of coarse operations on [tokens, features] values. It knows no device, batch or cache address.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "quant/tensor.h"

namespace lodger {

// The index of the node that makes the value.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

enum class Operation : uint8_t {
  kEmbed,       // () -> the row of `weight` for each token
  kRmsNorm,     // (x) -> x / sqrt(mean(x^2) + epsilon) * weight
  kLinear,      // (x) -> weight x + bias
  kRope,        // (x) -> each head of x, rotated by its token's position
  kStateWrite,  // (keys, values) -> nothing; stores them in `state`
  kAttention,   // (queries) -> attention over `state`
  kSilu,        // (x)
  kMultiply,    // (a, b)
  kAdd,         // (a, b)
};

// Feature i of a head turns with feature i + frequencies.size(), by position * frequencies[i].
struct RopeSpec {
  int32_t head_size = 0;
  std::vector<float> frequencies;
  float magnitude = 1;  // multiplies the sines and cosines
  bool operator==(const RopeSpec&) const = default;

  // Writes frequencies.size() cosines, then as many sines.
  void Turns(int32_t position, float* turns) const;
};

// What a layer remembers of a sequence: keys and values in pages. Such state forks by sharing pages, and rolls back by
// forgetting positions.
struct StateSpec {
  int32_t heads = 0;
  int32_t head_size = 0;
};

struct AttentionSpec {
  int32_t heads = 0;   // a multiple of the state's
  int32_t window = 0;  // a token sees this many positions, its own included; 0 for all
  float scale = 1;
};

struct Node {
  Operation operation = Operation::kEmbed;
  std::vector<ValueId> inputs;
  int32_t features = 0;  // of the result
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
  float epsilon = 0;
  int32_t rope = -1;   // index into Graph::ropes
  int32_t state = -1;  // index into Graph::states
  AttentionSpec attention;
};

// Points into the TensorSet that it was built from.
struct Graph {
  std::vector<Node> nodes;  // in an order that can run
  ValueId logits = kNoValue;
  std::vector<RopeSpec> ropes;
  std::vector<StateSpec> states;
  int32_t trained_context = 0;
  int32_t max_context = 0;  // past this the graph would not be the model's own; 0 if there is no such point

  int32_t vocabulary() const { return nodes[logits].features; }
};

// Throws kBadModel, naming the operation and the shapes, if the nodes do not fit together.
void Verify(const Graph& graph);

}  // namespace lodger
