// The functions that are applied to each feature alone.
#pragma once

#include <cstdint>

namespace lodger {

struct Activation {
  enum Kind : uint8_t { kNone, kSilu, kGelu, kGeluTanh, kSigmoid, kTanh };

  Kind kind = kNone;
  float limit = 1;  // kTanh gives limit * tanh(x / limit), which is also a soft cap
};

}  // namespace lodger
