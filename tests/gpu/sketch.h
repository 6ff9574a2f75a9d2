// Graphs of a step or two, whose inputs are rows of tables, so that an error in one kernel is not hidden by another's.
#pragma once

#include "backend/layers.h"

namespace lodger::testing {

class Sketch : public RandomLayers {
 public:
  explicit Sketch(const std::function<Value(Sketch&)>& draw, WeightType type = WeightType::kF32)
      : RandomLayers(type, 0) {
    Finish(draw(*this));
  }

  using RandomLayers::Embed;
  using RandomLayers::kEpsilon;
  using RandomLayers::Linear;
  using RandomLayers::Matrix;
  using RandomLayers::RmsNorm;
  using RandomLayers::Vector;
  const Scope& top() const { return top_; }

  // Gives its name.
  std::string Holding(const std::string& name, int rows, Floats values) {
    Tensor& tensor = tensors[name + ".weight"] = VectorOf(name + ".weight", std::move(values));
    tensor.rows = rows;
    tensor.columns /= rows;
    return name;
  }

  // A row for each token.
  Value Table(int features, Floats values) {
    const int rows = static_cast<int>(values.size()) / features;
    return top_.Embed(Holding(Concat("table", tensors.size()), rows, std::move(values)), rows, features);
  }

  // Whole numbers times a power of two, with 127 in each block of 32, so neither int8 nor a half rounds them. The
  // largest is just under 2^exponent.
  Value Input(int features, int exponent = 1, int tokens = Shape().vocabulary) {
    std::minstd_rand random(tensors.size() + 1);
    const std::array<float, 3> units = {std::ldexp(1.0F, exponent - 7), std::ldexp(1.0F, exponent - 8),
                                        std::ldexp(1.0F, exponent - 9)};
    Floats values(size_t{1} * tokens * features);
    float* value = values.data();
    for (int token = 0; token < tokens; ++token) {
      for (int i = 0; i < features; ++i) {
        const int level = i % 32 == token % 13 ? 127 - token % 2 * 254 : static_cast<int>(random() % 255) - 127;
        *value++ = static_cast<float>(level) * units[(i / 32 + token) % 3];
      }
    }
    return Table(features, std::move(values));
  }

  Value Biased(Value x, const std::string& name, int features, std::optional<WeightType> type = std::nullopt) {
    return top_.Linear(x, Matrix(Vector(name, features, ".bias"), features, x.features(), type), features);
  }
};

}  // namespace lodger::testing
