#include "plan/division.h"

#include <algorithm>

#include "plan/planner.h"
#include "plan/ports.h"

namespace lodger {
namespace {

// Every layer begins with a norm or a product. -1 for other steps, and outside the layers.
int64_t LayerOfStep(const Step& step) {
  if (const auto* linear = std::get_if<LinearStep>(&step.work)) return LayerOf(linear->projections[0].weight->name);
  const auto* norm = std::get_if<NormStep>(&step.work);
  return norm != nullptr && norm->norm.weight != nullptr ? LayerOf(norm->norm.weight->name) : -1;
}

// The first step of each layer.
std::vector<size_t> LayerStarts(const Plan& plan) {
  std::vector<size_t> starts;
  int64_t latest = -1;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const int64_t layer = LayerOfStep(plan.steps[i]);
    if (layer > latest) starts.push_back(i);
    latest = std::max(latest, layer);
  }
  return starts;
}

// Null for a step that neither stores keys nor attends to them.
int32_t* StateFieldOf(Step& step) {
  if (auto* attention = std::get_if<AttentionStep>(&step.work)) return &attention->state;
  auto* store = std::get_if<RopeStoreStep>(&step.work);
  return store != nullptr && store->state >= 0 ? &store->state : nullptr;
}

// For each step, the last one that has to be in the same part.
std::vector<size_t> TiesOf(const Plan& plan) {
  std::vector<Step> steps = plan.steps;
  const std::vector<Ports> ports = PortsOf(steps);
  std::vector<size_t> ties(steps.size());
  std::vector<size_t> state_writers(plan.states.size());
  std::vector<size_t> buffer_writers(plan.buffers.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (const int32_t* state = StateFieldOf(steps[i])) {
      if (ports[i].writes_state) state_writers[*state] = i;
      ties[state_writers[*state]] = i;
    }
    for (const BufferId* id : ports[i].inputs) {
      if (steps[buffer_writers[*id]].outputs_only) ties[buffer_writers[*id]] = i;
    }
    for (const BufferId* id : ports[i].outputs) buffer_writers[*id] = i;
  }
  return ties;
}

Plan PartOfPlan(const Plan& whole, size_t first, size_t end) {
  Plan part = whole;
  part.steps.erase(part.steps.begin() + static_cast<ptrdiff_t>(end), part.steps.end());
  part.steps.erase(part.steps.begin(), part.steps.begin() + static_cast<ptrdiff_t>(first));
  part.states.clear();
  std::vector<int32_t> numbers(whole.states.size(), -1);
  for (Step& step : part.steps) {
    int32_t* state = StateFieldOf(step);
    if (state == nullptr) continue;
    if (numbers[*state] < 0) {
      numbers[*state] = static_cast<int32_t>(part.states.size());
      part.states.push_back(whole.states[*state]);
    }
    *state = numbers[*state];
  }
  LayOutRecurrentState(part);

  std::vector<bool> filled(part.buffers.size());
  for (const Ports& ports : PortsOf(part.steps)) {
    for (const BufferId* id : ports.inputs) {
      if (!filled[*id]) part.imports.push_back(*id);
      filled[*id] = true;
    }
    for (const BufferId* id : ports.outputs) filled[*id] = true;
  }
  return part;
}

}  // namespace

int32_t LayerCount(const Plan& plan) { return static_cast<int32_t>(LayerStarts(plan).size()); }

std::vector<Cut> CutsOf(const Plan& plan) {
  const std::vector<size_t> starts = LayerStarts(plan);
  const std::vector<size_t> ties = TiesOf(plan);
  std::vector<Cut> cuts;
  size_t reach = 0;
  size_t step = 0;
  for (size_t layer = 1; layer < starts.size(); ++layer) {
    for (; step < starts[layer]; ++step) reach = std::max(reach, ties[step]);
    if (reach < step) cuts.push_back({step, static_cast<int32_t>(layer)});
  }
  return cuts;
}

DividedPlan Divide(const Plan& plan, Cut cut) {
  DividedPlan parts = {PartOfPlan(plan, 0, cut.step), PartOfPlan(plan, cut.step, plan.steps.size())};
  // A table that is also the last product's weight is held by the later part alone.
  const std::vector<const Tensor*> held_later = MatricesOf(parts.later);
  for (Step& step : parts.earlier.steps) {
    auto* embed = std::get_if<EmbedStep>(&step.work);
    if (embed != nullptr && std::ranges::count(held_later, embed->table) > 0) embed->spec.on_disk = true;
  }
  return parts;
}

}  // namespace lodger
