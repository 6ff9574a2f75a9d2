#include "text/grammar/decimal.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace lodger::grammar {
namespace {

// From 2^53 on a real is written in full, since validators compare it with whole numbers by its exact value.
Decimal DecimalOfJson(const Json& number) {
  std::string text;
  if (number.is_real()) {
    std::array<char, 400> buffer{};
    const double value = number.AsNumber("A number");
    char* const last = buffer.data() + buffer.size();
    const bool large = value >= 0x1p53 || value <= -0x1p53;
    text.assign(buffer.data(), large ? std::to_chars(buffer.data(), last, value, std::chars_format::fixed, 0).ptr
                                     : std::to_chars(buffer.data(), last, value, std::chars_format::fixed).ptr);
  } else {
    text = number.Dump();
  }
  const bool negative = text.starts_with('-');
  const size_t point = text.find('.');
  const auto places = static_cast<int32_t>(point == std::string::npos ? 0 : text.size() - point - 1);
  std::erase_if(text, [](char c) { return c == '-' || c == '.'; });
  return {negative, std::move(text), -places};
}

}  // namespace

Decimal::Decimal(const Json& number) : Decimal(DecimalOfJson(number)) {}

Decimal::Decimal(bool is_negative, std::string all_digits, int32_t power) : digits(std::move(all_digits)) {
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return;
  const size_t kept = digits.find_last_not_of('0') + 1;
  negative = is_negative;
  exponent = power + static_cast<int32_t>(digits.size() - kept);
  digits.resize(kept);
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (negative != other.negative) return other.negative <=> negative;
  const Decimal& a = negative ? other : *this;
  const Decimal& b = negative ? *this : other;
  if (a.is_zero() || b.is_zero()) return a.digits.size() <=> b.digits.size();
  return a.order() != b.order() ? a.order() <=> b.order() : a.digits.compare(b.digits) <=> 0;
}

std::string Decimal::Scaled(int32_t places, size_t width) const {
  std::string scaled = digits;
  if (!is_zero()) scaled.resize(static_cast<size_t>(std::max(order() + places, 0)), '0');
  scaled.insert(0, width - std::min(width, scaled.size()), '0');
  return scaled;
}

Decimal Decimal::RoundUp(int32_t places, bool strictly) const {
  const bool fits = exponent >= -places;
  std::string scaled = "0" + Scaled(places);
  // Dropping a negative number's digits has moved it up already.
  if (fits ? strictly : !negative) {
    size_t at = scaled.size() - 1;
    for (; scaled[at] == (negative ? '0' : '9'); --at) scaled[at] = negative ? '9' : '0';
    scaled[at] = static_cast<char>(scaled[at] + (negative ? -1 : 1));
  }
  return {negative, std::move(scaled), -places};
}

}  // namespace lodger::grammar
