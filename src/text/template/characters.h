// Python's view of characters: white space, classes and case.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "text/template/text.h"

namespace lodger::jinja {

constexpr bool IsAsciiDigit(char byte) { return byte >= '0' && byte <= '9'; }
constexpr bool IsAsciiLetter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

bool IsSpace(char32_t code);
bool IsPrintable(char32_t code);
bool IsLetter(char32_t code);
bool IsDecimal(char32_t code);
bool IsNumeric(char32_t code);
bool IsLower(char32_t code);
bool IsUpper(char32_t code);
bool IsCased(char32_t code);

// The offset of the first character from `at` on that is no white space.
size_t SkipSpace(std::string_view text, size_t at);
std::string_view WithoutTrailingSpace(std::string_view text);

enum class Case : uint8_t {
  kLower,
  kUpper,
  kCapitalized,
  kTitle,       // str.title: a word is a run of cased letters
  kJinjaTitle,  // the filter: a word follows white space, a dash or an opening bracket
};

void AppendInCase(Text& out, TextView text, Case wanted);

}  // namespace lodger::jinja
