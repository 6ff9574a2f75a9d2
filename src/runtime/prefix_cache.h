// Finished sequences, kept so that a request which begins as one of them did need not compute that part again.
//
// They share pages with each other and with running sequences, and stay until those need the memory. So that one chat
// does not fill it, a sequence whose chat has gone on another way is outdated, and few of those are kept.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "runtime/sequence.h"

namespace lodger {

class PrefixCache {
 public:
  static constexpr size_t kMaxSequences = 64;
  static constexpr size_t kMaxOutdated = 3;

  // The outdated sequences and the newest one have at most `context` tokens together.
  PrefixCache(BlockPool& pool, int32_t context);

  // A fork that holds as much of the start of `tokens` as any kept or `running` sequence of that kind can give, which
  // may be nothing. If `tokens` part from a sequence far from any checkpoint, the fork will keep one there.
  Sequence Find(std::span<const int32_t> tokens, bool is_long, std::span<const Sequence* const> running = {},
                AdapterUse adapter = {}) const;

  // As much of the start of `tokens` as a kept sequence can give, with no checkpoint but those that it has.
  Sequence FindKept(std::span<const int32_t> tokens, bool is_long, AdapterUse adapter) const;

  // Holds a sequence that is being saved or restored, over several steps. No request finds it.
  using Held = std::list<Sequence>::iterator;
  Held Hold(Sequence sequence) { return held_.insert(held_.end(), std::move(sequence)); }
  void Drop(Held held) noexcept { held_.erase(held); }

  // Counts the calls of Keep.
  uint64_t time() const { return time_; }
  // The sequence's reply follows its first `prompt` tokens. It outdates only what was kept before the time `begun`,
  // since any of the replies that ran together may be the one that is continued.
  void Keep(Sequence sequence, int32_t prompt, uint64_t begun) noexcept;

  // Cuts the ends off sequences until a block is free: outdated ones first, then those used longest ago. When none is
  // left, it empties one that is held. False if there was nothing to cut.
  bool GiveWay() noexcept;
  bool empty() const { return kept_.empty(); }
  void Clear() noexcept { kept_.clear(); }

 private:
  struct Kept {
    Sequence sequence;
    int32_t prompt = 0;
    uint64_t time = 0;
    bool outdated = false;
  };

  struct Match {
    Sequence fork;
    int32_t parting = 0;  // the last place at which a sequence and the tokens go on differently
  };

  Match BestMatch(std::span<const int32_t> tokens, Sequence empty, std::span<const Sequence* const> running) const;
  std::vector<Kept>::iterator LeastWanted() noexcept;
  bool HasTooManyOutdated() const noexcept;

  BlockPool& pool_;
  int32_t context_;
  uint64_t time_ = 0;
  std::vector<Kept> kept_;  // the most recent last
  std::list<Sequence> held_;
};

}  // namespace lodger
