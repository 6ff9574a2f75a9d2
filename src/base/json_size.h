// How large a tree a JSON text makes, told without making it. A value of two bytes takes 48 in a tree.
#pragma once

#include <cstddef>
#include <string_view>

namespace lodger {

// An empty container counts twice.
inline bool HasMoreJsonValuesThan(size_t most, std::string_view text) {
  if (text.size() < 2 * most) return false;
  size_t values = 1;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && values <= most; ++at) {
    const char byte = text[at];
    if (byte == '\\') ++at;
    if (byte == '"') in_string = !in_string;
    if (!in_string && (byte == ',' || byte == '[' || byte == '{')) ++values;
  }
  return values > most;
}

}  // namespace lodger
