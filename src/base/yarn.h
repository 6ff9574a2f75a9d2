// The formulas of YaRN and long RoPE that the file formats and the models must agree on, to the bit.
#pragma once

#include <cmath>

#include "base/exact_math.h"

namespace lodger {

// What YaRN multiplies RoPE's sines and cosines by, unless told otherwise, when it stretches the context by `factor`.
inline double YarnAttentionFactor(double factor, double strength = 1) {
  return factor <= 1 ? 1 : 0.1 * strength * exact::Log(factor) + 1;
}

// The same for long RoPE, which stretches a context of `original` positions.
inline double LongRopeAttentionFactor(double factor, double original) {
  return factor <= 1 || original < 2 ? 1 : std::sqrt(1 + exact::Log(factor) / exact::Log(original));
}

}  // namespace lodger
