#include "graph/graph.h"

#include "base/error.h"
#include "base/exact_math.h"

namespace lodger {
namespace {

size_t InputCountOf(Operation operation) {
  switch (operation) {
    case Operation::kEmbed:
      return 0;
    case Operation::kStateWrite:
    case Operation::kMultiply:
    case Operation::kAdd:
      return 2;
    default:
      return 1;
  }
}

void RequireShape(const Tensor& tensor, int64_t rows, int64_t columns) {
  if (tensor.rows != rows || tensor.columns != columns) {
    Fail(ErrorCode::kBadModel, "Tensor ", tensor.name, " is ", tensor.rows, " x ", tensor.columns,
         ", but the model's configuration needs ", rows, " x ", columns, ".");
  }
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
  if (features % rope.head_size != 0 || 2 * rope.frequencies.size() > static_cast<size_t>(rope.head_size)) {
    Fail(ErrorCode::kBadModel, "RoPE cannot turn ", rope.frequencies.size(), " pairs in heads of ", rope.head_size,
         " out of ", features, " features.");
  }
}

void VerifyNode(const Graph& graph, const Node& node) {
  const auto width = [&](size_t input) { return graph.nodes[node.inputs[input]].features; };
  switch (node.operation) {
    case Operation::kEmbed:
      return RequireShape(*node.weight, graph.vocabulary(), node.features);
    case Operation::kRmsNorm:
      return RequireShape(*node.weight, 1, width(0));
    case Operation::kLinear:
      if (node.bias != nullptr) RequireShape(*node.bias, 1, node.features);
      return RequireShape(*node.weight, node.features, width(0));
    case Operation::kRope:
      return VerifyRope(graph.ropes.at(node.rope), width(0));
    case Operation::kStateWrite: {
      const StateSpec& state = graph.states.at(node.state);
      RequireWidth("A stored key", width(0), int64_t{state.heads} * state.head_size);
      return RequireWidth("A stored value", width(1), width(0));
    }
    case Operation::kAttention:
      return VerifyAttention(node.attention, graph.states.at(node.state), width(0));
    case Operation::kSilu:
      return;
    case Operation::kMultiply:
    case Operation::kAdd:
      return RequireWidth("An element-wise operation's second input", width(1), width(0));
  }
}

}  // namespace

void RopeSpec::Turns(int32_t position, float* turns) const {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    // The angle is rounded to a float first, as it was in training.
    const exact::SineCosine turn = exact::SinCos(static_cast<float>(position) * frequencies[i]);
    turns[i] = static_cast<float>(turn.cosine) * magnitude;
    turns[frequencies.size() + i] = static_cast<float>(turn.sine) * magnitude;
  }
}

void Verify(const Graph& graph) {
  const auto count = static_cast<ValueId>(graph.nodes.size());
  if (graph.logits < 0 || graph.logits >= count) Fail(ErrorCode::kInternal, "The graph has no logits.");
  for (ValueId id = 0; id < count; ++id) {
    const Node& node = graph.nodes[id];
    bool wired = node.inputs.size() == InputCountOf(node.operation);
    for (const ValueId input : node.inputs) wired = wired && input >= 0 && input < id;
    if (!wired) Fail(ErrorCode::kInternal, "Node ", id, " of the graph lacks an input.");
    VerifyNode(graph, node);
  }
}

}  // namespace lodger
