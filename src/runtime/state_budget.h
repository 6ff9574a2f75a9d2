// How much memory a model's state may take, running and kept together, and what a sequence needs of it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "plan/plan.h"

namespace lodger {

using BlockCounts = std::array<int32_t, kStateKinds>;

// The most tokens, up to `limit`, that fit; 0 if none do. If some number fits, so does every smaller one.
template <class Fits>
int32_t LongestThat(int32_t limit, Fits fits) {
  int32_t longest = 0;
  for (auto step = static_cast<int32_t>(std::bit_floor(static_cast<uint32_t>(limit))); step > 0; step /= 2) {
    if (step <= limit - longest && fits(longest + step)) longest += step;
  }
  return longest;
}

class StateBudget {
 public:
  StateBudget() = default;
  explicit StateBudget(const Plan& plan, uint64_t limit_bytes = UINT64_MAX);
  // Always enough for a full context. `available_bytes` is before the model took any.
  static StateBudget Default(const Plan& plan, std::optional<uint64_t> available_bytes);

  uint64_t limit_bytes() const { return limit_bytes_; }
  // The most tokens that one sequence can have within the limit and the context.
  int32_t longest() const { return longest_; }

  // The most that a sequence of this length fills, its checkpoints included.
  uint64_t FilledBytes(uint64_t tokens) const;
  // The same in whole pages, as the limit counts.
  uint64_t BytesFor(uint64_t tokens) const { return FilledBytes(RoundUp<uint64_t>(tokens, kPageTokens)); }
  // The same in blocks of each kind.
  BlockCounts BlocksFor(int32_t tokens) const;
  // Throws kContextFull if `tokens`, which the context holds, never fit. `what` begins the sentence.
  void RequireRoomFor(uint64_t tokens, std::string_view what) const;

 private:
  MemoryNeeds needs_;
  uint64_t most_window_tokens_ = 0;
  uint64_t limit_bytes_ = 0;
  int32_t longest_ = 0;
};

}  // namespace lodger
