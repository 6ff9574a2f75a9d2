// Turns a graph's nodes into steps, as few as the back end accepts.
#pragma once

#include <vector>

#include "plan/planner.h"

namespace lodger {

// In the steps that it gives, a BufferId is still the ValueId of the value that the buffer holds.
std::vector<Step> FuseSteps(const Graph& graph, const StepFilter& accepts);

}  // namespace lodger
