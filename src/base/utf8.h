// Reading and writing UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lodger {

inline constexpr char32_t kReplacementCharacter = 0xfffd;

struct Utf8Char {
  char32_t code;  // U+FFFD unless valid
  size_t size;    // at least 1; for broken input, the longest prefix that could have begun a character
  bool valid;
  bool cut_short;  // not valid only because the text ends here
};

// Reads the character at byte `at`, which must lie inside `text`. Surrogates and overlong forms are not valid.
Utf8Char DecodeUtf8(std::string_view text, size_t at);

void AppendUtf8(std::string& out, char32_t code);

// The offset of the first byte that is not valid UTF-8, or npos.
size_t FindBrokenUtf8(std::string_view text);

// Replaces each broken sequence with U+FFFD, as Python's errors="replace" does.
std::string RepairUtf8(std::string_view text);

// Changes only A to Z, whatever the locale.
std::string AsciiLower(std::string_view text);

// The text of a file as people save it: drops a UTF-8 byte order mark and converts UTF-16 that starts with one.
// Throws kInvalidArgument, naming `source`, if the result is not valid UTF-8.
std::string DecodeTextFile(std::string_view bytes, std::string_view source);

}  // namespace lodger
