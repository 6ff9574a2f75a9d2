// Compiles a graph into a plan.
#pragma once

#include <functional>

#include "graph/graph.h"
#include "plan/plan.h"

namespace lodger {

// Whether a back end runs a step as it stands. It must accept every step that holds a single operation.
using StepFilter = std::function<bool(const Step&)>;

Plan MakePlan(const Graph& graph, const PlanOptions& options, const StepFilter& accepts);

// Gives each convolution and scan its place in a recurrent block, and the block its size.
void LayOutRecurrentState(Plan& plan);

}  // namespace lodger
