#include "common/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>

#include "common/failure.h"

namespace lodger::app {
namespace {

std::string HexByte(uint8_t byte) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  return {kDigits[byte >> 4], kDigits[byte & 15]};
}

void AppendPrintable(std::string& out, std::string_view bytes, Character c) {
  if (c.valid && c.code >= 0x20 && (c.code < 0x7f || c.code > 0x9f)) {
    out += bytes;
  } else {
    out += "\\x" + HexByte(c.valid ? c.code : bytes[0]);
  }
}

size_t CountCharacters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

Character CharacterAt(std::string_view text, size_t at) {
  constexpr Character kBroken = {0xfffd, 1, false};
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[at]);
  if (lead < 0x80) return {lead, 1, true};
  const size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc0 || lead > 0xf4 || size > text.size() - at) return kBroken;
  char32_t code = lead & (0x7f >> size);
  for (size_t i = 1; i < size; ++i) {
    if ((text[at + i] & 0xc0) != 0x80) return kBroken;
    code = code << 6 | (text[at + i] & 0x3f);
  }
  if (code < kSmallest[size] || code > 0x10ffff || IsSurrogate(code)) return kBroken;
  return {code, size, true};
}

void AppendUtf8(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xff80 >> tail) | (code >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

void RequireUtf8(std::string_view text, const std::string& source) {
  size_t line = 1;
  for (size_t at = 0; at < text.size();) {
    const Character c = CharacterAt(text, at);
    if (!c.valid) {
      throw Failure(source + " is not valid UTF-8: line " + Grouped(line) + " has the byte 0x" + HexByte(text[at]) +
                    ". It may be in an older encoding, such as Windows-1252; convert it to UTF-8.");
    }
    line += c.code == '\n' ? 1 : 0;
    at += c.size;
  }
}

std::string Printable(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size();) {
    const Character c = CharacterAt(text, at);
    if (c.code == '\n' || c.code == '\t') {
      out += text[at];
    } else if (!text.substr(at).starts_with("\r\n")) {
      AppendPrintable(out, text.substr(at, c.size), c);
    }
    at += c.size;
  }
  return out;
}

std::string OneLine(std::string_view text, size_t max_characters) {
  std::string out;
  for (size_t at = 0, count = 0; at < text.size(); ++count) {
    if (count == max_characters) return out + "...";
    const Character c = CharacterAt(text, at);
    if (c.code == '\n') {
      out += "\\n";
    } else {
      AppendPrintable(out, text.substr(at, c.size), c);
    }
    at += c.size;
  }
  return out;
}

std::string Lowercase(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return out;
}

std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

std::string Join(std::span<const std::string> parts, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < parts.size(); ++i) out.append(i == 0 ? "" : separator).append(parts[i]);
  return out;
}

std::string JoinIds(std::span<const int32_t> ids, char separator) {
  std::string out;
  for (const int32_t id : ids) {
    if (!out.empty()) out += separator;
    out += std::to_string(id);
  }
  return out;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::string Fixed(double number, int decimals) {
  std::array<char, 400> digits{};  // the largest double has 309 before the point
  std::snprintf(digits.data(), digits.size(), "%.*f", decimals, number);
  return digits.data();
}

std::string Grouped(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t at = digits.size(); at > 3;) digits.insert(at -= 3, 1, ',');
  return digits;
}

std::string ByteSize(uint64_t bytes) {
  constexpr std::array<const char*, 4> kUnits = {" kB", " MB", " GB", " TB"};
  if (bytes < 1000) return std::to_string(bytes) + " B";
  double size = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; size >= 999.95 && unit + 1 < kUnits.size(); ++unit) size /= 1000;
  return Fixed(size, unit >= 2 ? 2 : 1) + kUnits[unit];
}

std::string Table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CountCharacters(row[i]));
  }
  std::string out;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - CountCharacters(row[i]), ' ');
      const bool right = i < alignment.size() && alignment[i] == 'r';
      out += (right ? padding + row[i] : row[i] + padding) + "  ";
    }
    while (out.ends_with(' ')) out.pop_back();
    out += '\n';
  }
  return out;
}

}  // namespace lodger::app
