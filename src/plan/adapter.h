// Low-rank changes to a plan's weights, which each token may or may not use.
#pragma once

#include <map>

#include "quant/tensor.h"

namespace lodger {

// Adds scale * up (down x) to the product of a weight and x, before the projection's output slot.
struct LowRank {
  Tensor down;  // rank rows, and the weight's columns; of a float type
  Tensor up;    // the weight's rows, and rank columns; of a float type
  float scale = 1;
};

// By Projection::weight.
using Adapter = std::map<const Tensor*, LowRank>;

}  // namespace lodger
