// What can be told about GPUs without loading a driver.
#pragma once

namespace lodger {

// False only where the kernel shows this process no graphics device at all.
bool MayHaveGpu();

// On a phone the GPU draws the screen, its drivers are often faulty, and it is seldom faster than the CPU.
bool GpuIsOptIn();

// Whether Vulkan's loader is in this process already, whoever opened it. Always false where there is no fork.
bool HoldsVulkanLoader();

}  // namespace lodger
