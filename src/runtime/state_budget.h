// How much memory a model's state may take, running and kept together, and what a sequence needs of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "plan/plan.h"

namespace lodger {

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
  // Throws kContextFull if `tokens`, which the context holds, never fit. `what` begins the sentence.
  void RequireRoomFor(uint64_t tokens, std::string_view what) const;

 private:
  MemoryNeeds needs_;
  uint64_t most_window_tokens_ = 0;
  uint64_t limit_bytes_ = 0;
  int32_t longest_ = 0;
};

}  // namespace lodger
