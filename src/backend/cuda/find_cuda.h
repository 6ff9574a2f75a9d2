// NVIDIA's GPUs, through nothing but their driver.
#pragma once

#include "backend/gpu/device.h"

namespace lodger::cuda {

bool InBuild();

// Loads and starts the driver, but makes no context.
gpu::Survey FindCudaDevices();

}  // namespace lodger::cuda
