// The back end of every GPU.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "backend/backend.h"
#include "backend/gpu/device.h"

namespace lodger::gpu {

struct GpuOptions {
  DeviceInfo info;
  std::function<std::unique_ptr<Device>()> open;  // called by each Compile
  uint64_t memory_limit = UINT64_MAX;             // an executable that would take more throws kOutOfMemory
  int threads = 1;                                // that pack weights
};

// It accepts every step, as the CPU does, so one plan serves both and can be divided between them.
std::unique_ptr<Backend> MakeGpuBackend(GpuOptions options);

// The device memory that a plan takes. Tables of embeddings stay in the model's file.
struct Footprint {
  uint64_t weight_bytes = 0;
  uint64_t work_bytes = 0;
  std::array<uint64_t, kStateKinds> block_bytes = {};
  std::array<int32_t, kStateKinds> max_blocks = {};  // by the size that a buffer can have
};
// Throws kUnsupported, with the reason, for a plan that passes a limit of the kernels or of the device.
Footprint FootprintOf(const Plan& plan, const DeviceInfo& info);

}  // namespace lodger::gpu
