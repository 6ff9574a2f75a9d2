#include "runtime/memory_verdict.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "runtime/state_budget.h"

namespace lodger {
namespace {

struct Verdict {
  std::string_view name;
  std::string advice;
};

constexpr std::string_view kTooLarge = "too_large";

Verdict Judge(const Plan& plan, const MemoryNeeds& needs, std::optional<uint64_t> available, uint64_t draft_bytes) {
  if (!available) return {"unknown", "The system does not tell how much memory is available."};
  const uint64_t context = plan.options.context;
  const StateBudget state(plan);
  const auto with = [&](uint64_t tokens) {
    return needs.weight_bytes + needs.work_bytes + draft_bytes + state.FilledBytes(tokens);
  };
  const std::string there_is = Concat(", and ", Grouped(*available / 1'000'000), " MB is available.");
  const std::string in_full = Concat("With a full context the model needs ", Megabytes(with(context)), there_is);
  if (with(context) <= *available) return {"fits", in_full};
  if (const uint64_t least = with(std::min<uint64_t>(context, kPageTokens)); least > *available) {
    return {kTooLarge, Concat("The model needs at least ", Megabytes(least), there_is,
                              " Close other programs, or use a smaller model or quantisation.")};
  }
  uint64_t fitting = 0;
  for (uint64_t step = std::bit_floor(context); step >= kPageTokens; step /= 2) {
    if (with(fitting + step) <= *available) fitting += step;
  }
  return {"tight", Concat(in_full, " A context of ", Grouped(fitting), " tokens fits.")};
}

}  // namespace

std::string Megabytes(uint64_t bytes) { return Concat(Grouped(DivideUp<uint64_t>(bytes, 1'000'000)), " MB"); }

Json DescribeMemory(const Plan& plan, std::optional<uint64_t> available_bytes, uint64_t draft_bytes) {
  const MemoryNeeds needs = MemoryNeedsOf(plan);
  const uint64_t state_bytes = StateBudget(plan).FilledBytes(plan.options.context);
  const Verdict verdict = Judge(plan, needs, available_bytes, draft_bytes);
  return Json::Object{{"weight_bytes", needs.weight_bytes},
                      {"work_bytes", needs.work_bytes},
                      {"state_bytes_per_token", needs.state_bytes_per_token + needs.window_bytes_per_token},
                      {"state_bytes", state_bytes},
                      {"draft_bytes", draft_bytes},
                      {"total_bytes", needs.weight_bytes + needs.work_bytes + state_bytes + draft_bytes},
                      {"available_bytes", available_bytes ? Json(*available_bytes) : Json()},
                      {"verdict", verdict.name},
                      {"advice", verdict.advice}};
}

void RequireRoom(const Plan& plan, uint64_t available_bytes, uint64_t draft_bytes) {
  const Verdict verdict = Judge(plan, MemoryNeedsOf(plan), available_bytes, draft_bytes);
  if (verdict.name == kTooLarge) Fail(ErrorCode::kOutOfMemory, verdict.advice);
}

}  // namespace lodger
