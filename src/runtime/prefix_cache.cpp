#include "runtime/prefix_cache.h"

#include <algorithm>

namespace lodger {
namespace {

// Whether `whole` can go on from the first `length` tokens of a text with which it has `common`.
bool Serves(const Sequence& whole, int32_t common, int32_t length) {
  return common >= length && whole.Resumable(length) == length;
}

bool Covers(const Sequence& whole, const Sequence& part) {
  if (!whole.ComputesLike(part)) return false;
  const int32_t common = CommonPrefix(whole.tokens(), part.tokens());
  return Serves(whole, common, part.size()) && Serves(whole, common, part.last_checkpoint());
}

// Whether one prompt is the other's chat with its oldest messages left out: where they part, it goes on with a later
// passage of the other, and it has the other's end.
bool Abridges(std::span<const int32_t> newer, std::span<const int32_t> older, size_t common) {
  constexpr size_t kPassage = 24;
  if (std::min(newer.size(), older.size()) < common + kPassage) return false;
  return !std::ranges::search(older.subspan(common), newer.subspan(common, kPassage)).empty() &&
         !std::ranges::search(newer.subspan(common), older.last(kPassage)).empty();
}

}  // namespace

PrefixCache::PrefixCache(BlockPool& pool, int32_t context) : pool_(pool), context_(context) {
  kept_.reserve(kMaxSequences + 1);
}

PrefixCache::Match PrefixCache::BestMatch(std::span<const int32_t> tokens, Sequence empty,
                                          std::span<const Sequence* const> running) const {
  const Sequence* best = nullptr;
  int32_t best_length = 0;
  int32_t parting = 0;
  const auto consider = [&](const Sequence& sequence) {
    if (!sequence.ComputesLike(empty)) return;
    const int32_t match = CommonPrefix(sequence.tokens(), tokens);
    if (match < sequence.size() && match < std::ssize(tokens)) parting = std::max(parting, match);
    if (const int32_t length = sequence.Resumable(match); length > 0 && length >= best_length) {
      best = &sequence;
      best_length = length;
    }
  };
  for (const Kept& kept : kept_) consider(kept.sequence);
  for (const Sequence* sequence : running) consider(*sequence);
  return {best != nullptr ? best->Fork(best_length) : std::move(empty), parting};
}

Sequence PrefixCache::FindKept(std::span<const int32_t> tokens, bool is_long, AdapterUse adapter) const {
  return BestMatch(tokens, Sequence(pool_, is_long, adapter), {}).fork;
}

Sequence PrefixCache::Find(std::span<const int32_t> tokens, bool is_long, std::span<const Sequence* const> running,
                           AdapterUse adapter) const {
  Match match = BestMatch(tokens, Sequence(pool_, is_long, adapter), running);
  Sequence fork = std::move(match.fork);
  // Where two texts have parted, a third is likely to: after a system prompt, or where a template rewrites.
  if (match.parting >= fork.size() && match.parting - fork.last_checkpoint() >= Sequence::kWorthACheckpoint) {
    fork.Checkpoint(match.parting);
  }
  return fork;
}

void PrefixCache::Keep(Sequence sequence, int32_t prompt, uint64_t begun) noexcept {
  sequence.RollBack(sequence.size());
  if (sequence.size() == 0) return;
  ++time_;
  const auto longer = std::ranges::find_if(kept_, [&](const Kept& kept) { return Covers(kept.sequence, sequence); });
  if (longer != kept_.end()) {
    longer->time = time_;
    longer->outdated = false;
    std::rotate(longer, longer + 1, kept_.end());
    return;
  }

  prompt = std::min(prompt, sequence.size());
  for (Kept& kept : kept_) {
    Sequence& older = kept.sequence;
    if (!older.ComputesLike(sequence)) continue;
    const int32_t common = CommonPrefix(sequence.tokens(), older.tokens());
    const bool earlier = kept.time <= begun;
    const bool answered_again = earlier && kept.prompt > 0 && Serves(sequence, common, kept.prompt);
    // A reply that has been rewritten or made again is not worth a recurrent block of its own.
    if (common == older.size() || (answered_again && older.is_recurrent())) {
      older.RollBack(0);
    } else if (earlier && !kept.outdated) {
      kept.outdated =
          answered_again || Abridges(sequence.tokens().first(prompt), older.tokens().first(kept.prompt), common);
    }
  }
  std::erase_if(kept_, [](const Kept& kept) { return kept.sequence.size() == 0; });
  kept_.push_back({std::move(sequence), prompt, time_});
  while (kept_.size() > kMaxSequences || HasTooManyOutdated()) kept_.erase(LeastWanted());
}

bool PrefixCache::GiveWay() noexcept {
  if (kept_.empty()) {
    const auto held = std::ranges::find_if(held_, [](const Sequence& sequence) { return sequence.size() > 0; });
    if (held == held_.end()) return false;
    held->RollBack(0);
    return true;
  }
  for (const uint64_t before = pool_.used_bytes(); !kept_.empty() && pool_.used_bytes() == before;) {
    const auto kept = LeastWanted();
    Sequence& sequence = kept->sequence;
    const int32_t last = sequence.size() - 1;
    sequence.RollBack(sequence.is_recurrent() ? last : last / kPageTokens * kPageTokens);
    kept->prompt = std::min(kept->prompt, sequence.size());
    if (sequence.size() == 0) kept_.erase(kept);
  }
  return true;
}

std::vector<PrefixCache::Kept>::iterator PrefixCache::LeastWanted() noexcept {
  const auto outdated = std::ranges::find(kept_, true, &Kept::outdated);
  return outdated != kept_.end() ? outdated : kept_.begin();
}

bool PrefixCache::HasTooManyOutdated() const noexcept {
  size_t count = 0;
  int64_t tokens = kept_.back().sequence.size();
  for (const Kept& kept : kept_) {
    if (!kept.outdated) continue;
    ++count;
    tokens += kept.sequence.size();
  }
  return count > kMaxOutdated || (count > 0 && tokens > context_);
}

}  // namespace lodger
