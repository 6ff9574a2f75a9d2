// A plan on a GPU.
#pragma once

#include "backend/gpu/gpu.h"

namespace lodger::gpu {

std::unique_ptr<Executable> MakeGpuExecutable(const Plan& plan, const GpuOptions& options, Progress& progress);

}  // namespace lodger::gpu
