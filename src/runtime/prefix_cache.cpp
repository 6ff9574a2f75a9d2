#include "runtime/prefix_cache.h"

#include <algorithm>

namespace lodger {
namespace {

// Rereading fewer tokens than this is not worth a checkpoint's memory and its pass over the weights.
constexpr int32_t kWorthACheckpoint = 64;

// Whether `whole` can go on from the first `length` tokens of `part`.
bool Serves(const Sequence& whole, const Sequence& part, int32_t length) {
  return whole.CommonPrefix(part.tokens()) >= length && whole.Resumable(length) == length;
}

bool Covers(const Sequence& whole, const Sequence& part) {
  return whole.is_long() == part.is_long() && Serves(whole, part, part.size()) &&
         Serves(whole, part, part.last_checkpoint());
}

bool Replaces(const Sequence& newer, const Sequence& older) {
  if (newer.is_long() != older.is_long()) return false;
  if (newer.CommonPrefix(older.tokens()) == older.size()) return true;
  // A reply that has been rewritten or made again is not worth a recurrent block of its own.
  return older.is_recurrent() && older.last_checkpoint() > 0 && Serves(newer, older, older.last_checkpoint());
}

}  // namespace

PrefixCache::PrefixCache(BlockPool& pool, int32_t max_tokens) : pool_(pool), max_tokens_(max_tokens) {
  sequences_.reserve(kMaxSequences + 1);
}

Sequence PrefixCache::Find(std::span<const int32_t> tokens, bool is_long) const {
  const Sequence* best = nullptr;
  int32_t best_length = 0;
  int32_t parting = 0;  // the last place at which a kept sequence and `tokens` go on differently
  for (const Sequence& sequence : sequences_) {
    if (sequence.is_long() != is_long) continue;
    const int32_t match = sequence.CommonPrefix(tokens);
    if (match < sequence.size() && match < std::ssize(tokens)) parting = std::max(parting, match);
    if (const int32_t length = sequence.Resumable(match); length > 0 && length >= best_length) {
      best = &sequence;
      best_length = length;
    }
  }
  Sequence fork = best != nullptr ? best->Fork(best_length) : Sequence(pool_, is_long);
  // Where two texts have parted, a third is likely to: after a system prompt, or where a template rewrites.
  if (parting >= best_length && parting - fork.last_checkpoint() >= kWorthACheckpoint) fork.Checkpoint(parting);
  return fork;
}

void PrefixCache::Keep(Sequence sequence) noexcept {
  sequence.RollBack(sequence.size());
  if (sequence.size() == 0) return;
  const auto longer =
      std::find_if(sequences_.begin(), sequences_.end(), [&](const Sequence& kept) { return Covers(kept, sequence); });
  if (longer != sequences_.end()) {
    std::rotate(longer, longer + 1, sequences_.end());
    return;
  }
  std::erase_if(sequences_, [&](const Sequence& kept) { return Replaces(sequence, kept); });
  sequences_.push_back(std::move(sequence));

  int64_t total = 0;
  for (const Sequence& kept : sequences_) total += kept.size();
  while (sequences_.size() > kMaxSequences || total > max_tokens_) {
    total -= sequences_.front().size();
    sequences_.erase(sequences_.begin());
  }
}

}  // namespace lodger
