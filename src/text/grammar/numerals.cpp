#include "text/grammar/numerals.h"

#include <bit>
#include <charconv>
#include <limits>

namespace lodger::grammar {
namespace {

constexpr int32_t kWholeDigits = 20;
constexpr int32_t kExactDigits = 15;  // a validator may divide in doubles
constexpr int32_t kFractionDigits = 24;
constexpr int32_t kLargestExponent = 307;

// The least double, as its shortest digits, that a numeral may equal without being read as less than `bound` allows.
Decimal LeastReal(const Bound& bound) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  double value = std::clamp(bound.nearest, -kLargest, kLargest);
  if (value < kLargest && (bound.exclusive || Decimal(Json(value)) < bound.value)) {
    const auto bits = std::bit_cast<uint64_t>(value);
    value = std::bit_cast<double>(value == 0 ? uint64_t{1} : value > 0 ? bits + 1 : bits - 1);
  }
  return std::max(Decimal(Json(value)), bound.value);
}

std::optional<Bound> Mirrored(const std::optional<Bound>& bound) {
  return bound ? std::optional(Bound{-bound->value, -bound->nearest, bound->exclusive}) : std::nullopt;
}

// Writes sizes, without a sign.
class NumeralWriter {
 public:
  NumeralWriter(Expressions& out, const std::vector<Divisor>& divisors, bool only_whole)
      : out_(out), divisors_(divisors), digit_(out.Range('0', '9')), point_(out.Range('.', '.')), whole_(only_whole) {}

  Expr Sizes(const std::optional<Bound>& low, const std::optional<Bound>& high, bool with_zero) {
    const Bound zero = {{}, 0, !with_zero};
    const Bound& least = low && (low->value > zero.value || (low->value.is_zero() && low->exclusive)) ? *low : zero;
    if (high && high->value < least.value) return kNothing;
    const int32_t digits = std::max(divisors_.empty() ? kWholeDigits : kExactDigits, least.value.order() + 1);
    const Decimal past_end(false, "1", digits);
    const auto up_to = [&](const std::optional<Decimal>& most, int32_t places) {
      return most && *most < past_end ? most->RoundDown(places) : past_end.RoundDown(places, true);
    };

    std::optional<Decimal> most = high ? std::optional(high->value.RoundDown(0, high->exclusive)) : std::nullopt;
    std::vector<Expr> forms = {Plain(least.value.RoundUp(0, least.exclusive), up_to(most, 0), 0)};
    int32_t places = std::max({kFractionDigits, -least.value.exponent, high ? -high->value.exponent : 0});
    for (const Divisor& divisor : divisors_) places = std::min(places, -divisor.exponent);
    if (!whole_ && places > 0) {
      const Decimal least_real = LeastReal(least);
      if (const std::optional<Bound> mirrored = Mirrored(high)) most = -LeastReal(*mirrored);
      forms.push_back(Plain(least_real.RoundUp(places), up_to(most, places), places));
      if (divisors_.empty()) forms.push_back(Scientific(least_real, most));
    }
    std::vector<Expr> conditions = {out_.Or(forms)};
    for (const Divisor& divisor : divisors_) conditions.push_back(MultiplesOf(divisor));
    return out_.And(conditions);
  }

 private:
  Expr MultiplesOf(const Divisor& divisor) {
    const auto places = static_cast<uint32_t>(std::max(-divisor.exponent, 0));
    const Expr multiples = divisor.factor == 1 ? kAnyText : out_.Multiple(divisor.factor, places);
    if (divisor.exponent <= 0) return multiples;
    const Expr zero = out_.Range('0', '0');
    return out_.Or({zero, out_.Join(multiples, out_.Repeat(zero, divisor.exponent, divisor.exponent))});
  }

  // Only for powers of ten whose whole decade lies in the range. The rest of the range is written without an exponent.
  Expr Scientific(const Decimal& least, const std::optional<Decimal>& most) {
    if (most && *most <= least) return kNothing;
    const int32_t lowest = least.is_zero() ? -kLargestExponent : least.order() - (least.digits == "1" ? 1 : 0);
    const int32_t first = std::max(lowest, -kLargestExponent);
    const int32_t last = std::min(most ? most->order() - 2 : kLargestExponent, kLargestExponent);
    const auto exponents = [&](int32_t from, int32_t to) {
      if (from > to) return kNothing;
      const Expr padded = out_.Join(out_.Range('0', '0'), out_.Range('0' + from, '0' + std::min(to, 9)));
      return out_.Or({Plain(Decimal(Json(from)), Decimal(Json(to)), 0), padded});
    };
    const Expr up = out_.Join(out_.Optional(out_.Range('+', '+')), exponents(std::max(first, 0), last));
    const Expr down = out_.Join(out_.Range('-', '-'), exponents(std::max(-last, 1), -first));
    return out_.Join({out_.Range('1', '9'), out_.Optional(Fraction(kFractionDigits)), out_.Set(CharSet::Of("Ee")),
                      out_.Or({up, down})});
  }

  Expr Fraction(int32_t places) { return places == 0 ? kEmptyText : out_.Join(point_, out_.Repeat(digit_, 1, places)); }

  // With from 1 to `places` digits after a point, or with no point if that is 0.
  Expr Plain(const Decimal& least, const Decimal& most, int32_t places) {
    if (most < least) return kNothing;
    const auto fewest = static_cast<size_t>(std::max(least.order(), 1));
    const auto widest = static_cast<size_t>(std::max(most.order(), 1));
    const std::string low = least.Scaled(places, fewest + places);
    const std::string high = most.Scaled(places, widest + places);
    if (fewest == widest) return Between(low, high, places);
    const Expr shortest = Between(low, std::string(low.size(), '9'), places);
    const Expr longest = Between("1" + std::string(high.size() - 1, '0'), high, places);
    return out_.Or({shortest, longest,
                    out_.Join({out_.Range('1', '9'), out_.Repeat(digit_, fewest, widest - 2), Fraction(places)})});
  }

  // Built from the last digit back: what may follow if the digits so far equal those of `low`, of `high` or of both.
  Expr Between(const std::string& low, const std::string& high, int32_t places) {
    const size_t whole = low.size() - places;
    const auto fork = static_cast<size_t>(std::ranges::mismatch(low, high).in1 - low.begin());
    const size_t low_end = low.find_last_not_of('0') + 1;
    const size_t high_end = high.find_last_not_of('9') + 1;
    const auto free = [&](size_t at) {
      if (at > whole) return out_.Repeat(digit_, 0, low.size() - at);
      return out_.Join(out_.Repeat(digit_, whole - at, whole - at), Fraction(places));
    };
    const auto step = [&](size_t at, bool may_stop, std::vector<Expr> ways) {
      if (at > whole && may_stop) ways.push_back(kEmptyText);
      return out_.Join(at == whole ? point_ : kEmptyText, out_.Or(ways));
    };
    const auto then = [&](int first, int last, Expr rest) { return out_.Join(out_.Range(first, last), rest); };
    Expr above = free(std::max(low_end, std::min(fork + 1, low.size())));
    for (size_t at = low_end; at-- > fork + 1;) {
      above = step(at, false, {then(low[at], low[at], above), then(low[at] + 1, '9', free(at + 1))});
    }
    Expr below = free(std::max(high_end, std::min(fork + 1, low.size())));
    for (size_t at = high_end; at-- > fork + 1;) {
      const Expr lower = high[at] == '0' ? kNothing : then('0', high[at] - 1, free(at + 1));
      below = step(at, true, {then(high[at], high[at], below), lower});
    }
    Expr both = kEmptyText;
    if (fork < low.size()) {
      both = step(fork, fork >= low_end,
                  {then(low[fork], low[fork], above), then(high[fork], high[fork], below),
                   then(low[fork] + 1, high[fork] - 1, free(fork + 1))});
    }
    for (size_t at = fork; at-- > 0;) both = step(at, at >= low_end, {then(low[at], low[at], both)});
    return both;
  }

  Expressions& out_;
  const std::vector<Divisor>& divisors_;
  Expr digit_;
  Expr point_;
  bool whole_;
};

}  // namespace

std::optional<Divisor> Divisor::Of(const Decimal& value) {
  uint32_t factor = kUnbounded;
  std::from_chars(value.digits.data(), value.digits.data() + value.digits.size(), factor);
  if (factor > kMaxFactor || value.exponent > kMaxExponent || value.exponent < -kMaxExponent) return std::nullopt;
  return Divisor{factor, value.exponent};
}

bool Divisor::Divides(const Decimal& value) const {
  if (!value.is_zero() && value.exponent < exponent) return false;
  uint32_t remainder = 0;
  for (const char digit : value.Scaled(-exponent)) remainder = (remainder * 10 + (digit - '0')) % factor;
  return remainder == 0;
}

void NumberRange::RaiseLow(const Bound& bound) {
  if (!low || bound.value > low->value || (bound.value == low->value && bound.exclusive)) low = bound;
}

void NumberRange::LowerHigh(const Bound& bound) {
  if (!high || bound.value < high->value || (bound.value == high->value && bound.exclusive)) high = bound;
}

void NumberRange::Narrow(const NumberRange& other) {
  if (other.low) RaiseLow(*other.low);
  if (other.high) LowerHigh(*other.high);
  divisors.insert(divisors.end(), other.divisors.begin(), other.divisors.end());
}

bool NumberRange::Spans(const Decimal& value) const {
  return (!low || (low->exclusive ? value > low->value : value >= low->value)) &&
         (!high || (high->exclusive ? value < high->value : value <= high->value));
}

bool NumberRange::SpansAny(bool only_whole) const {
  if (!low || !high) return true;
  return only_whole ? Spans(low->value.RoundUp(0, low->exclusive)) : low->value < high->value || Spans(low->value);
}

Expr Numerals(Expressions& expressions, const NumberRange& range, bool only_whole) {
  NumeralWriter writer(expressions, range.divisors, only_whole);
  const Expr positive = writer.Sizes(range.low, range.high, /*with_zero=*/true);
  // Programs write -0.0, and it is 0 to a validator.
  const bool has_negatives = !range.low || range.low->value.negative;
  const Expr negative = has_negatives ? writer.Sizes(Mirrored(range.high), Mirrored(range.low), !only_whole) : kNothing;
  return expressions.Or({positive, expressions.Join(expressions.Range('-', '-'), negative)});
}

}  // namespace lodger::grammar
