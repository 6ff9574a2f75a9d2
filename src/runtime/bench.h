// Measures speed as llama-bench does: fixed pseudo-random ids, no sampling, and one warm-up.
#pragma once

#include <cstdint>
#include <optional>

#include "base/json.h"
#include "base/progress.h"
#include "plan/plan.h"
#include "runtime/engine.h"

namespace lodger {

struct BenchOptions {
  int32_t prompt = 512;
  int32_t generate = 128;
  int32_t depth = 0;
  int32_t parallel = 1;
  int32_t repeat = 3;
  bool steps = false;
  AdapterUse adapter;
  int32_t gpu_layers = 0;
  std::optional<double> bandwidth;  // of the device's memory, in bytes a second

  // Also checks that the work fits the plan.
  static BenchOptions Parse(const Json& options, const PlanOptions& plan);
};

Json RunBench(const BenchOptions& options, const Plan& plan, Engine& engine, Progress& progress);

}  // namespace lodger
