// Chooses the scales and codes of the formats with fewer than eight bits. docs/quantization.md explains the method.
#pragma once

#include <cstddef>
#include <span>

#include "quant/weight_type.h"

namespace lodger {

// For Q4_0, Q5_0, Q5_1, Q4_K, Q5_K and Q6_K.
void EncodeBySearch(WeightType type, std::span<const float> weights, std::byte* row);

}  // namespace lodger
