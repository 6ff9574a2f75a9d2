// Runs a tiny model on a device and on the reference back end, to see that the device computes what it should.
#pragma once

#include "backend/backend.h"

namespace lodger {

// Rounding inputs to int8 costs under a third of this.
inline constexpr double kSelfTestTolerance = 0.1;

// The size of the difference between the two back ends' logits, as a share of their size, for the worst token.
double SelfTestError(const Backend& backend);

}  // namespace lodger
