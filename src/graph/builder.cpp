#include "graph/builder.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/error.h"

namespace lodger {
namespace {

// Adds `item` unless the list has it.
template <class T>
int32_t IndexIn(std::vector<T>& list, const T& item) {
  const auto index = static_cast<size_t>(std::find(list.begin(), list.end(), item) - list.begin());
  if (index == list.size()) list.push_back(item);
  return static_cast<int32_t>(index);
}

Node NormNode(Value x, const Norm& norm) {
  return {.operation = Operation::kNorm, .inputs = {x.id()}, .features = x.features(), .norm = norm};
}

}  // namespace

int32_t Value::features() const { return builder_->graph_.nodes[id_].features; }

Value Value::Activate(Activation activation) const {
  if (activation.kind == Activation::kNone) return *this;
  return builder_->Add(
      {.operation = Operation::kActivate, .inputs = {id_}, .features = features(), .activation = activation});
}

Value Value::Slice(int32_t first, int32_t count) const {
  return builder_->Add({.operation = Operation::kSlice, .inputs = {id_}, .features = count, .first = first});
}

Value Value::Normalise(float epsilon, int32_t size) const { return builder_->Add(NormNode(*this, {size, epsilon})); }

Value Value::Rope(const RopeSpec& rope) const {
  const int32_t index = IndexIn(builder_->graph_.ropes, rope);
  return builder_->Add({.operation = Operation::kRope, .inputs = {id_}, .features = features(), .rope = index});
}

Value Value::Remember(Value values, const StateSpec& state) const {
  std::vector<StateSpec>& states = builder_->graph_.states;
  if (state.causal) states.push_back(state);
  // An encoder's layer is done with its keys before the next begins, so they all use the same room.
  const int32_t index = state.causal ? static_cast<int32_t>(states.size() - 1) : IndexIn(states, state);
  return builder_->Add({.operation = Operation::kStateWrite, .inputs = {id_, values.id_}, .state = index});
}

Value Value::Attend(Value memory, const AttentionSpec& spec) const {
  return builder_->Add({.operation = Operation::kAttention,
                        .inputs = {id_, memory.id_},
                        .features = features(),
                        .state = builder_->graph_.nodes[memory.id_].state,
                        .attention = spec});
}

Value Value::operator*(float factor) const {
  if (factor == 1) return *this;
  return builder_->Add({.operation = Operation::kScale, .inputs = {id_}, .features = features(), .factor = factor});
}

Value Value::operator*(Value other) const {
  return builder_->Add({Operation::kMultiply, {id_, other.id_}, features()});
}

Value Value::operator+(Value other) const { return builder_->Add({Operation::kAdd, {id_, other.id_}, features()}); }

bool Scope::Has(std::string_view name) const { return builder_->tensors_.contains(Concat(prefix_, name, ".weight")); }

void Scope::Ignore(std::string_view name) const {
  if (Has(name)) Weight(name);
  Bias(name);
}

const Tensor* Scope::Named(std::string_view name) const {
  const Tensor* tensor = builder_->Use(Concat(prefix_, name));
  if (tensor == nullptr) {
    Fail(ErrorCode::kBadModel, "The model lacks the tensor ", prefix_, name, ", which its configuration calls for.");
  }
  return tensor;
}

const Tensor* Scope::Weight(std::string_view name) const {
  return name.ends_with(".bias") || name.ends_with(".scale") ? Named(name) : Named(Concat(name, ".weight"));
}

const Tensor* Scope::Bias(std::string_view name) const { return builder_->Use(Concat(prefix_, name, ".bias")); }

float Scope::Scalar(std::string_view name) const {
  const Tensor& tensor = *Weight(name);
  RequireShape(tensor, 1, 1);
  return ReadFloats(tensor).front();
}

Value Scope::Embed(std::string_view name, int32_t rows, int32_t features, EmbedSpec spec) const {
  const Tensor* table = Weight(name);
  RequireShape(*table, rows, features);
  int32_t& vocabulary = builder_->graph_.vocabulary;
  if (spec.index == EmbedSpec::kToken) vocabulary = vocabulary == 0 ? rows : std::min(vocabulary, rows);
  return builder_->Add({.operation = Operation::kEmbed, .features = features, .weight = table, .embed = spec});
}

Value Scope::RmsNorm(Value x, std::string_view name, float epsilon, int32_t size) const {
  return builder_->Add(NormNode(x, {size > 0 ? size : x.features(), epsilon, false, Weight(name)}));
}

Value Scope::LayerNorm(Value x, std::string_view name, float epsilon) const {
  return builder_->Add(NormNode(x, {x.features(), epsilon, true, Weight(name), Bias(name)}));
}

Value Scope::Linear(Value x, std::string_view name, int32_t features) const {
  return builder_->Add({Operation::kLinear, {x.id()}, features, Weight(name), Bias(name)});
}

std::vector<Value> Scope::Linears(Value x, std::string_view name, const std::vector<int32_t>& runs,
                                  int32_t rounds) const {
  const int64_t period = std::accumulate(runs.begin(), runs.end(), int64_t{0});
  const Tensor& weight = *Weight(name);
  RequireShape(weight, period * rounds, x.features());
  std::optional<Tensor> bias;
  if (const Tensor* row = Bias(name)) {
    RequireShape(*row, 1, weight.rows);
    if (!FormatOf(row->stored_type).is_float()) {
      Fail(ErrorCode::kUnsupported, "The bias ", row->name, " is quantised. Lodger needs it as floats.");
    }
    // As a column, it can be divided like the matrix.
    bias = *row;
    std::swap(bias->rows, bias->columns);
  }
  std::vector<Value> results;
  int64_t first = 0;
  for (const int32_t run : runs) {
    const Tensor* part = builder_->Keep(PartOf(weight, first, run, rounds, period));
    const Tensor* bias_part = bias ? builder_->Keep(PartOf(*bias, first, run, rounds, period)) : nullptr;
    results.push_back(builder_->Add({Operation::kLinear, {x.id()}, run * rounds, part, bias_part}));
    first += run;
  }
  return results;
}

Value Scope::Convolve(Value x, std::string_view name, int32_t taps) const {
  const Tensor* weight = Weight(name);
  RequireShape(*weight, x.features(), taps);
  return builder_->Add({Operation::kConvolve, {x.id()}, x.features(), weight, Bias(name)});
}

Value Scope::DeltaScan(Value mixed, Value decays, Value strengths, std::string_view weight, std::string_view bias,
                       const ScanSpec& spec) const {
  return builder_->Add({.operation = Operation::kDeltaScan,
                        .inputs = {mixed.id(), decays.id(), strengths.id()},
                        .features = spec.value_heads * spec.value_size,
                        .weight = Named(weight),
                        .bias = Weight(bias),
                        .scan = spec});
}

std::vector<const Tensor*> Scope::ExpertMatrices(std::string_view role, int32_t count, int32_t rows,
                                                 int32_t columns) const {
  std::vector<const Tensor*> matrices;
  if (Has(Concat("ffn_", role, ".0"))) {
    for (int32_t expert = 0; expert < count; ++expert) {
      RequireShape(*matrices.emplace_back(Weight(Concat("ffn_", role, ".", expert))), rows, columns);
    }
    return matrices;
  }
  const bool joined = role != "down" && Has("ffn_gate_up_exps");
  const Tensor& stack = *Weight(Concat("ffn_", joined ? "gate_up" : role, "_exps"));
  const int64_t period = joined ? int64_t{2} * rows : rows;
  RequireShape(stack, count * period, columns);
  for (int32_t expert = 0; expert < count; ++expert) {
    matrices.push_back(builder_->Keep(PartOf(stack, expert * period + (joined && role == "up" ? rows : 0), rows)));
  }
  return matrices;
}

Value Scope::Experts(Value x, Value scores, const ExpertsSpec& spec) const {
  const int32_t count = scores.features();
  return builder_->Add({.operation = Operation::kExperts,
                        .inputs = {x.id(), scores.id()},
                        .features = x.features(),
                        .experts = spec,
                        .expert_weights = {ExpertMatrices("gate", count, spec.intermediate, x.features()),
                                           ExpertMatrices("up", count, spec.intermediate, x.features()),
                                           ExpertMatrices("down", count, x.features(), spec.intermediate),
                                           builder_->Use(Concat(prefix_, "ffn_down_exps.scale"))}});
}

Scope Builder::Layer(int32_t index) { return {*this, Concat("blk.", index, ".")}; }

Value Builder::Add(Node node) {
  graph_.nodes.push_back(std::move(node));
  return {*this, static_cast<ValueId>(graph_.nodes.size() - 1)};
}

const Tensor* Builder::Use(const std::string& name) {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : *used_.insert(&found->second).first;
}

const Tensor* Builder::Keep(Tensor part) {
  return graph_.parts.emplace_back(std::make_shared<const Tensor>(std::move(part))).get();
}

Graph Builder::Finish(Value output) {
  for (const auto& [name, tensor] : tensors_) {
    if (!used_.contains(&tensor)) {
      Fail(ErrorCode::kUnsupported, "The model has a tensor ", Quoted(name),
           " that its architecture, as Lodger knows it, does not use. Running without it would give wrong answers.");
    }
  }
  graph_.output = output.id();
  Verify(graph_);
  return std::move(graph_);
}

}  // namespace lodger
