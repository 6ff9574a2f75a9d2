#include "text/grammar/scanner.h"

#include <algorithm>
#include <charconv>

#include "base/utf8.h"
#include "text/grammar/expressions.h"

namespace lodger::grammar {

Scanner::Scanner(std::string_view text, std::string subject) : text_(text), subject_(std::move(subject)) {
  if (text.size() > kMaxBytes) Fail(ErrorCode::kLimit, subject_, " is longer than ", kMaxBytes >> 20, " MiB.");
  if (const size_t broken = FindBrokenUtf8(text); broken != std::string_view::npos) {
    at_ = broken;
    Refuse("is not valid UTF-8", "Save it as UTF-8.");
  }
}

bool Scanner::Take(std::string_view expected) {
  if (!rest().starts_with(expected)) return false;
  at_ += expected.size();
  return true;
}

std::string_view Scanner::TakeWhile(std::string_view characters) {
  const std::string_view taken = rest().substr(0, rest().find_first_not_of(characters));
  at_ += taken.size();
  return taken;
}

char32_t Scanner::TakeCharacter() {
  if (done()) Refuse("ends too early", "Close what is open.");
  const Utf8Char next = DecodeUtf8(text_, at_);
  at_ += next.size;
  return next.code;
}

std::optional<uint32_t> Scanner::TakeCount() {
  const std::string_view digits = TakeWhile("0123456789");
  if (digits.empty()) return std::nullopt;
  uint32_t count = kUnbounded;
  std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (count > kMaxCount) Refuse(Concat("has a number above ", Grouped(kMaxCount)), {}, ErrorCode::kLimit);
  return count;
}

char32_t Scanner::TakeHex(size_t min_digits, size_t max_digits) {
  const std::string_view digits = rest().substr(0, max_digits);
  uint32_t code = 0;
  const auto count =
      static_cast<size_t>(std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr - digits.data());
  if (count < min_digits) Refuse("has an escape with too few hexadecimal digits");
  if (code > kLastCharacter) Refuse("has an escape past U+10FFFF");
  at_ += count;
  return code;
}

void Scanner::CheckDepth(int depth) const {
  if (depth > kMaxDepth) Refuse(Concat("nests groups more than ", kMaxDepth, " deep"), {}, ErrorCode::kLimit);
}

void Scanner::Refuse(std::string_view problem, std::string_view fix, ErrorCode code) const {
  const std::string_view before = text_.substr(0, at_);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto column = 1 + std::ranges::count_if(line, [](char byte) { return (byte & 0xc0) != 0x80; });
  const bool has_lines = text_.find('\n') != std::string_view::npos;
  Fail(code, subject_, " ", problem, " at ",
       has_lines ? Concat("line ", 1 + std::ranges::count(before, '\n'), ", column ") : "character ", column,
       fix.empty() ? "." : ". ", fix);
}

}  // namespace lodger::grammar
