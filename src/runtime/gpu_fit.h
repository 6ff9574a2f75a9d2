// How much of a plan a GPU's memory holds.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "backend/gpu/gpu.h"
#include "plan/division.h"
#include "runtime/state_budget.h"

namespace lodger {

// What a model may take of the memory that the driver calls free. The rest is for the driver's own needs, which grow
// as it compiles kernels, and for other programs.
uint64_t BudgetWithin(uint64_t free_bytes);

struct GpuFit {
  std::shared_ptr<const DividedPlan> parts;  // null if the GPU runs the whole plan
  Cut cut;
  int32_t layers = 0;  // of the whole plan
  BlockCounts reserved = {};
  uint64_t budget_bytes = 0;
  uint64_t fixed_bytes = 0;     // weights and work space
  uint64_t reserved_bytes = 0;  // the state of one sequence at its longest
  uint64_t whole_bytes = 0;     // what the whole plan would need
  int32_t whole_context = 0;    // the longest with which the whole plan fits; 0 if none does

  uint64_t needed_bytes() const { return fixed_bytes + reserved_bytes; }
  int32_t gpu_layers() const { return layers - cut.layers; }
};

// Gives the GPU the most layers that fit with the state of `tokens`. Throws kOutOfMemory if none does, and kUnsupported
// for a plan that passes a limit of the device.
GpuFit FitTo(const gpu::DeviceInfo& info, uint64_t budget_bytes, const Plan& plan, int32_t tokens);

}  // namespace lodger
