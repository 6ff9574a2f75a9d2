#include "base/utf8.h"

#include <cstring>

#include "base/error.h"

namespace lodger {
namespace {

std::string FromUtf16(std::string_view bytes, bool big_endian, std::string_view source) {
  if (bytes.size() % 2 != 0) Fail(ErrorCode::kInvalidArgument, source, " is UTF-16 text that is cut short.");
  const auto unit = [&](size_t at) -> char32_t {
    if (at >= bytes.size()) return 0;
    const char32_t first = static_cast<unsigned char>(bytes[at]);
    const char32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >> 10 == 0xd800 >> 10 && unit(at + 2) >> 10 == 0xdc00 >> 10) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    } else if (code >= 0xd800 && code < 0xe000) {
      Fail(ErrorCode::kInvalidArgument, source, " is UTF-16 text with half a character at byte ", at + 2, ".");
    }
    AppendUtf8(out, code);
  }
  return out;
}

size_t SkipAscii(std::string_view text, size_t at) {
  for (uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    if ((word & 0x8080808080808080U) != 0) break;
  }
  while (at < text.size() && static_cast<unsigned char>(text[at]) < 0x80) ++at;
  return at;
}

}  // namespace

Utf8Char DecodeUtf8(std::string_view text, size_t at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) return {lead, 1, true, false};
  if (lead < 0xc2 || lead > 0xf4) return {kReplacementCharacter, 1, false, false};
  const size_t size = 2 + size_t{lead >= 0xe0} + size_t{lead >= 0xf0};
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = 0x80;
  unsigned high = 0xbf;
  if (lead == 0xe0) low = 0xa0;
  if (lead == 0xf0) low = 0x90;
  if (lead == 0xed) high = 0x9f;
  if (lead == 0xf4) high = 0x8f;
  char32_t code = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xbf) {
    if (at + i == text.size()) return {kReplacementCharacter, i, false, true};
    const auto byte = static_cast<unsigned char>(text[at + i]);
    if (byte < low || byte > high) return {kReplacementCharacter, i, false, false};
    code = code << 6 | (byte & 0x3fU);
  }
  return {code, size, true, false};
}

void AppendUtf8(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + int{code >= 0x800} + int{code >= 0x10000};
  out += static_cast<char>((0xff80U >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
}

size_t FindBrokenUtf8(std::string_view text) {
  for (size_t at = SkipAscii(text, 0); at < text.size();) {
    const Utf8Char next = DecodeUtf8(text, at);
    if (!next.valid) return at;
    at = SkipAscii(text, at + next.size);
  }
  return std::string_view::npos;
}

std::string RepairUtf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text, at);
    AppendUtf8(out, next.code);
    at += next.size;
  }
  return out;
}

std::string AsciiLower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string DecodeTextFile(std::string_view bytes, std::string_view source) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return FromUtf16(bytes.substr(2), bytes[0] == '\xfe', source);
  }
  const size_t mark = bytes.starts_with("\xef\xbb\xbf") ? 3 : 0;
  if (const size_t broken = FindBrokenUtf8(bytes); broken != std::string_view::npos) {
    Fail(ErrorCode::kInvalidArgument, source, " is not valid UTF-8 at byte ", Grouped(broken), ". Save it as UTF-8.");
  }
  return std::string(bytes.substr(mark));
}

}  // namespace lodger
