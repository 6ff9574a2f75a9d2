// The one formula of YaRN that the file formats and the models must agree on, to the bit.
#pragma once

#include "base/exact_math.h"

namespace lodger {

// What YaRN multiplies RoPE's sines and cosines by, unless told otherwise, when it stretches the context by `factor`.
inline double YarnAttentionFactor(double factor, double strength = 1) {
  return factor <= 1 ? 1 : 0.1 * strength * exact::Log(factor) + 1;
}

}  // namespace lodger
