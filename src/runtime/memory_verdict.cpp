#include "runtime/memory_verdict.h"

#include <algorithm>

#include "base/checked.h"
#include "runtime/state_budget.h"

namespace lodger {
namespace {

struct Verdict {
  std::string_view name;
  std::string advice;
};

constexpr std::string_view kTooLarge = "too_large";

Verdict Judge(const Plan& plan, const MemoryNeeds& needs, std::optional<uint64_t> available, Extras extras) {
  if (!available) return {"unknown", "The system does not tell how much memory is available."};
  const uint64_t context = plan.options.context;
  const StateBudget state(plan);
  const auto with = [&](uint64_t tokens) {
    return needs.weight_bytes + needs.work_bytes + extras.bytes() + state.FilledBytes(tokens);
  };
  const std::string there_is = Concat(", and ", Grouped(*available / 1'000'000), " MB is available.");
  const std::string in_full = Concat("With a full context the model needs ", Megabytes(with(context)), there_is);
  if (with(context) <= *available) return {"fits", in_full};
  if (const uint64_t least = with(std::min<uint64_t>(context, kPageTokens)); least > *available) {
    return {kTooLarge, Concat("The model needs at least ", Megabytes(least), there_is,
                              " Close other programs, or use a smaller model or quantisation.")};
  }
  const int32_t fitting = LongestThat(plan.options.context, [&](int32_t tokens) { return with(tokens) <= *available; });
  return {"tight", Concat(in_full, " A context of ", Grouped(fitting - fitting % kPageTokens), " tokens fits.")};
}

}  // namespace

std::string Megabytes(uint64_t bytes) { return Concat(Grouped(DivideUp<uint64_t>(bytes, 1'000'000)), " MB"); }

Json DescribeMemory(const Plan& plan, std::optional<uint64_t> available_bytes, Extras extras) {
  const MemoryNeeds needs = MemoryNeedsOf(plan);
  const uint64_t state_bytes = StateBudget(plan).FilledBytes(plan.options.context);
  const Verdict verdict = Judge(plan, needs, available_bytes, extras);
  return Json::Object{{"weight_bytes", needs.weight_bytes},
                      {"work_bytes", needs.work_bytes},
                      {"state_bytes_per_token", needs.state_bytes_per_token + needs.window_bytes_per_token},
                      {"state_bytes", state_bytes},
                      {"draft_bytes", extras.draft_bytes},
                      {"lora_bytes", extras.lora_bytes},
                      {"total_bytes", needs.weight_bytes + needs.work_bytes + state_bytes + extras.bytes()},
                      {"available_bytes", available_bytes ? Json(*available_bytes) : Json()},
                      {"verdict", verdict.name},
                      {"advice", verdict.advice}};
}

void RequireRoom(const Plan& plan, uint64_t available_bytes, Extras extras) {
  const Verdict verdict = Judge(plan, MemoryNeedsOf(plan), available_bytes, extras);
  if (verdict.name == kTooLarge) Fail(ErrorCode::kOutOfMemory, verdict.advice);
}

}  // namespace lodger
