// Checks that the nodes of a graph fit together.

#include "base/error.h"
#include "graph/graph.h"

namespace lodger {
namespace {

size_t InputCountOf(Operation operation) {
  switch (operation) {
    case Operation::kEmbed:
      return 0;
    case Operation::kStateWrite:
    case Operation::kAttention:
    case Operation::kExperts:
    case Operation::kMultiply:
    case Operation::kAdd:
      return 2;
    case Operation::kDeltaScan:
      return 3;
    default:
      return 1;
  }
}

// Takes null, and a column, which is what a part of a bias is.
void RequireVector(const Tensor* tensor, int64_t size) {
  if (tensor != nullptr && (tensor->rows != size || tensor->columns != 1)) RequireShape(*tensor, 1, size);
}

void RequireWidth(std::string_view what, int64_t features, int64_t expected) {
  if (features != expected) Fail(ErrorCode::kBadModel, what, " has ", features, " features, not ", expected, ".");
}

void VerifyAttention(const AttentionSpec& spec, const StateSpec& state, int32_t features) {
  if (spec.heads % state.heads != 0) {
    Fail(ErrorCode::kBadModel, "Attention has ", spec.heads, " query heads, which its ", state.heads,
         " key heads do not divide.");
  }
  RequireWidth("Attention's query", features, int64_t{spec.heads} * state.head_size);
}

void VerifyRope(const RopeSpec& rope, int32_t features) {
  const size_t pairs = rope.frequencies.size();
  if (features % rope.head_size != 0 || 2 * pairs > static_cast<size_t>(rope.head_size) ||
      (!rope.long_frequencies.empty() && rope.long_frequencies.size() != pairs)) {
    Fail(ErrorCode::kBadModel, "RoPE cannot turn ", pairs, " pairs in heads of ", rope.head_size, " out of ", features,
         " features.");
  }
}

void VerifyNorm(const Norm& norm, int32_t features) {
  if (norm.size < 1 || features % norm.size != 0) {
    Fail(ErrorCode::kBadModel, "A norm cannot divide ", features, " features into groups of ", norm.size, ".");
  }
  RequireVector(norm.weight, norm.size);
  RequireVector(norm.bias, norm.size);
}

void VerifyScan(const Node& node, int32_t mixed, int32_t decays, int32_t strengths) {
  const ScanSpec& spec = node.scan;
  if (spec.value_heads % spec.key_heads != 0) {
    Fail(ErrorCode::kBadModel, "Linear attention has ", spec.value_heads, " value heads, which its ", spec.key_heads,
         " key heads do not divide.");
  }
  RequireWidth("Linear attention's input", mixed, int64_t{2} * spec.key_heads * spec.key_size + node.features);
  RequireWidth("Linear attention's decay", decays, spec.value_heads);
  RequireWidth("Linear attention's strength", strengths, spec.value_heads);
  RequireVector(node.weight, spec.value_heads);
  RequireVector(node.bias, spec.value_heads);
}

void VerifyExperts(const ExpertsSpec& spec, const ExpertWeights& weights, int32_t count) {
  if (spec.used < 1 || spec.used > count) {
    Fail(ErrorCode::kBadModel, "A token cannot use ", spec.used, " experts out of ", count, ".");
  }
  RequireVector(weights.scales, count);
  for (const auto* matrices : {&weights.gate, &weights.up, &weights.down}) {
    for (const Tensor* matrix : *matrices) {
      if (matrix->type == matrices->front()->type) continue;
      Fail(ErrorCode::kUnsupported, "Tensor ", matrix->name, " is ", FormatOf(matrix->type).name, " and ",
           matrices->front()->name, " is not. Lodger needs a layer's experts in one type.");
    }
  }
}

void VerifyNode(const Graph& graph, const Node& node) {
  const auto width = [&](size_t input) { return graph.nodes[node.inputs[input]].features; };
  switch (node.operation) {
    case Operation::kNorm:
      return VerifyNorm(node.norm, width(0));
    case Operation::kLinear:
      RequireVector(node.bias, node.features);
      return RequireShape(*node.weight, node.features, width(0));
    case Operation::kRope:
      return VerifyRope(graph.ropes.at(node.rope), width(0));
    case Operation::kStateWrite: {
      const StateSpec& state = graph.states.at(node.state);
      if (!state.causal && state.window > 0) Fail(ErrorCode::kUnsupported, "An encoder cannot have a sliding window.");
      RequireWidth("A stored key", width(0), int64_t{state.heads} * state.head_size);
      return RequireWidth("A stored value", width(1), width(0));
    }
    case Operation::kAttention:
      return VerifyAttention(node.attention, graph.states.at(node.state), width(0));
    case Operation::kConvolve:
      if (node.weight->columns > kMaxTaps) {
        Fail(ErrorCode::kUnsupported, "The convolution ", node.weight->name, " is ", node.weight->columns,
             " tokens long. Lodger runs up to ", kMaxTaps, ".");
      }
      return RequireVector(node.bias, node.features);
    case Operation::kDeltaScan:
      return VerifyScan(node, width(0), width(1), width(2));
    case Operation::kExperts:
      return VerifyExperts(node.experts, node.expert_weights, width(1));
    case Operation::kSlice:
      if (node.first >= 0 && int64_t{node.first} + node.features <= width(0)) return;
      Fail(ErrorCode::kBadModel, "There are no ", node.features, " features from ", node.first, " on, out of ",
           width(0), ".");
    case Operation::kEmbed:
    case Operation::kActivate:
    case Operation::kScale:
      return;
    case Operation::kMultiply:
    case Operation::kAdd:
      return RequireWidth("An element-wise operation's second input", width(1), width(0));
  }
}

}  // namespace

void RequireShape(const Tensor& tensor, int64_t rows, int64_t columns) {
  if (tensor.rows != rows || tensor.columns != columns) {
    Fail(ErrorCode::kBadModel, "Tensor ", tensor.name, " is ", tensor.rows, " x ", tensor.columns,
         ", but the model's configuration needs ", rows, " x ", columns, ".");
  }
}

void Verify(const Graph& graph) {
  const auto count = static_cast<ValueId>(graph.nodes.size());
  if (graph.output < 0 || graph.output >= count) Fail(ErrorCode::kInternal, "The graph has no output.");
  for (ValueId id = 0; id < count; ++id) {
    const Node& node = graph.nodes[id];
    bool wired = node.inputs.size() == InputCountOf(node.operation);
    for (const ValueId input : node.inputs) wired = wired && input >= 0 && input < id;
    if (!wired) Fail(ErrorCode::kInternal, "Node ", id, " of the graph lacks an input.");
    VerifyNode(graph, node);
  }
}

}  // namespace lodger
