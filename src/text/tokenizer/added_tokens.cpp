#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pattern.h"
#include "text/unicode/unicode.h"

namespace lodger::tokenizer {
namespace {

bool TouchesWord(std::string_view text, ByteRange range) {
  const auto is_word = [&](size_t at) { return unicode::IsWordCharacter(DecodeUtf8(text, at).code); };
  return (range.begin > 0 && is_word(LastCharacter(text.substr(0, range.begin)))) ||
         (range.end < text.size() && is_word(range.end));
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::sort(tokens_.begin(), tokens_.end(), [](const AddedToken& a, const AddedToken& b) {
    return a.content != b.content ? a.content < b.content : a.id < b.id;
  });
  const auto same = [](const AddedToken& a, const AddedToken& b) { return a.content == b.content; };
  tokens_.erase(std::unique(tokens_.begin(), tokens_.end(), same), tokens_.end());
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<uint8_t>(token.content.front()));
}

const AddedToken* AddedTokenFinder::LongestPrefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  // The candidates share the text's first `size` bytes and are longer than that.
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (size_t size = 0; size < text.size() && first != last; ++size) {
    const auto byte = static_cast<uint8_t>(text[size]);
    const auto byte_of = [size](const AddedToken& token) { return static_cast<uint8_t>(token.content[size]); };
    first = std::partition_point(first, last, [&](const AddedToken& token) { return byte_of(token) < byte; });
    last = std::partition_point(first, last, [&](const AddedToken& token) { return byte_of(token) == byte; });
    if (first != last && first->content.size() == size + 1) longest = &*first++;
  }
  return longest;
}

std::vector<AddedTokenFinder::Match> AddedTokenFinder::FindAll(std::string_view text, std::string_view trust) const {
  constexpr size_t kNowhere = std::string_view::npos;
  std::vector<Match> matches;
  size_t space_end = 0;  // of the last white space measured, so that a long run is read once
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = first_bytes_[static_cast<uint8_t>(text[at])] ? LongestPrefix(text.substr(at)) : nullptr;
    const auto has = [&](char mark) { return trust.substr(at, token->content.size()).find(mark) != kNowhere; };
    // A spelling that straddles the edge of trust must not hide a token that starts in it.
    while (token != nullptr && token->control && has(kTrusted) && has(kUntrusted)) {
      token = LongestPrefix(text.substr(at, token->content.size() - 1));
    }
    if (token == nullptr) {
      ++at;
      continue;
    }
    ByteRange range{at, at + token->content.size()};
    const bool counts = !(token->control && has(kUntrusted)) && !(token->single_word && TouchesWord(text, range));
    at = range.end;
    if (!counts) continue;
    const size_t done = matches.empty() ? 0 : matches.back().range.end;
    if (token->strip_left) {
      range.begin = done + (range.begin > done ? TrailingSpace(text.substr(done, range.begin - done)) : 0);
    }
    if (token->strip_right) range.end = space_end = SkipSpace(text, std::max(range.end, space_end));
    if (range.begin < range.end) matches.push_back({range, token->id});
  }
  return matches;
}

}  // namespace lodger::tokenizer
