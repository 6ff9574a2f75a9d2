// The adapter that a sequence is computed with.
#pragma once

#include <cstdint>

#include "backend/backend.h"

namespace lodger {

// State that was computed with one is of no use with another.
struct AdapterUse {
  int32_t number = kNoAdapter;  // see Executable::LoadAdapter
  float scale = 1;

  bool operator==(const AdapterUse&) const = default;
};

}  // namespace lodger
