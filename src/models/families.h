// The table of model families.
#pragma once

#include <string_view>

#include "base/json.h"
#include "graph/graph.h"
#include "quant/tensor.h"

namespace lodger {

// Takes the parts of a Checkpoint, and gives a verified graph. Throws kUnsupported for an unknown architecture or a
// setting or tensor that the family would have to ignore, and kBadModel for a missing or misshapen one.
Graph BuildGraph(std::string_view architecture, const Json& config, const TensorSet& tensors);

}  // namespace lodger
