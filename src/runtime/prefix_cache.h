// Finished sequences, kept so that a request which begins as one of them did need not compute that part again.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/sequence.h"

namespace lodger {

class PrefixCache {
 public:
  static constexpr size_t kMaxSequences = 4;

  // The sequences hold at most `max_tokens` together. Those used longest ago go first.
  PrefixCache(BlockPool& pool, int32_t max_tokens);

  // A fork that holds as much of the start of `tokens` as any sequence of that kind can give, which may be nothing. If
  // `tokens` part from a sequence far from any checkpoint, the fork will keep one there.
  Sequence Find(std::span<const int32_t> tokens, bool is_long) const;
  void Keep(Sequence sequence) noexcept;
  void Clear() noexcept { sequences_.clear(); }

 private:
  BlockPool& pool_;
  int32_t max_tokens_;
  std::vector<Sequence> sequences_;  // the most recent last
};

}  // namespace lodger
