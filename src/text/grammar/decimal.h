// Numbers as exact decimal digits, since a schema's bounds must hold for the text that is written.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "base/json.h"

namespace lodger::grammar {

// `digits` times 10 to the `exponent`.
struct Decimal {
  bool negative = false;
  std::string digits;  // no zeros at either end, so none at all for 0
  int32_t exponent = 0;

  Decimal() = default;
  explicit Decimal(const Json& number);  // of a real, the shortest digits that read back as it
  Decimal(bool is_negative, std::string all_digits, int32_t power);

  bool is_zero() const { return digits.empty(); }
  bool is_whole() const { return exponent >= 0; }
  // The least n for which the size is below 10^n.
  int32_t order() const { return static_cast<int32_t>(digits.size()) + exponent; }

  Decimal operator-() const { return {!negative, digits, exponent}; }
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;

  // The size times 10^places, without its fraction, and with zeros in front up to `width` digits.
  std::string Scaled(int32_t places, size_t width = 0) const;
  // The least number with that many places that is not below this one, or if `strictly`, above it.
  Decimal RoundUp(int32_t places, bool strictly = false) const;
  Decimal RoundDown(int32_t places, bool strictly = false) const { return -(-*this).RoundUp(places, strictly); }
};

}  // namespace lodger::grammar
