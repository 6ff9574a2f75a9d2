#include "plan/fusion.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"

namespace lodger {
namespace {

// A step, and the nodes whose work it does.
struct Group {
  Step step;
  std::vector<ValueId> members;
};

Step BaseStep(const Node& node, ValueId id) {
  const std::vector<ValueId>& in = node.inputs;
  switch (node.operation) {
    case Operation::kEmbed:
      return {EmbedStep{node.weight, node.embed, id}};
    case Operation::kNorm:
      return {NormStep{.input = in[0], .norm = node.norm, .output = id}};
    case Operation::kLinear:
      return {LinearStep{.input = in[0], .projections = {{node.weight, node.bias, {}, kNoBuffer, id}}}};
    case Operation::kRope:
      return {RopeStoreStep{.rope = node.rope, .queries = in[0], .rotated_queries = id}};
    case Operation::kStateWrite:
      return {RopeStoreStep{.keys = in[0], .values = in[1], .state = node.state}};
    case Operation::kAttention:
      return {AttentionStep{in[0], node.state, node.attention, id}};
    case Operation::kConvolve:
      return {ConvolveStep{in[0], node.weight, node.bias, {}, id}};
    case Operation::kDeltaScan:
      return {ScanStep{in[0], in[1], in[2], node.weight, node.bias, node.scan, id}};
    case Operation::kExperts:
      return {ExpertsStep{in[0], in[1], node.experts, node.expert_weights, kNoBuffer, id}};
    default:
      return {ElementwiseStep{node.operation, in[0], in.size() > 1 ? in[1] : kNoBuffer, id, node.activation,
                              node.factor, node.first}};
  }
}

class Fuser {
 public:
  Fuser(const Graph& graph, const StepFilter& accepts)
      : graph_(graph),
        nodes_(graph.nodes),
        accepts_(accepts),
        readers_(nodes_.size()),
        settled_(nodes_.size()),
        placed_(nodes_.size()) {
    // The caller reads the output, after every node.
    readers_[graph.output].push_back(count());
    for (ValueId id = count() - 1; id >= 0; --id) {
      settled_[id] = readers_[id].empty();  // dead work gets no step
      if (settled_[id]) continue;
      for (const ValueId input : nodes_[id].inputs) readers_[input].insert(readers_[input].begin(), id);
    }
  }

  std::vector<Step> Run() {
    // The groups that reach back for their inputs go first, or those inputs would have been placed already.
    for (ValueId id = 0; id < count(); ++id) {
      if (IsFree(id, Operation::kLinear)) Place(LinearGroup(nodes_[id].inputs[0]));
      if (IsFree(id, Operation::kStateWrite)) Place(StoreGroup(id));
    }
    for (ValueId id = 0; id < count(); ++id) {
      if (IsFree(id, Operation::kRope)) Place(QueryGroup(id));
    }
    std::vector<Step> steps;
    for (ValueId id = 0; id < count(); ++id) {
      if (!settled_[id] && !Place(WithOutputSlot(id)) && !Place(BaseGroup(id))) {
        Fail(ErrorCode::kUnsupported, "This device cannot run the step ",
             Describe(BaseStep(nodes_[id], id), graph_.states), ".");
      }
      if (std::optional<Step>& step = placed_[id]) steps.push_back(std::move(*step));
    }
    return steps;
  }

 private:
  using Members = std::vector<ValueId>;

  ValueId count() const { return static_cast<ValueId>(nodes_.size()); }
  bool Is(ValueId id, Operation operation) const { return id < count() && nodes_[id].operation == operation; }
  bool IsFree(ValueId id, Operation operation) const { return Is(id, operation) && !settled_[id]; }

  // The node that alone reads `id`, if it is of this kind and still free.
  ValueId SoleReader(ValueId id, Operation operation) const {
    if (id == kNoValue || readers_[id].size() != 1) return kNoValue;
    const ValueId reader = readers_[id][0];
    return IsFree(reader, operation) ? reader : kNoValue;
  }

  // A step runs where the last of its nodes that reads from outside stood, so nothing else may need its results before.
  bool Place(Group group) {
    const Members& members = group.members;
    const auto outside = [&](ValueId id) { return std::find(members.begin(), members.end(), id) == members.end(); };
    ValueId last = std::ranges::min(members);
    for (const ValueId member : members) {
      if (std::ranges::any_of(nodes_[member].inputs, outside)) last = std::max(last, member);
    }
    for (const ValueId member : members) {
      const auto too_early = [&](ValueId reader) { return reader < last && outside(reader); };
      if (settled_[member] || std::ranges::any_of(readers_[member], too_early)) return false;
    }
    if (!accepts_(group.step)) return false;
    for (const ValueId member : members) settled_[member] = true;
    placed_[last] = std::move(group.step);
    return true;
  }

  Group BaseGroup(ValueId id) const { return {BaseStep(nodes_[id], id), {id}}; }

  // These two move `output` on to its sole reader, if that is of the right kind, and give what fills the slot.
  Activation TakeActivation(ValueId& output, Members& members) const {
    const ValueId reader = SoleReader(output, Operation::kActivate);
    if (reader == kNoValue) return {};
    members.push_back(output = reader);
    return nodes_[reader].activation;
  }

  // The other operand has to be made before the node `before`.
  ValueId TakeOperand(Operation operation, ValueId& output, Members& members, ValueId before) const {
    const ValueId reader = SoleReader(output, operation);
    if (reader == kNoValue) return kNoValue;
    const std::vector<ValueId>& operands = nodes_[reader].inputs;
    const ValueId other = operands[0] == output ? operands[1] : operands[0];
    if (other >= before) return kNoValue;
    members.push_back(output = reader);
    return other;
  }

  // Moves `input` back past a norm of each head that nothing else reads.
  Norm TakeHeadNorm(ValueId& input, int32_t rope, Members& members) const {
    const Node& node = nodes_[input];
    if (!IsFree(input, Operation::kNorm) || readers_[input].size() != 1 ||
        node.norm.size != graph_.ropes[rope].head_size)
      return {};
    members.push_back(std::exchange(input, node.inputs[0]));
    return node.norm;
  }

  Group WithOutputSlot(ValueId id) const {
    Group group = BaseGroup(id);
    if (auto* norm = std::get_if<NormStep>(&group.step.work)) {
      norm->gate = TakeOperand(Operation::kMultiply, norm->output, group.members, count());
      norm->residual = TakeOperand(Operation::kAdd, norm->output, group.members, count());
    } else if (auto* convolve = std::get_if<ConvolveStep>(&group.step.work)) {
      convolve->activation = TakeActivation(convolve->output, group.members);
    } else if (auto* experts = std::get_if<ExpertsStep>(&group.step.work)) {
      experts->residual = TakeOperand(Operation::kAdd, experts->output, group.members, count());
    }
    return group;
  }

  // Every linear node that reads `input`, with the norm before them and their output slots.
  Group LinearGroup(ValueId input) const {
    LinearStep step{.input = input};
    Members members;
    for (const ValueId id : readers_[input]) {
      if (!Is(id, Operation::kLinear)) continue;
      step.projections.push_back({nodes_[id].weight, nodes_[id].bias, {}, kNoBuffer, id});
      members.push_back(id);
    }
    if (Is(input, Operation::kNorm) && members.size() == readers_[input].size()) {
      step.input = nodes_[input].inputs[0];
      step.norm = nodes_[input].norm;
      members.push_back(input);
    }
    for (Projection& projection : step.projections) projection.activation = TakeActivation(projection.output, members);
    if (!FillGate(step, members)) {
      for (Projection& projection : step.projections) {
        projection.residual = TakeOperand(Operation::kAdd, projection.output, members, members.front());
      }
    }
    return {{std::move(step)}, std::move(members)};
  }

  bool FillGate(LinearStep& step, Members& members) const {
    if (step.projections.size() != 2) return false;
    Projection& gate = step.projections[0];
    Projection& up = step.projections[1];
    const ValueId product = SoleReader(gate.output, Operation::kMultiply);
    if (product == kNoValue || product != SoleReader(up.output, Operation::kMultiply)) return false;
    if (up.activation.kind != Activation::kNone) return false;
    step.gated = true;
    gate.output = product;
    up.output = kNoBuffer;
    members.push_back(product);
    return true;
  }

  void FillQueries(ValueId rope, RopeStoreStep& step, Members& members) const {
    members.push_back(rope);
    step.queries = nodes_[rope].inputs[0];
    step.query_norm = TakeHeadNorm(step.queries, step.rope, members);
    step.rotated_queries = rope;
  }

  Group QueryGroup(ValueId rope) const {
    RopeStoreStep step{.rope = nodes_[rope].rope};
    Members members;
    FillQueries(rope, step, members);
    return {{step}, std::move(members)};
  }

  // A state write, with the norms and RoPE of its keys and values, and of the first queries that will attend to them.
  Group StoreGroup(ValueId write) const {
    const Node& node = nodes_[write];
    RopeStoreStep step{.keys = node.inputs[0], .values = node.inputs[1], .state = node.state};
    Members members = {write};
    if (Is(step.keys, Operation::kRope) && readers_[step.keys].size() == 1) {
      members.push_back(step.keys);
      step.rope = nodes_[step.keys].rope;
      step.keys = nodes_[step.keys].inputs[0];
      step.key_norm = TakeHeadNorm(step.keys, step.rope, members);
      step.value_norm = TakeHeadNorm(step.values, step.rope, members);
      const ValueId queries = nodes_[readers_[write].front()].inputs[0];
      if (Is(queries, Operation::kRope) && nodes_[queries].rope == step.rope) FillQueries(queries, step, members);
    }
    return {{step}, std::move(members)};
  }

  const Graph& graph_;
  const std::vector<Node>& nodes_;
  const StepFilter& accepts_;
  std::vector<std::vector<ValueId>> readers_;  // live ones, in order
  std::vector<bool> settled_;
  std::vector<std::optional<Step>> placed_;
};

}  // namespace

std::vector<Step> FuseSteps(const Graph& graph, const StepFilter& accepts) { return Fuser(graph, accepts).Run(); }

}  // namespace lodger
