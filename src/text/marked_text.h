// Text that knows which of its bytes the chat template wrote itself.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace lodger {

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
  bool operator==(const ByteRange&) const = default;
};

struct MarkedText {
  std::string text;
  // Sorted, and neither empty, overlapping nor touching. A control token is matched only wholly inside one.
  std::vector<ByteRange> trusted;
};

}  // namespace lodger
