#include "graph/builder.h"

#include <algorithm>

#include "base/error.h"

namespace lodger {

int32_t Value::features() const { return builder_->graph_.nodes[id_].features; }

Value Value::Silu() const { return builder_->Add({Operation::kSilu, {id_}, features()}); }

Value Value::Rope(const RopeSpec& rope) const {
  std::vector<RopeSpec>& ropes = builder_->graph_.ropes;
  const auto index = static_cast<size_t>(std::find(ropes.begin(), ropes.end(), rope) - ropes.begin());
  if (index == ropes.size()) ropes.push_back(rope);
  return builder_->Add(
      {.operation = Operation::kRope, .inputs = {id_}, .features = features(), .rope = static_cast<int32_t>(index)});
}

Value Value::operator*(Value other) const {
  return builder_->Add({Operation::kMultiply, {id_, other.id_}, features()});
}

Value Value::operator+(Value other) const { return builder_->Add({Operation::kAdd, {id_, other.id_}, features()}); }

bool Scope::Has(std::string_view name) const { return builder_->tensors_.contains(Concat(prefix_, name, ".weight")); }

const Tensor* Scope::Weight(std::string_view name) const {
  const std::string full_name = Concat(prefix_, name, ".weight");
  const Tensor* weight = builder_->Use(full_name);
  if (weight == nullptr) {
    Fail(ErrorCode::kBadModel, "The model lacks the tensor ", full_name, ", which its configuration calls for.");
  }
  return weight;
}

Value Scope::Embed(std::string_view name, int32_t features) const {
  return builder_->Add({Operation::kEmbed, {}, features, Weight(name)});
}

Value Scope::RmsNorm(Value x, std::string_view name, float epsilon) const {
  return builder_->Add({Operation::kRmsNorm, {x.id()}, x.features(), Weight(name), nullptr, epsilon});
}

Value Scope::Linear(Value x, std::string_view name, int32_t features) const {
  const Tensor* bias = builder_->Use(Concat(prefix_, name, ".bias"));
  return builder_->Add({Operation::kLinear, {x.id()}, features, Weight(name), bias});
}

Value Scope::Attend(Value queries, Value keys, Value values, const StateSpec& state, const AttentionSpec& spec) const {
  const auto index = static_cast<int32_t>(builder_->graph_.states.size());
  builder_->graph_.states.push_back(state);
  builder_->Add({.operation = Operation::kStateWrite, .inputs = {keys.id(), values.id()}, .state = index});
  return builder_->Add({.operation = Operation::kAttention,
                        .inputs = {queries.id()},
                        .features = queries.features(),
                        .state = index,
                        .attention = spec});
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

Graph Builder::Finish(Value logits) {
  for (const auto& [name, tensor] : tensors_) {
    if (!used_.contains(&tensor)) {
      Fail(ErrorCode::kUnsupported, "The model has a tensor ", Quoted(name),
           " that its architecture, as Lodger knows it, does not use. Running without it would give wrong answers.");
    }
  }
  graph_.logits = logits.id();
  Verify(graph_);
  return std::move(graph_);
}

}  // namespace lodger
