// UTF-8, strings, and numbers for people to read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lodger::app {

struct Character {
  char32_t code;
  size_t size;  // 1 unless valid
  bool valid;
};

inline bool IsSurrogate(char32_t code) { return code >= 0xd800 && code < 0xe000; }

// Reads the UTF-8 character at byte `at`, which must lie inside `text`.
Character CharacterAt(std::string_view text, size_t at);

void AppendUtf8(std::string& out, char32_t code);

// Throws Failure, naming `source` and the place, unless `text` is valid UTF-8.
void RequireUtf8(std::string_view text, const std::string& source);

// Spells out whatever a terminal would obey, and broken UTF-8. Tabs and line ends stay.
std::string Printable(std::string_view text);

// Printable, on one line, and cut after `max_characters`.
std::string OneLine(std::string_view text, size_t max_characters = 200);

std::string Lowercase(std::string_view text);
std::string_view Trimmed(std::string_view text);
std::vector<std::string> Split(std::string_view text, char separator);
std::string Join(std::span<const std::string> parts, std::string_view separator);
std::string JoinIds(std::span<const int32_t> ids, char separator);

// The whole of `text` as a decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);

std::string Fixed(double number, int decimals);
// 91226112 becomes "91,226,112".
std::string Grouped(uint64_t number);
// 91226112 becomes "91.2 MB".
std::string ByteSize(uint64_t bytes);

// Lines up the cells in columns. Those whose letter in `alignment` is 'r' go to the right.
std::string Table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment = "");

}  // namespace lodger::app
