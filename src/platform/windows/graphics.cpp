#include "platform/graphics.h"

namespace lodger {

// The loaders come with the drivers, so where there is none the search ends at once.
bool MayHaveGpu() { return true; }

bool GpuIsOptIn() { return false; }

bool HoldsVulkanLoader() { return false; }

}  // namespace lodger
