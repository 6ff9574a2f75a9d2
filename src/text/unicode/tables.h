// The two layouts of the generated tables.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace lodger::unicode {

// `runs` holds `first code << 8 | value` for each run of equal values, from code 0 on.
inline uint8_t RunValue(std::span<const uint32_t> runs, char32_t code) {
  const uint32_t key = std::min<uint32_t>(code, 0x10ffff) << 8 | 0xff;
  return static_cast<uint8_t>(*(std::upper_bound(runs.begin(), runs.end(), key) - 1));
}

struct StringMap {
  std::span<const char32_t> keys;    // sorted
  std::span<const uint16_t> starts;  // in `text`, with one more for its end
  const char* text;

  // Empty if `code` maps to itself.
  std::string_view Find(char32_t code) const {
    const auto found = std::lower_bound(keys.begin(), keys.end(), code);
    if (found == keys.end() || *found != code) return {};
    const auto index = static_cast<size_t>(found - keys.begin());
    return {text + starts[index], text + starts[index + 1]};
  }
};

}  // namespace lodger::unicode
