// Divides a plan between two devices, at the start of a layer.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.h"

namespace lodger {

struct Cut {
  size_t step = 0;     // the first of the later part
  int32_t layers = 0;  // before it
};

int32_t LayerCount(const Plan& plan);

// In order. Each part has at least one layer, no step reads state that the other part wrote, and every buffer that
// crosses has a row for each token.
std::vector<Cut> CutsOf(const Plan& plan);

// Each part has its own steps and state, and both have the whole plan's buffers and limits.
struct DividedPlan {
  Plan earlier;
  Plan later;
};
DividedPlan Divide(const Plan& plan, Cut cut);

}  // namespace lodger
