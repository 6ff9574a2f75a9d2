#include "text/template/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/json.h"
#include "text/template/characters.h"
#include "text/template/value.h"

namespace lodger::jinja {
namespace {

int DigitValue(char byte) {
  if (IsAsciiDigit(byte)) return byte - '0';
  return IsAsciiLetter(byte) ? (byte | 0x20) - 'a' + 10 : 36;
}

bool Take(std::string_view& text, std::string_view any_of) {
  if (text.empty() || any_of.find(text[0]) == kNowhere) return false;
  text.remove_prefix(1);
  return true;
}

// True for a minus.
bool TakeSign(std::string_view& text) { return !Take(text, "+") && Take(text, "-"); }

std::string TakeDigits(std::string_view& text, int base) {
  std::string digits;
  while (!text.empty()) {
    const size_t skip = !digits.empty() && text.size() > 1 && text[0] == '_' ? 1 : 0;
    if (DigitValue(text[skip]) >= base) break;
    digits += text[skip];
    text.remove_prefix(skip + 1);
  }
  return digits;
}

bool IsWord(std::string_view text, std::string_view word) {
  return std::equal(text.begin(), text.end(), word.begin(), word.end(), [](char a, char b) { return (a | 0x20) == b; });
}

}  // namespace

std::string SpellReal(double value) {
  if (std::isnan(value)) return "nan";
  const double size = std::fabs(value);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> buffer{};
  const auto result = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value,
                                    fixed ? std::chars_format::fixed : std::chars_format::scientific);
  std::string text(buffer.data(), result.ptr);
  if (fixed && text.find('.') == kNowhere) text += ".0";
  return text;
}

std::string SpellReal(double value, char style, int64_t precision) {
  constexpr int64_t kMaxPrecision = 400;
  constexpr size_t kOtherCharacters = 320;
  if (precision > kMaxPrecision) Unsupported("a precision of more than 400 digits");
  if (std::isnan(value)) return "nan";
  std::chars_format format = std::chars_format::general;
  if (style != 'g') format = style == 'e' ? std::chars_format::scientific : std::chars_format::fixed;
  std::string text(kOtherCharacters + precision, '\0');
  const auto result = std::to_chars(text.data(), text.data() + text.size(), value, format, static_cast<int>(precision));
  text.resize(result.ptr - text.data());
  return text;
}

std::string SpellDigits(uint64_t value, int base, size_t width) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (; value != 0 || text.size() < width; value /= base) text += kDigits[value % base];
  std::reverse(text.begin(), text.end());
  return text;
}

std::optional<int64_t> ParseInteger(std::string_view text, int base) {
  const bool negative = TakeSign(text);
  if (text.size() > 2 && text[0] == '0') {
    for (const auto& [letter, radix] : {std::pair{'b', 2}, {'o', 8}, {'x', 16}}) {
      if ((text[1] | 0x20) != letter || (base != 0 && base != radix)) continue;
      base = radix;
      text.remove_prefix(text[2] == '_' ? 3 : 2);
      break;
    }
  }
  if (base == 0) base = 10;
  const std::string digits = (negative ? "-" : "+") + TakeDigits(text, base);
  if (digits.size() == 1 || !text.empty()) return std::nullopt;
  int64_t value = 0;
  if (std::from_chars(digits.data() + (negative ? 0 : 1), digits.data() + digits.size(), value, base).ec !=
      std::errc()) {
    Unsupported("an integer beyond 64 bits");
  }
  return value;
}

std::optional<double> ParseReal(std::string_view text) {
  const double sign = TakeSign(text) ? -1 : 1;
  if (IsWord(text, "inf") || IsWord(text, "infinity")) return sign * std::numeric_limits<double>::infinity();
  if (IsWord(text, "nan")) return std::numeric_limits<double>::quiet_NaN();
  const std::string whole = TakeDigits(text, 10);
  const std::string fraction = Take(text, ".") ? TakeDigits(text, 10) : "";
  if (whole.empty() && fraction.empty()) return std::nullopt;

  // Respelled as JSON, because some standard libraries have no from_chars for doubles.
  const size_t first = whole.find_first_not_of('0');
  std::string json = Concat(first == kNowhere ? "0" : whole.substr(first), '.', fraction, '0');
  if (Take(text, "eE")) {
    json += TakeSign(text) ? "e-" : "e";
    json += TakeDigits(text, 10);
    if (!IsAsciiDigit(json.back())) return std::nullopt;
  }
  if (!text.empty()) return std::nullopt;
  return sign * Json::Parse(json, "a number", ErrorCode::kUnsupported).AsNumber("a number");
}

int64_t Truncate(double value) {
  if (std::isnan(value) || std::fabs(value) >= 0x1p63) Unsupported("an integer beyond 64 bits");
  return static_cast<int64_t>(value);
}

}  // namespace lodger::jinja
