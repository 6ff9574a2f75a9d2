// Finished sequences, kept so that a request which begins as one of them did need not compute that part again.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/pages.h"

namespace lodger {

class PrefixCache {
 public:
  static constexpr size_t kMaxSequences = 4;

  // The sequences hold at most `max_tokens` together. Those used longest ago go first.
  explicit PrefixCache(int32_t max_tokens);

  // A fork that holds as much of the start of `tokens` as any sequence does, unless that is nothing.
  std::optional<Sequence> Find(std::span<const int32_t> tokens) const;
  void Keep(Sequence sequence) noexcept;
  bool empty() const { return sequences_.empty(); }
  void Clear() noexcept { sequences_.clear(); }

 private:
  int32_t max_tokens_;
  std::vector<Sequence> sequences_;  // the most recent last
};

}  // namespace lodger
