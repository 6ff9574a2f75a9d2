// The ways to write the numbers that a schema allows.
#pragma once

#include <optional>
#include <vector>

#include "base/json.h"
#include "text/grammar/decimal.h"
#include "text/grammar/expressions.h"

namespace lodger::grammar {

struct Bound {
  Decimal value;
  double nearest = 0;
  bool exclusive = false;
  bool operator==(const Bound&) const = default;
};

// `factor` times 10 to the `exponent`.
struct Divisor {
  static constexpr uint32_t kMaxFactor = 4096;
  static constexpr int32_t kMaxExponent = 15;

  uint32_t factor;
  int32_t exponent;

  static std::optional<Divisor> Of(const Decimal& value);  // none past the limits
  bool Divides(const Decimal& value) const;
  bool operator==(const Divisor&) const = default;
};

struct NumberRange {
  std::optional<Bound> low;
  std::optional<Bound> high;
  std::vector<Divisor> divisors;

  void RaiseLow(const Bound& bound);
  void LowerHigh(const Bound& bound);
  void Narrow(const NumberRange& other);
  bool Spans(const Decimal& value) const;  // whatever the divisors
  bool SpansAny(bool only_whole) const;
  bool operator==(const NumberRange&) const = default;
};

// Numerals that lie in the range both as written and once read as a double. Each has a bounded length.
Expr Numerals(Expressions& expressions, const NumberRange& range, bool only_whole);

}  // namespace lodger::grammar
