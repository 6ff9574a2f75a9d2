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

  Value Silu() const;
  Value Rope(const RopeSpec& rope) const;
  Value operator*(Value other) const;
  Value operator+(Value other) const;
  Value& operator+=(Value other) { return *this = *this + other; }

 private:
  Builder* builder_;
  ValueId id_;
};

// Operations with weights. `name` stands for the tensor "<prefix><name>.weight".
class Scope {
 public:
  Scope(Builder& builder, std::string prefix) : builder_(&builder), prefix_(std::move(prefix)) {}

  bool Has(std::string_view name) const;
  Value Embed(std::string_view name, int32_t features) const;
  Value RmsNorm(Value x, std::string_view name, float epsilon) const;
  // Adds "<prefix><name>.bias" if the model has it.
  Value Linear(Value x, std::string_view name, int32_t features) const;
  // Declares a state, stores the keys and values in it, and attends to it.
  Value Attend(Value queries, Value keys, Value values, const StateSpec& state, const AttentionSpec& spec) const;

 private:
  const Tensor* Weight(std::string_view name) const;

  Builder* builder_;
  std::string prefix_;
};

class Builder {
 public:
  explicit Builder(const TensorSet& tensors) : tensors_(tensors) {}

  Scope Top() { return {*this, ""}; }
  Scope Layer(int32_t index);

  // Verifies the graph, and refuses a model with a tensor that it does not use.
  Graph Finish(Value logits);

 private:
  friend class Scope;
  friend class Value;

  Value Add(Node node);
  const Tensor* Use(const std::string& name);  // null if absent

  const TensorSet& tensors_;
  std::set<const Tensor*> used_;
  Graph graph_;
};

}  // namespace lodger
