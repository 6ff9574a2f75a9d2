#include "text/tokenizer/pattern.h"

#include "base/error.h"
#include "base/utf8.h"
#include "text/unicode/unicode.h"

namespace lodger::tokenizer {

void CheckGrowth(size_t before, size_t after) {
  constexpr size_t kMaxFactor = 64;  // NFKC can reach 11
  constexpr size_t kFreeBytes = 4096;
  constexpr size_t kMaxBytes = size_t{1} << 31;  // offsets have 32 bits
  if (after > kMaxBytes || after > kFreeBytes + kMaxFactor * before) {
    Fail(ErrorCode::kLimit, "The tokenizer's steps turn ", Grouped(before), " bytes of text into ", Grouped(after),
         "; the limit is ", kMaxFactor, " times as many, and 2 GiB. Check its tokenizer.json.");
  }
}

Pattern::Pattern(Kind kind, std::string_view source) : kind_(kind), source_(source) {
  if (kind == Kind::kRegex) regex_.emplace(source);
  if (kind == Kind::kLiteral && source.empty()) Fail(ErrorCode::kBadModel, "The tokenizer has an empty pattern.");
}

void Pattern::FindAll(std::string_view text, std::vector<ByteRange>& matches) const {
  matches.clear();
  if (regex_) {
    regex_->FindAll(text, matches);
  } else if (kind_ == Kind::kLiteral) {
    for (size_t at = text.find(source_); at < text.size(); at = text.find(source_, at + source_.size())) {
      matches.push_back({at, at + source_.size()});
    }
  } else {
    auto* is_member = kind_ == Kind::kNumeric ? unicode::IsNumeric : unicode::IsPunctuation;
    if (kind_ == Kind::kWhiteSpace) is_member = unicode::IsWhiteSpace;
    for (size_t at = 0; at < text.size();) {
      const Utf8Char character = DecodeUtf8(text, at);
      if (is_member(character.code)) matches.push_back({at, at + character.size});
      at += character.size;
    }
  }
}

size_t SkipSpace(std::string_view text, size_t at) {
  while (at < text.size()) {
    const Utf8Char character = DecodeUtf8(text, at);
    if (!unicode::IsWhiteSpace(character.code)) break;
    at += character.size;
  }
  return at;
}

size_t TrailingSpace(std::string_view text) {
  while (!text.empty()) {
    const size_t last = LastCharacter(text);
    if (!unicode::IsWhiteSpace(DecodeUtf8(text, last).code)) break;
    text = text.substr(0, last);
  }
  return text.size();
}

size_t LastCharacter(std::string_view text) {
  for (size_t size = 2; size <= 4 && size <= text.size(); ++size) {
    if (DecodeUtf8(text, text.size() - size).size == size) return text.size() - size;
  }
  return text.size() - 1;
}

}  // namespace lodger::tokenizer
