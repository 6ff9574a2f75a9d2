// The CPU back end: packed weights, fused steps, and the same bits whatever the threads, batch or instruction set.
#pragma once

#include <memory>
#include <optional>

#include "backend/backend.h"
#include "backend/cpu/kernel_set.h"
#include "backend/cpu/streaming.h"
#include "backend/cpu/weight_cache.h"

namespace lodger::cpu {

struct CpuOptions {
  InstructionSet instruction_set;
  int threads = 1;
  std::optional<CacheSettings> cache;
  Streaming streaming = BestStreaming();
};

std::unique_ptr<Backend> MakeCpuBackend(CpuOptions options);

}  // namespace lodger::cpu
