#include "runtime/prefix_cache.h"

#include <algorithm>

namespace lodger {
namespace {

bool Covers(const Sequence& whole, const Sequence& part) { return whole.ReusablePrefix(part.tokens()) == part.size(); }

}  // namespace

PrefixCache::PrefixCache(int32_t max_tokens) : max_tokens_(max_tokens) { sequences_.reserve(kMaxSequences + 1); }

std::optional<Sequence> PrefixCache::Find(std::span<const int32_t> tokens) const {
  const Sequence* best = nullptr;
  int32_t best_length = 0;
  for (const Sequence& sequence : sequences_) {
    if (const int32_t length = sequence.ReusablePrefix(tokens); length > best_length) {
      best = &sequence;
      best_length = length;
    }
  }
  return best != nullptr ? std::optional(best->Fork(best_length)) : std::nullopt;
}

void PrefixCache::Keep(Sequence sequence) noexcept {
  if (sequence.size() == 0) return;
  const auto longer =
      std::find_if(sequences_.begin(), sequences_.end(), [&](const Sequence& kept) { return Covers(kept, sequence); });
  if (longer != sequences_.end()) {
    std::rotate(longer, longer + 1, sequences_.end());
    return;
  }
  std::erase_if(sequences_, [&](const Sequence& kept) { return Covers(sequence, kept); });
  sequence.ShrinkToFit();
  sequences_.push_back(std::move(sequence));

  int64_t total = 0;
  for (const Sequence& kept : sequences_) total += kept.size();
  while (sequences_.size() > kMaxSequences || total > max_tokens_) {
    total -= sequences_.front().size();
    sequences_.erase(sequences_.begin());
  }
}

}  // namespace lodger
