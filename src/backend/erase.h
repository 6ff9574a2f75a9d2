// What each back end's ErasePositions is made of.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "plan/storage.h"

namespace lodger {

// Zeroes the positions from `first` on, in a part of a page that is laid out as [any][position][`item_bytes`].
inline void EraseInRows(std::span<std::byte> part, size_t item_bytes, int32_t first) {
  for (const size_t row_bytes = kPageTokens * item_bytes; !part.empty(); part = part.subspan(row_bytes)) {
    std::ranges::fill(part.first(row_bytes).subspan(first * item_bytes), std::byte{0});
  }
}

}  // namespace lodger
