// Any vendor's GPU, through Vulkan.
#pragma once

#include "backend/gpu/device.h"

namespace lodger::vulkan {

bool InBuild();

// Loads the drivers, but opens no device. Throws kInvalidArgument for a bad LODGER_VULKAN.
gpu::Survey FindVulkanDevices();

}  // namespace lodger::vulkan
