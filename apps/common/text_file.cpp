#include "common/text_file.h"

#include "common/failure.h"
#include "common/text.h"

namespace lodger::app {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

std::string FromUtf16(std::string_view bytes, const std::string& source) {
  const size_t high = bytes[0] == '\xfe' ? 0 : 1;
  const auto unit = [&](size_t at) -> char32_t {
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  const auto broken = [&](size_t at) {
    return Failure(source + " starts as UTF-16, but is broken at byte " + Grouped(at) + ". Save it as UTF-8.");
  };
  if (bytes.size() % 2 != 0) throw broken(bytes.size() - 1);
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (IsSurrogate(code)) {
      if (code >= 0xdc00 || at + 2 == bytes.size() || (unit(at + 2) & 0xfc00) != 0xdc00) throw broken(at);
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    }
    AppendUtf8(text, code);
  }
  return text;
}

// A lone CR ends a line only in a file that has no LF. CR CR LF comes of converting a file twice.
std::string WithUnixLineEnds(std::string_view text) {
  const bool only_returns = text.find('\n') == std::string_view::npos;
  std::string out;
  out.reserve(text.size());
  for (const char c : text) {
    while (c == '\n' && out.ends_with('\r')) out.pop_back();
    out += c == '\r' && only_returns ? '\n' : c;
  }
  return out;
}

}  // namespace

std::string CleanTextFile(std::string_view bytes, const std::string& source) {
  std::string converted;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    converted = FromUtf16(bytes, source);
    bytes = converted;
  }
  if (bytes.find('\0') != std::string_view::npos) {
    throw Failure(source + " has zero bytes in it: it is binary data, UTF-32, or UTF-16 without a byte order mark. " +
                  "Save it as UTF-8 text.");
  }
  while (bytes.starts_with(kUtf8Mark)) bytes.remove_prefix(kUtf8Mark.size());
  std::string text = WithUnixLineEnds(bytes);
  RequireUtf8(text, source);
  return text;
}

}  // namespace lodger::app
