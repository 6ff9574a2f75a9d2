// Python's operators, and Jinja2's rules for attributes and items.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "text/template/value.h"

namespace lodger::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

Value Apply(Budget& budget, Operator op, const Value& left, const Value& right);
Value Negate(const Value& value);
bool Equal(Budget& budget, const Value& left, const Value& right);
std::partial_ordering Order(Budget& budget, const Value& left, const Value& right);
// The indexes of `keys` in sorted order. Equal keys keep their order.
std::vector<size_t> SortedOrder(Budget& budget, const std::vector<Value>& keys, bool descending);

// `object.name` prefers a method to a key, and `object[key]` a key to a method.
Value GetAttribute(Budget& budget, const Value& object, const Value& name);
Value GetItem(Budget& budget, const Value& object, const Value& key);
// A bound that was left out is none.
Value GetSlice(Budget& budget, const Value& object, const Value& start, const Value& stop, const Value& step);

int64_t Length(Budget& budget, const Value& value);
// What a loop over the value would see. Uses a generator up.
std::vector<Value> Items(Budget& budget, const Value& value);
// The (key, value) tuples of a dict.
std::vector<Value> Pairs(Budget& budget, const Dict& dict);

}  // namespace lodger::jinja
