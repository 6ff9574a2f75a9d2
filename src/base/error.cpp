#include "base/error.h"

#include <array>
#include <charconv>

#include "base/utf8.h"

namespace lodger {
namespace {

template <class Real>
void AppendReal(std::string& out, Real value) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

}  // namespace

namespace detail {
void AppendPart(std::string& out, std::string_view part) { out += part; }
void AppendPart(std::string& out, char part) { out += part; }
void AppendPart(std::string& out, double part) { AppendReal(out, part); }
void AppendPart(std::string& out, float part) { AppendReal(out, part); }
}  // namespace detail

std::string Grouped(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kShownBytes = 100;
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out = "\"";
  size_t at = 0;
  while (at < text.size() && at < kShownBytes) {
    const Utf8Char next = DecodeUtf8(text, at);
    const bool control = next.code < 0x20 || (next.code >= 0x7f && next.code < 0xa0);
    for (const char byte : text.substr(at, next.size)) {
      const auto bits = static_cast<unsigned char>(byte);
      out += next.valid && !control ? std::string(1, byte) : Concat("\\x", kHex[bits >> 4], kHex[bits & 15]);
    }
    at += next.size;
  }
  return out + (at < text.size() ? "...\"" : "\"");
}

}  // namespace lodger
