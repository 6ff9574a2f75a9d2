#include "plan/fusion.h"

#include <algorithm>
#include <optional>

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
      return {EmbedStep{node.weight, id}};
    case Operation::kRmsNorm:
      return {NormStep{in[0], {node.weight, node.epsilon}, id}};
    case Operation::kLinear:
      return {LinearStep{.input = in[0], .projections = {{node.weight, node.bias, kNoBuffer, id}}}};
    case Operation::kRope:
      return {RopeStoreStep{.rope = node.rope, .queries = in[0], .rotated_queries = id}};
    case Operation::kStateWrite:
      return {RopeStoreStep{.keys = in[0], .values = in[1], .state = node.state}};
    case Operation::kAttention:
      return {AttentionStep{in[0], node.state, node.attention, id}};
    default:
      return {ElementwiseStep{node.operation, in[0], in.size() > 1 ? in[1] : kNoBuffer, id}};
  }
}

class Fuser {
 public:
  Fuser(const Graph& graph, const StepFilter& accepts)
      : nodes_(graph.nodes),
        accepts_(accepts),
        readers_(nodes_.size()),
        attention_of_(graph.states.size(), kNoValue),
        settled_(nodes_.size()),
        placed_(nodes_.size()) {
    // The caller reads the logits, after every node.
    readers_[graph.logits].push_back(count());
    for (ValueId id = count() - 1; id >= 0; --id) {
      const Node& node = nodes_[id];
      const bool attended = node.operation == Operation::kStateWrite && attention_of_[node.state] != kNoValue;
      settled_[id] = readers_[id].empty() && !attended;  // dead work gets no step
      if (settled_[id]) continue;
      if (node.operation == Operation::kAttention) attention_of_[node.state] = id;
      for (const ValueId input : node.inputs) readers_[input].insert(readers_[input].begin(), id);
    }
  }

  std::vector<Step> Run() {
    for (ValueId id = 0; id < count(); ++id) {
      if (!settled_[id] && Is(id, Operation::kLinear)) Place(LinearGroup(nodes_[id].inputs[0]));
      if (!settled_[id] && Is(id, Operation::kStateWrite)) Place(StoreGroup(id));
    }
    std::vector<Step> steps;
    for (ValueId id = 0; id < count(); ++id) {
      if (!settled_[id] && !Place(BaseGroup(id))) {
        Fail(ErrorCode::kUnsupported, "This device cannot run the step ", Describe(BaseStep(nodes_[id], id)), ".");
      }
      if (std::optional<Step>& step = placed_[id]) steps.push_back(std::move(*step));
    }
    return steps;
  }

 private:
  ValueId count() const { return static_cast<ValueId>(nodes_.size()); }
  bool Is(ValueId id, Operation operation) const { return id < count() && nodes_[id].operation == operation; }

  // The node that alone reads `id`, if it is of this kind and still free.
  ValueId SoleReader(ValueId id, Operation operation) const {
    if (id == kNoValue || readers_[id].size() != 1) return kNoValue;
    const ValueId reader = readers_[id][0];
    return Is(reader, operation) && !settled_[reader] ? reader : kNoValue;
  }

  // A step runs where its last node stood, so nothing else may need its results before that.
  bool Place(Group group) {
    const std::vector<ValueId>& members = group.members;
    const ValueId last = *std::max_element(members.begin(), members.end());
    for (const ValueId member : members) {
      if (settled_[member]) return false;
      for (const ValueId reader : readers_[member]) {
        if (reader < last && std::find(members.begin(), members.end(), reader) == members.end()) return false;
      }
    }
    if (!accepts_(group.step)) return false;
    for (const ValueId member : members) settled_[member] = true;
    placed_[last] = std::move(group.step);
    return true;
  }

  Group BaseGroup(ValueId id) const { return {BaseStep(nodes_[id], id), {id}}; }

  // Every linear node that reads `input`, with the norm before them and the gate or the residuals after.
  Group LinearGroup(ValueId input) const {
    LinearStep step{.input = input};
    std::vector<ValueId> members;
    for (const ValueId id : readers_[input]) {
      if (!Is(id, Operation::kLinear)) continue;
      step.projections.push_back({nodes_[id].weight, nodes_[id].bias, kNoBuffer, id});
      members.push_back(id);
    }
    if (Is(input, Operation::kRmsNorm) && members.size() == readers_[input].size()) {
      step.input = nodes_[input].inputs[0];
      step.norm = {nodes_[input].weight, nodes_[input].epsilon};
      members.push_back(input);
    }
    if (!FillGate(step, members)) FillResiduals(step, members);
    return {{std::move(step)}, std::move(members)};
  }

  bool FillGate(LinearStep& step, std::vector<ValueId>& members) const {
    if (step.projections.size() != 2) return false;
    Projection& gate = step.projections[0];
    Projection& up = step.projections[1];
    const ValueId activation = SoleReader(gate.output, Operation::kSilu);
    const ValueId product = SoleReader(activation, Operation::kMultiply);
    if (product == kNoValue || product != SoleReader(up.output, Operation::kMultiply)) return false;
    step.gated = true;
    gate.output = product;
    up.output = kNoBuffer;
    members.insert(members.end(), {activation, product});
    return true;
  }

  void FillResiduals(LinearStep& step, std::vector<ValueId>& members) const {
    for (Projection& projection : step.projections) {
      const ValueId sum = SoleReader(projection.output, Operation::kAdd);
      if (sum == kNoValue) continue;
      const std::vector<ValueId>& terms = nodes_[sum].inputs;
      const ValueId other = terms[0] == projection.output ? terms[1] : terms[0];
      // What is added has to exist before the step starts.
      if (other >= members.front()) continue;
      projection.residual = other;
      projection.output = sum;
      members.push_back(sum);
    }
  }

  // A state write, with the RoPE of its keys and of the queries that will attend to them.
  Group StoreGroup(ValueId write) const {
    const Node& node = nodes_[write];
    RopeStoreStep step{.keys = node.inputs[0], .values = node.inputs[1], .state = node.state};
    std::vector<ValueId> members = {write};
    if (Is(step.keys, Operation::kRope) && readers_[step.keys].size() == 1) {
      members.push_back(step.keys);
      step.rope = nodes_[step.keys].rope;
      step.keys = nodes_[step.keys].inputs[0];
      const ValueId queries = nodes_[attention_of_[node.state]].inputs[0];
      if (Is(queries, Operation::kRope) && nodes_[queries].rope == step.rope) {
        members.push_back(queries);
        step.queries = nodes_[queries].inputs[0];
        step.rotated_queries = queries;
      }
    }
    return {{step}, std::move(members)};
  }

  const std::vector<Node>& nodes_;
  const StepFilter& accepts_;
  std::vector<std::vector<ValueId>> readers_;  // live ones, in order
  std::vector<ValueId> attention_of_;          // by state: the first node that attends to it
  std::vector<bool> settled_;
  std::vector<std::optional<Step>> placed_;
};

}  // namespace

std::vector<Step> FuseSteps(const Graph& graph, const StepFilter& accepts) { return Fuser(graph, accepts).Run(); }

}  // namespace lodger
