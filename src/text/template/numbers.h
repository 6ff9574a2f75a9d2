// Numbers to and from text, as Python writes and reads them, in any locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lodger::jinja {

// Python's repr: the shortest digits that read back, as in 0.1, 1.0, 1e-05 and 1e+16.
std::string SpellReal(double value);
// As printf's conversion `style` ('e', 'f' or 'g') does.
std::string SpellReal(double value, char style, int64_t precision);
// At least `width` digits, in lower case.
std::string SpellDigits(uint64_t value, int base, size_t width = 1);

// Both take a sign, and underscores between digits. Base 0 goes by the prefix (0b, 0o, 0x).
std::optional<int64_t> ParseInteger(std::string_view text, int base);
std::optional<double> ParseReal(std::string_view text);

// Drops the fraction.
int64_t Truncate(double value);

}  // namespace lodger::jinja
