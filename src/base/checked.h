// Integer arithmetic on sizes, with overflow checks for sizes that come from files.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "base/error.h"

namespace lodger {

template <std::integral T>
constexpr T DivideUp(T value, std::type_identity_t<T> unit) {
  return (value + unit - 1) / unit;
}

template <std::integral T>
constexpr T RoundUp(T value, std::type_identity_t<T> unit) {
  return DivideUp(value, unit) * unit;
}

// `what` names the quantity in the kBadModel error that an overflow throws.
template <std::integral T>
T CheckedAdd(T a, std::type_identity_t<T> b, std::string_view what) {
  T sum{};
  if (__builtin_add_overflow(a, b, &sum)) Fail(ErrorCode::kBadModel, what, " is impossibly large.");
  return sum;
}

template <std::integral T>
T CheckedMultiply(T a, std::type_identity_t<T> b, std::string_view what) {
  T product{};
  if (__builtin_mul_overflow(a, b, &product)) Fail(ErrorCode::kBadModel, what, " is impossibly large.");
  return product;
}

}  // namespace lodger
