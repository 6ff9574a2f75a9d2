#include "platform/graphics.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "platform/file.h"

namespace lodger {

bool MayHaveGpu() {
#if defined(__linux__) && !defined(__ANDROID__)
  // The drivers outside the kernel's tree: NVIDIA's, Jetson's, WSL's, Arm's, Qualcomm's and Vivante's.
  constexpr std::array kNodes = {"/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvmap",  "/dev/dxg",
                                 "/dev/mali0",     "/dev/kgsl-3d0",       "/dev/galcore"};
  const auto exists = [](const char* node) { return access(node, F_OK) == 0; };
  if (std::ranges::any_of(kNodes, exists)) return true;
  if (!exists("/dev/dri")) return false;
  try {
    // A server's console is there too, but it has no render node.
    return std::ranges::any_of(ListFolder("/dev/dri"), [](const auto& name) { return name.starts_with("render"); });
  } catch (const Error&) {
    return true;
  }
#else
  return true;
#endif
}

bool GpuIsOptIn() {
#ifdef __ANDROID__
  return true;
#else
  return false;
#endif
}

bool HoldsVulkanLoader() {
  void* loader = dlopen("libvulkan.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (loader == nullptr) {
    dlerror();  // or the host would find our error
    return false;
  }
  dlclose(loader);
  return true;
}

}  // namespace lodger
