// A random adapter for any plan.
#pragma once

#include "plan/adapter.h"
#include "plan/plan.h"
#include "support/random_weights.h"

namespace lodger::testing {

// Each projection gets the next of `ranks`, of which 0 leaves it alone, and the next of `types`.
class RandomAdapter {
 public:
  RandomAdapter(const Plan& plan, unsigned seed, const std::vector<int>& ranks,
                const std::vector<WeightType>& types = {WeightType::kF32})
      : weights_(seed) {
    size_t count = 0;
    for (const Step& step : plan.steps) {
      const auto* linear = std::get_if<LinearStep>(&step.work);
      if (linear == nullptr) continue;
      for (const Projection& projection : linear->projections) {
        const int rank = ranks[count % ranks.size()];
        const WeightType type = types[count++ % types.size()];
        if (rank == 0) continue;
        const Tensor& weight = *projection.weight;
        const auto size = [](int64_t columns) { return 2 / std::sqrt(static_cast<float>(columns)); };
        adapter[&weight] = {weights_.Make("down", type, rank, weight.columns, size(weight.columns)),
                            weights_.Make("up", type, weight.rows, rank, size(rank)),
                            0.2F + 0.1F * static_cast<float>(count % 3)};
      }
    }
  }

  Adapter adapter;

 private:
  RandomWeights weights_;
};

}  // namespace lodger::testing
