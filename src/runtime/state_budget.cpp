#include "runtime/state_budget.h"

#include <algorithm>

#include "runtime/sequence.h"

namespace lodger {

StateBudget::StateBudget(const Plan& plan, uint64_t limit_bytes)
    : needs_(MemoryNeedsOf(plan)), limit_bytes_(limit_bytes) {
  if (plan.Keeps(StateKind::kWindow)) {
    most_window_tokens_ = Sequence::MaxWindowPages(plan.window(), plan.options.max_tokens) * kPageTokens;
  }
  longest_ = LongestThat(plan.options.context, [&](int32_t tokens) { return BytesFor(tokens) <= limit_bytes; });
}

StateBudget StateBudget::Default(const Plan& plan, std::optional<uint64_t> available_bytes) {
  constexpr uint64_t kShareOfFreeMemory = 4;  // the rest is the host's
  constexpr uint64_t kContextsIfUnknown = 4;
  constexpr uint64_t kMostContexts = 32;
  constexpr uint64_t kTrifle = uint64_t{256} << 20;  // so that a short context does not mean small batches
  const StateBudget unlimited(plan);
  const uint64_t one = unlimited.BytesFor(plan.options.context);
  if (!available_bytes) return StateBudget(plan, kContextsIfUnknown * one);
  const uint64_t model = unlimited.needs_.weight_bytes + unlimited.needs_.work_bytes;
  const uint64_t share = (*available_bytes - std::min(model, *available_bytes)) / kShareOfFreeMemory;
  return StateBudget(plan, std::clamp(share, one, std::max(kMostContexts * one, kTrifle)));
}

uint64_t StateBudget::FilledBytes(uint64_t tokens) const {
  return tokens * needs_.state_bytes_per_token + std::min(tokens, most_window_tokens_) * needs_.window_bytes_per_token +
         Sequence::kMaxRecurrentBlocks * needs_.recurrent_bytes;
}

BlockCounts StateBudget::BlocksFor(int32_t tokens) const {
  const int32_t pages = DivideUp(tokens, kPageTokens);
  return {needs_.state_bytes_per_token > 0 ? pages : 0,
          static_cast<int32_t>(std::min<uint64_t>(pages, most_window_tokens_ / kPageTokens)),
          needs_.recurrent_bytes > 0 ? Sequence::kMaxRecurrentBlocks : 0};
}

void StateBudget::RequireRoomFor(uint64_t tokens, std::string_view what) const {
  if (tokens <= static_cast<uint64_t>(longest_)) return;
  Fail(ErrorCode::kContextFull, what, " needs room for ", Grouped(tokens), " tokens, but the ", Grouped(limit_bytes_),
       " bytes of \"state_memory\" hold ", Grouped(longest_), ". Shorten it, or raise \"state_memory\" to ",
       Grouped(BytesFor(tokens)), " or more.");
}

}  // namespace lodger
