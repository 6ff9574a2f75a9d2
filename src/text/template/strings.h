// Operations on strings that both methods and filters offer. Each takes strings, and keeps their origins.
#pragma once

#include <cstdint>
#include <vector>

#include "text/template/characters.h"
#include "text/template/value.h"

namespace lodger::jinja {

enum class Side : uint8_t { kLeft, kRight, kBoth };

// `characters` is a string, or none for white space.
Value Strip(Budget& budget, const Value& string, const Value& characters, Side side);
Value ChangeCase(Budget& budget, const Value& string, Case wanted);
// A negative count means no limit.
Value Replace(Budget& budget, const Value& string, const Value& old, const Value& replacement, int64_t count);
std::vector<Value> SplitLines(Budget& budget, const Value& string, bool keep_ends);
// Prints the items that are no strings.
Value Join(Budget& budget, const Value& separator, const std::vector<Value>& items);
// Pads with `fill`, a string, or none for spaces.
Value Pad(Budget& budget, const Value& string, int64_t width, const Value& fill, Side side);
// Whether the string has cased characters, and all pass `test`.
bool IsAllInCase(Budget& budget, const Value& string, bool (*test)(char32_t));

}  // namespace lodger::jinja
