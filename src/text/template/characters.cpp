#include "text/template/characters.h"

#include <string>

#include "base/utf8.h"
#include "text/template/value.h"
#include "text/unicode/unicode.h"

namespace lodger::jinja {
namespace {

using unicode::Category;
using unicode::CategoryOf;

bool IsIn(char32_t code, char32_t first, char32_t last) { return code >= first && code <= last; }

bool IsCaseIgnorable(char32_t code) {
  constexpr std::u32string_view kWithinWords =
      U"'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a";
  const Category category = CategoryOf(code);
  return category == Category::kMn || category == Category::kMe || category == Category::kCf ||
         category == Category::kLm || category == Category::kSk || kWithinWords.find(code) != kNowhere;
}

// Whether the capital sigma from `begin` to `end` closes a word, and so has its own lower case.
bool IsFinalSigma(std::string_view text, size_t begin, size_t end) {
  char32_t before = 0;
  do {
    if (begin == 0) return false;
    begin = PreviousCharacter(text, begin);
    before = DecodeUtf8(text, begin).code;
  } while (IsCaseIgnorable(before));
  while (end < text.size() && IsCaseIgnorable(DecodeUtf8(text, end).code)) end = NextCharacter(text, end);
  return IsCased(before) && (end == text.size() || !IsCased(DecodeUtf8(text, end).code));
}

void AppendTitleCase(std::string& out, char32_t code) {
  // The Latin digraphs come in threes: upper, title, lower.
  if (IsIn(code, 0x1c4, 0x1cc)) return AppendUtf8(out, 0x1c5 + (code - 0x1c4) / 3 * 3);
  if (IsIn(code, 0x1f1, 0x1f3)) return AppendUtf8(out, 0x1f2);
  if (IsIn(code, 0x10d0, 0x10ff)) return AppendUtf8(out, code);  // Georgian has capitals, but not for titles
  std::string upper;
  unicode::AppendUpper(upper, code);
  size_t at = NextCharacter(upper, 0);
  if (at < upper.size() && (code == 0x149 || IsIn(code, 0x1f80, 0x1fff))) {
    std::string letter;
    AppendUtf8(letter, code);
    Unsupported("the title case of ", Quoted(letter));
  }
  out.append(upper, 0, at);
  for (; at < upper.size(); at = NextCharacter(upper, at)) unicode::AppendLower(out, DecodeUtf8(upper, at).code);
}

}  // namespace

bool IsSpace(char32_t code) { return IsIn(code, 0x1c, 0x20) || unicode::IsWhiteSpace(code); }
bool IsPrintable(char32_t code) { return IsIn(code, ' ', '~') || CategoryOf(code) < Category::kZs; }
bool IsLetter(char32_t code) { return CategoryOf(code) <= Category::kLo; }
bool IsDecimal(char32_t code) { return CategoryOf(code) == Category::kNd; }
bool IsNumeric(char32_t code) { return CategoryOf(code) >= Category::kNd && CategoryOf(code) <= Category::kNo; }

bool IsLower(char32_t code) {
  return CategoryOf(code) == Category::kLl || code == 0xaa || code == 0xba || IsIn(code, 0x2b0, 0x2b8) ||
         IsIn(code, 0x2170, 0x217f) || IsIn(code, 0x24d0, 0x24e9);
}

bool IsUpper(char32_t code) {
  return CategoryOf(code) == Category::kLu || IsIn(code, 0x2160, 0x216f) || IsIn(code, 0x24b6, 0x24cf);
}

bool IsCased(char32_t code) { return IsLower(code) || IsUpper(code) || CategoryOf(code) == Category::kLt; }

size_t SkipSpace(std::string_view text, size_t at) {
  while (at < text.size() && IsSpace(DecodeUtf8(text, at).code)) at = NextCharacter(text, at);
  return at;
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  while (!text.empty()) {
    const size_t last = PreviousCharacter(text, text.size());
    if (!IsSpace(DecodeUtf8(text, last).code)) break;
    text = text.substr(0, last);
  }
  return text;
}

void AppendInCase(Text& out, TextView text, Case wanted) {
  constexpr char32_t kCapitalSigma = 0x3a3;
  constexpr char32_t kFinalSigma = 0x3c2;
  constexpr std::u32string_view kBeforeWords = U"-({[<";
  bool starts_word = wanted != Case::kLower;
  std::string mapped;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text.bytes, at);
    mapped.clear();
    if (wanted == Case::kUpper || (starts_word && wanted == Case::kJinjaTitle)) {
      unicode::AppendUpper(mapped, next.code);
    } else if (starts_word) {
      AppendTitleCase(mapped, next.code);
    } else if (next.code == kCapitalSigma && IsFinalSigma(text.bytes, at, at + next.size)) {
      AppendUtf8(mapped, kFinalSigma);
    } else {
      unicode::AppendLower(mapped, next.code);
    }
    out.Append(mapped, text.trusted(at));
    at += next.size;
    starts_word = (wanted == Case::kTitle && !IsCased(next.code)) ||
                  (wanted == Case::kJinjaTitle && (IsSpace(next.code) || kBeforeWords.find(next.code) != kNowhere));
  }
}

}  // namespace lodger::jinja
