#include "plan/plan.h"

#include <algorithm>
#include <set>

namespace lodger {
namespace {

uint64_t BytesOf(const Tensor& tensor) { return tensor.rows * RowBytes(tensor.type, tensor.columns); }

}  // namespace

bool Plan::Keeps(StateKind kind) const {
  if (kind == StateKind::kRecurrent) return recurrent_floats > 0;
  return std::any_of(states.begin(), states.end(), [&](const StateSpec& state) { return KindOf(state) == kind; });
}

int32_t Plan::window() const {
  int32_t longest = 0;
  for (const StateSpec& state : states) longest = std::max(longest, state.window);
  return longest;
}

bool Plan::causal() const {
  return std::all_of(states.begin(), states.end(), [](const StateSpec& state) { return state.causal; });
}

std::vector<const Tensor*> MatricesOf(const Plan& plan) {
  std::vector<const Tensor*> matrices;
  std::set<const Tensor*> seen;
  const auto add = [&](const Tensor* tensor) {
    if (seen.insert(tensor).second) matrices.push_back(tensor);
  };
  for (const Step& step : plan.steps) {
    if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
      for (const Projection& projection : linear->projections) add(projection.weight);
    } else if (const auto* experts = std::get_if<ExpertsStep>(&step.work)) {
      const ExpertWeights& weights = experts->weights;
      for (size_t i = 0; i < weights.gate.size(); ++i) {
        for (const Tensor* matrix : {weights.gate[i], weights.up[i], weights.down[i]}) add(matrix);
      }
    }
  }
  for (const Step& step : plan.steps) {
    const auto* embed = std::get_if<EmbedStep>(&step.work);
    if (embed != nullptr && !embed->spec.on_disk) add(embed->table);
  }
  return matrices;
}

MemoryNeeds MemoryNeedsOf(const Plan& plan) {
  MemoryNeeds needs{.recurrent_bytes = plan.recurrent_floats * sizeof(float)};
  for (const Tensor* matrix : MatricesOf(plan)) needs.weight_bytes += BytesOf(*matrix);
  uint64_t expert_floats = 0;  // each use of an expert has a copy of its input, and its hidden values
  for (const Step& step : plan.steps) {
    if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
      for (const Projection& projection : linear->projections)
        needs.streamed_weight_bytes += BytesOf(*projection.weight);
    } else if (const auto* experts = std::get_if<ExpertsStep>(&step.work)) {
      const ExpertWeights& weights = experts->weights;
      const uint64_t used = experts->spec.used;
      needs.streamed_weight_bytes +=
          used * (BytesOf(*weights.gate[0]) + BytesOf(*weights.up[0]) + BytesOf(*weights.down[0]));
      expert_floats = std::max(expert_floats, used * (weights.gate[0]->columns + weights.gate[0]->rows));
    }
  }
  needs.work_bytes = (plan.arena_floats + expert_floats * plan.options.max_tokens) * sizeof(float);
  for (const StateSpec& state : plan.states) {
    (KindOf(state) == StateKind::kWindow ? needs.window_bytes_per_token : needs.state_bytes_per_token) +=
        uint64_t{2} * state.heads * RowBytes(StorageOf(plan.options.kv), state.head_size);
  }
  return needs;
}

}  // namespace lodger
