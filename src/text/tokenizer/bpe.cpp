#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "base/error.h"
#include "base/utf8.h"

namespace lodger::tokenizer {
namespace {

// A higher score gives a lower rank.
uint32_t RankOfScore(float score) {
  const auto bits = std::bit_cast<uint32_t>(score == 0 ? 0.0F : score);
  return bits >> 31 != 0 ? bits : 0x7fffffff - bits;
}

[[noreturn]] void FailOnMerge(uint32_t rank, std::string_view left, std::string_view right, std::string_view missing) {
  Fail(ErrorCode::kBadModel, "The tokenizer's merge ", rank, " joins ", Quoted(left), " and ", Quoted(right),
       ", but the vocabulary lacks ", Quoted(missing), ". Download the model again.");
}

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, const BpeOptions& options)
    : vocabulary_(std::move(vocabulary)), options_(options), first_merge_(vocabulary_.size(), kNoRank) {
  if (vocabulary_.size() == 0) Fail(ErrorCode::kBadModel, "The tokenizer's vocabulary is empty.");
  byte_tokens_.fill(kNoToken);
  for (size_t byte = 0; options.byte_fallback && byte < byte_tokens_.size(); ++byte) {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    byte_tokens_[byte] = vocabulary_.Find(Concat("<0x", kDigits[byte / 16], kDigits[byte % 16], '>'));
  }
}

void Bpe::ReserveMerges(size_t count) {
  if (count > kMaxMerges) {
    Fail(ErrorCode::kLimit, "The tokenizer has ", Grouped(count), " merges, but the limit is ", Grouped(kMaxMerges),
         ".");
  }
  merges_.reserve(count);
}

int32_t Bpe::FindMerged(std::string_view left, std::string_view right) const {
  // Merges mostly come in the order of the tokens that they give.
  for (const int32_t id : {last_merged_ + 1, last_merged_}) {
    if (id == vocabulary_.size() || vocabulary_.has_duplicates()) continue;
    const std::string_view spelling = vocabulary_.spelling(id);
    if (spelling.size() == left.size() + right.size() && spelling.starts_with(left) && spelling.ends_with(right)) {
      return id;
    }
  }
  return vocabulary_.Find(std::string(left).append(right));
}

void Bpe::AddMerge(std::string_view left, std::string_view right) {
  const auto rank = static_cast<uint32_t>(merges_.size());
  const int32_t merged = FindMerged(left, right);
  if (merged == kNoToken) FailOnMerge(rank, left, right, Concat(left, right));
  last_merged_ = merged;
  // Of a repeated merge the last stands, as in `tokenizers`.
  for (uint32_t* link = &first_merge_[merged]; *link != kNoRank; link = &merges_[*link].next) {
    if (merges_[*link].left_bytes == left.size()) {
      *link = merges_[*link].next;
      break;
    }
  }
  merges_.push_back({static_cast<uint32_t>(left.size()), first_merge_[merged]});
  first_merge_[merged] = rank;
}

void Bpe::AddMerge(std::string_view both) {
  const size_t space = both.find(' ');
  if (space == std::string_view::npos) {
    Fail(ErrorCode::kBadModel, "The tokenizer's merge ", merges_.size(), " is ", Quoted(both),
         ", which is not two tokens with a space between them. Download the model again.");
  }
  AddMerge(both.substr(0, space), both.substr(space + 1));
}

void Bpe::CheckMergeParts() const {
  for (int32_t id = 0; id < vocabulary_.size(); ++id) {
    for (uint32_t rank = first_merge_[id]; rank != kNoRank; rank = merges_[rank].next) {
      const std::string_view left = vocabulary_.spelling(id).substr(0, merges_[rank].left_bytes);
      const std::string_view right = vocabulary_.spelling(id).substr(left.size());
      for (const std::string_view part : {left, right}) {
        if (vocabulary_.Find(part) == kNoToken) FailOnMerge(rank, left, right, part);
      }
    }
  }
}

void Bpe::SetScores(std::vector<float> scores) {
  const auto bad = std::find_if(scores.begin(), scores.end(), [](float score) { return std::isnan(score); });
  if (bad != scores.end()) {
    Fail(ErrorCode::kBadModel, "The score of token ", bad - scores.begin(),
         " is not a number. Download the model again.");
  }
  scores_ = std::move(scores);
}

std::vector<std::pair<std::string_view, std::string_view>> Bpe::Merges() const {
  std::vector<std::pair<std::string_view, std::string_view>> merges(merges_.size());
  for (int32_t id = 0; id < vocabulary_.size(); ++id) {
    for (uint32_t rank = first_merge_[id]; rank != kNoRank; rank = merges_[rank].next) {
      const std::string_view both = vocabulary_.spelling(id);
      merges[rank] = {both.substr(0, merges_[rank].left_bytes), both.substr(merges_[rank].left_bytes)};
    }
  }
  std::erase_if(merges, [](const auto& merge) { return merge.first.empty(); });
  return merges;
}

int32_t Bpe::CharacterToken(std::string_view character) const {
  const int32_t id = vocabulary_.Find(character);
  // A control token of one character stands in for that character only where nothing else could.
  return id != kNoToken && options_.byte_fallback && vocabulary_.is_control(id) ? kNoToken : id;
}

uint32_t Bpe::Rank(int32_t left, int32_t right, int32_t merged) const {
  if (merged == kNoToken || vocabulary_.is_control(merged)) return kNoRank;
  if (!scores_.empty()) {
    const auto is_text = [&](int32_t id) {
      return vocabulary_.kind(id) == TokenKind::kNormal || vocabulary_.kind(id) == TokenKind::kAdded;
    };
    return is_text(left) && is_text(right) && is_text(merged) ? RankOfScore(scores_[merged]) : kNoRank;
  }
  const size_t left_bytes = vocabulary_.spelling(left).size();
  uint32_t rank = first_merge_[merged];
  while (rank != kNoRank && merges_[rank].left_bytes != left_bytes) rank = merges_[rank].next;
  return rank;
}

void Bpe::Encoder::Push(int32_t id) {
  const auto index = static_cast<uint32_t>(symbols_.size());
  if (index > 0) symbols_.back().next = index;
  symbols_.push_back({id, index > 0 ? index - 1 : kNone, kNone, kNoRank, kNoToken});
}

bool Bpe::Encoder::PushBytes(std::string_view character) {
  const auto token = [&](char byte) { return bpe_.byte_token(static_cast<uint8_t>(byte)); };
  if (std::any_of(character.begin(), character.end(), [&](char byte) { return token(byte) == kNoToken; })) return false;
  for (const char byte : character) Push(token(byte));
  return true;
}

void Bpe::Encoder::PushCharacters(std::string_view word) {
  const BpeOptions& options = bpe_.options_;
  // As in `tokenizers`, an unknown token waits for the next character of the vocabulary, even past byte tokens.
  bool unknown_waits = false;
  for (size_t at = 0; at < word.size();) {
    const std::string_view character = word.substr(at, DecodeUtf8(word, at).size);
    at += character.size();
    if (const int32_t id = bpe_.CharacterToken(character); id != kNoToken) {
      if (std::exchange(unknown_waits, false)) Push(options.unknown);
      Push(id);
    } else if (!PushBytes(character) && options.unknown != kNoToken) {
      if (std::exchange(unknown_waits, true) && !options.fuse_unknown) Push(options.unknown);
    }
  }
  if (unknown_waits) Push(options.unknown);
}

void Bpe::Encoder::Offer(uint32_t index) {
  Symbol& symbol = symbols_[index];
  symbol.rank = kNoRank;
  if (symbol.next == kNone) return;
  const Vocabulary& vocabulary = bpe_.vocabulary_;
  const int32_t right = symbols_[symbol.next].id;
  joined_.clear();
  symbol.merged = vocabulary.Find(joined_.append(vocabulary.spelling(symbol.id)).append(vocabulary.spelling(right)));
  symbol.rank = bpe_.Rank(symbol.id, right, symbol.merged);
  if (symbol.rank == kNoRank) return;
  queue_.push_back(uint64_t{symbol.rank} << 32 | index);
  std::push_heap(queue_.begin(), queue_.end(), std::greater<>());
}

uint32_t Bpe::Encoder::Merge(std::string_view word, std::vector<int32_t>& ids) {
  symbols_.clear();
  PushCharacters(word);
  for (uint32_t index = 0; index < symbols_.size(); ++index) Offer(index);
  uint32_t last_rank = kNoRank;
  while (!queue_.empty()) {
    std::pop_heap(queue_.begin(), queue_.end(), std::greater<>());
    const uint64_t best = queue_.back();
    queue_.pop_back();
    const auto index = static_cast<uint32_t>(best);
    Symbol& symbol = symbols_[index];
    if (symbol.rank != best >> 32) continue;
    last_rank = symbol.rank;
    Symbol& absorbed = symbols_[symbol.next];
    absorbed.rank = kNoRank;
    symbol.id = symbol.merged;
    symbol.next = absorbed.next;
    if (symbol.next != kNone) symbols_[symbol.next].previous = index;
    Offer(index);
    if (symbol.previous != kNone) Offer(symbol.previous);
  }
  for (uint32_t index = 0; index < symbols_.size(); index = symbols_[index].next) ids.push_back(symbols_[index].id);
  return last_rank;
}

void Bpe::Encoder::Encode(std::string_view word, std::vector<int32_t>& ids) {
  const int32_t whole = bpe_.options_.ignore_merges ? bpe_.vocabulary_.Find(word) : kNoToken;
  if (whole != kNoToken && !bpe_.vocabulary_.is_control(whole) && bpe_.vocabulary_.kind(whole) != TokenKind::kUnused) {
    ids.push_back(whole);
  } else {
    Merge(word, ids);
  }
}

}  // namespace lodger::tokenizer
