// The values of JSON Schema's "format".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/expressions.h"

namespace lodger::grammar {

struct Format {
  std::string pattern;  // that a whole text must match; empty if the format says nothing about the text
  uint32_t max_length = kUnbounded;
};

// Where a standard allows forms that common validators refuse, such as leap seconds, they are left out.
std::optional<Format> FindFormat(std::string_view name);

}  // namespace lodger::grammar
