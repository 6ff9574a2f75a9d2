// Stands in for the back end in a build that had no shader compiler.
#include "backend/vulkan/vulkan.h"

namespace lodger::vulkan {

bool InBuild() { return false; }

gpu::Survey FindVulkanDevices() {
  return {.absence =
              "Vulkan is not in this build. Install a released wheel, or build with glslc and Vulkan's headers."};
}

}  // namespace lodger::vulkan
