#include "runtime/constraint.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/checked.h"
#include "base/error.h"

namespace lodger {

Constraint::Constraint(std::shared_ptr<const grammar::Grammar> grammar, std::vector<int32_t> end_tokens)
    : grammar_(std::move(grammar)), matcher_(grammar_), end_tokens_(std::move(end_tokens)) {}

bool Constraint::IsEnd(int32_t token) const { return std::ranges::count(end_tokens_, token) > 0; }

bool Constraint::Allows(int32_t token) { return (IsEnd(token) && matcher_.CanEnd()) || matcher_.Allows(token); }

void Constraint::Advance(int32_t token) {
  if (IsEnd(token) && matcher_.CanEnd()) return;
  matcher_.Advance(token);  // GBNF can name an end token
  taken_.push_back(token);
  if (!IsEnd(token) || matcher_.CanEnd()) return;
  Fail(ErrorCode::kInvalidArgument, "The grammar goes on after token ", token,
       ", which ends a reply. Remove that token, or what follows it.");
}

// The reply may never have the text that met the limit. A matcher does not survive one, so a new one catches up.
template <class Look>
auto Constraint::LookAhead(Look look) -> decltype(look()) {
  try {
    if (looks_ahead_) return look();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kLimit) throw;
    looks_ahead_ = false;
    matcher_ = grammar::Matcher(grammar_);
    for (const int32_t token : taken_) matcher_.Advance(token);
  }
  return {};
}

size_t Constraint::CountAllowed(std::span<const int32_t> tokens) {
  return LookAhead([&] { return matcher_.CountAllowed(tokens); });
}

std::vector<int32_t> Constraint::Forced() {
  constexpr size_t kMostBytes = 96;
  const std::string bytes = LookAhead([&] { return matcher_.Forced(kMostBytes); });
  std::vector<int32_t> tokens;
  for (std::string_view left = bytes; const std::optional<int32_t> token = matcher_.trie().LongestAtStartOf(left);) {
    tokens.push_back(*token);
    left.remove_prefix(matcher_.trie().Piece(*token).size());
  }
  return tokens;
}

void Constraint::Restrict(std::span<float> scores) {
  constexpr size_t kWordBits = 32;
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  // The weights may know more tokens than the tokenizer, or fewer.
  const std::span<const uint32_t> allowed = matcher_.Mask();
  mask_.assign(allowed.begin(), allowed.end());
  mask_.resize(DivideUp(scores.size(), kWordBits));
  for (const int32_t token : end_tokens_) {
    if (matcher_.CanEnd() && static_cast<size_t>(token) < scores.size()) grammar::SetBit(mask_, token);
  }
  for (size_t word = 0; word < mask_.size(); ++word) {
    const std::span<float> part =
        scores.subspan(word * kWordBits, std::min(kWordBits, scores.size() - word * kWordBits));
    if (mask_[word] == 0) {
      std::ranges::fill(part, kNever);
      continue;
    }
    for (uint32_t banned = ~mask_[word]; banned != 0; banned &= banned - 1) {
      if (const auto bit = static_cast<size_t>(std::countr_zero(banned)); bit < part.size()) part[bit] = kNever;
    }
  }
}

}  // namespace lodger
