#include "backend/gpu_system.h"

#include <algorithm>
#include <array>

#include "backend/cuda/find_cuda.h"
#include "backend/vulkan/vulkan.h"
#include "platform/graphics.h"
#include "platform/system.h"

namespace lodger {
namespace {

// Empty if the variable is not set.
std::optional<bool> Switch(const char* name) {
  const std::optional<std::string> text = Environment(name);
  if (!text) return std::nullopt;
  if (*text != "on" && *text != "off")
    Fail(ErrorCode::kInvalidArgument, name, " is ", Quoted(*text), ". Give on or off.");
  return *text == "on";
}

std::vector<GpuInterface> GpuInterfaces() {
  return {{"cuda", "CUDA", cuda::InBuild(), false, cuda::FindCudaDevices},
          {"vulkan", "Vulkan", vulkan::InBuild(), true, vulkan::FindVulkanDevices}};
}

}  // namespace

std::optional<GpuInterface> InterfaceOf(std::string_view device) {
  const std::string_view kind = device.substr(0, device.find(':'));
  if (kind.size() < device.size()) {
    const std::string_view number = device.substr(kind.size() + 1);
    if (number.empty() || number.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  }
  for (const GpuInterface& interface : GpuInterfaces()) {
    if (interface.name == kind) return interface;
  }
  return std::nullopt;
}

GpuSystem GpuSystem::OfThisMachine() {
  GpuSystem system = {GpuInterfaces(), gpu::MakeGpuBackend};
  const std::optional<bool> wanted = Switch("LODGER_GPU");
  if (!wanted.value_or(!GpuIsOptIn())) {
    system.why_off =
        Concat(wanted ? "LODGER_GPU is off" : "This is Android", ", so a GPU is used only when it is named.");
  }
  const auto is_set = [](const char* name) { return Environment(name).has_value(); };
  const std::array driver_lists = {"VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES"};
  const bool asked_for = wanted == true || std::ranges::any_of(driver_lists, is_set);
  system.may_have_gpu = asked_for || MayHaveGpu();
  system.doctor_tests_software = asked_for;
  system.self_test = Switch("LODGER_SELF_TEST").value_or(true);
  return system;
}

}  // namespace lodger
