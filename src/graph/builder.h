// What a family writes its graph with.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace lodger {

class Builder;

class Value {
 public:
  Value(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  ValueId id() const { return id_; }
  int32_t features() const;

  Value Activate(Activation activation) const;
  Value Slice(int32_t first, int32_t count) const;
  // An RMS norm with no weight, over each `size` features.
  Value Normalise(float epsilon, int32_t size) const;
  Value Rope(const RopeSpec& rope) const;
  // Called on keys. Stores them with their values, and gives what this layer, and any later one, can attend to.
  Value Remember(Value values, const StateSpec& state) const;
  // Called on queries, with a result of Remember.
  Value Attend(Value memory, const AttentionSpec& spec) const;

  Value operator*(float factor) const;
  Value operator*(Value other) const;
  Value operator+(Value other) const;
  Value& operator+=(Value other) { return *this = *this + other; }

 private:
  Builder* builder_;
  ValueId id_;
};

// Operations with weights. `name` stands for the tensor "<prefix><name>.weight", unless it ends in ".bias" or
// ".scale". Where an operation can have a bias, it adds "<prefix><name>.bias" if the model has it.
class Scope {
 public:
  Scope(Builder& builder, std::string prefix) : builder_(&builder), prefix_(std::move(prefix)) {}

  bool Has(std::string_view name) const;
  // For a tensor that checkpoints may hold although the model's own code does not read it.
  void Ignore(std::string_view name) const;
  // The value of a tensor that holds one number.
  float Scalar(std::string_view name) const;

  Value Embed(std::string_view name, int32_t rows, int32_t features, EmbedSpec spec = {}) const;
  // Over each `size` features, or by default over all.
  Value RmsNorm(Value x, std::string_view name, float epsilon, int32_t size = 0) const;
  Value LayerNorm(Value x, std::string_view name, float epsilon) const;
  Value Linear(Value x, std::string_view name, int32_t features) const;
  // Several projections that are stored as one matrix, whose rows are `rounds` times a run of each of `runs` rows.
  std::vector<Value> Linears(Value x, std::string_view name, const std::vector<int32_t>& runs,
                             int32_t rounds = 1) const;
  Value Convolve(Value x, std::string_view name, int32_t taps) const;
  // `weight` is a tensor's whole name.
  Value DeltaScan(Value mixed, Value decays, Value strengths, std::string_view weight, std::string_view bias,
                  const ScanSpec& spec) const;
  // The experts' matrices may be stacked in "ffn_gate_exps", "ffn_up_exps" and "ffn_down_exps", with the first two
  // perhaps joined in "ffn_gate_up_exps"; or each may have its own, as in "ffn_gate.7". "ffn_down_exps.scale" holds
  // their scales, if they have any.
  Value Experts(Value x, Value scores, const ExpertsSpec& spec) const;

 private:
  const Tensor* Named(std::string_view name) const;
  const Tensor* Weight(std::string_view name) const;
  const Tensor* Bias(std::string_view name) const;
  std::vector<const Tensor*> ExpertMatrices(std::string_view role, int32_t count, int32_t rows, int32_t columns) const;

  Builder* builder_;
  std::string prefix_;
};

class Builder {
 public:
  explicit Builder(const TensorSet& tensors) : tensors_(tensors) {}

  Scope Top() { return {*this, ""}; }
  Scope Layer(int32_t index);

  // Verifies the graph, and refuses a model with a tensor that it does not use.
  Graph Finish(Value output);

 private:
  friend class Scope;
  friend class Value;

  Value Add(Node node);
  const Tensor* Use(const std::string& name);  // null if absent
  const Tensor* Keep(Tensor part);

  const TensorSet& tensors_;
  std::set<const Tensor*> used_;
  Graph graph_;
};

}  // namespace lodger
