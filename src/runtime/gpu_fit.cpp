#include "runtime/gpu_fit.h"

#include <algorithm>

#include "runtime/memory_verdict.h"

namespace lodger {
namespace {

uint64_t BytesOfBlocks(const gpu::Footprint& footprint, const BlockCounts& counts) {
  uint64_t bytes = 0;
  for (size_t kind = 0; kind < kStateKinds; ++kind) bytes += footprint.block_bytes[kind] * counts[kind];
  return bytes;
}

uint64_t BytesNeeded(const gpu::Footprint& footprint, const BlockCounts& counts) {
  return footprint.weight_bytes + footprint.work_bytes + BytesOfBlocks(footprint, counts);
}

}  // namespace

uint64_t BudgetWithin(uint64_t free_bytes) {
  constexpr uint64_t kDriversOwn = uint64_t{256} << 20;
  return free_bytes - std::min(kDriversOwn + free_bytes / 32, free_bytes / 4);
}

GpuFit FitTo(const gpu::DeviceInfo& info, uint64_t budget_bytes, const Plan& plan, int32_t tokens) {
  const StateBudget state(plan);
  GpuFit fit = {.layers = LayerCount(plan), .reserved = state.BlocksFor(tokens), .budget_bytes = budget_bytes};
  gpu::Footprint footprint = gpu::FootprintOf(plan, info);
  for (size_t kind = 0; kind < kStateKinds; ++kind) {
    if (fit.reserved[kind] <= footprint.max_blocks[kind]) continue;
    Fail(ErrorCode::kUnsupported, "The state of ", Grouped(tokens), " tokens needs a larger buffer than the ",
         Megabytes(info.max_buffer_bytes), " that it allows. Ask for a shorter context.");
  }
  fit.whole_bytes = BytesNeeded(footprint, fit.reserved);
  fit.whole_context = LongestThat(
      tokens, [&](int32_t length) { return BytesNeeded(footprint, state.BlocksFor(length)) <= budget_bytes; });

  if (fit.whole_bytes > budget_bytes) {
    const auto needs_after = [&](Cut cut) {
      return BytesNeeded(gpu::FootprintOf(Divide(plan, cut).later, info), fit.reserved);
    };
    const std::vector<Cut> cuts = CutsOf(plan);
    const auto cut = std::ranges::partition_point(cuts, [&](Cut at) { return needs_after(at) > budget_bytes; });
    if (cut == cuts.end()) {
      Fail(ErrorCode::kOutOfMemory, "The model may take ", Megabytes(budget_bytes), " of its memory, and needs ",
           Megabytes(fit.whole_bytes),
           cuts.empty() ? "" : Concat(", or ", Megabytes(needs_after(cuts.back())), " if the CPU runs most of it"),
           ". Close other programs, raise \"gpu_memory\" if you gave it, or use a shorter context or a smaller model.");
    }
    fit.cut = *cut;
    fit.parts = std::make_shared<const DividedPlan>(Divide(plan, *cut));
    footprint = gpu::FootprintOf(fit.parts->later, info);
  }
  fit.fixed_bytes = footprint.weight_bytes + footprint.work_bytes;
  fit.reserved_bytes = BytesOfBlocks(footprint, fit.reserved);
  return fit;
}

}  // namespace lodger
