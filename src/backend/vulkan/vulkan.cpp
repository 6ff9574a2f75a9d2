#include "backend/vulkan/vulkan.h"

#include "backend/vulkan/buffer.h"
#include "backend/vulkan/context.h"
#include "backend/vulkan/pipelines.h"
#include "backend/vulkan/program.h"
#include "base/error.h"
#include "platform/memory.h"

namespace lodger::vulkan {
namespace {

class OpenDevice final : public gpu::Device {
 public:
  OpenDevice(std::shared_ptr<const PhysicalDevice> physical, const std::optional<std::string>& cache_folder)
      : context_(std::move(physical)), pipelines_(context_, cache_folder) {}

  const gpu::DeviceInfo& info() const override { return context_.physical().info; }

  uint64_t FreeBytes() override {
    const PhysicalDevice& physical = context_.physical();
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    if (Lists(physical.extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
      VkPhysicalDeviceMemoryProperties2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
      physical.instance->vkGetPhysicalDeviceMemoryProperties2(physical.handle, &head);
    }
    return physical.heaps.FreeBytes(budget, context_.taken, physical.heaps.unified ? AvailableMemory() : std::nullopt);
  }

  std::unique_ptr<gpu::Buffer> Allocate(size_t bytes, gpu::Memory memory) override {
    context_.CheckHealth();
    return std::make_unique<Buffer>(context_, bytes, memory);
  }

  std::unique_ptr<gpu::Program> Record(std::span<const gpu::Command> commands) override {
    context_.CheckHealth();
    auto program = std::make_unique<Program>(context_, pipelines_, commands);
    pipelines_.Save();  // now, since many hosts end without closing their model
    return program;
  }

 private:
  Context context_;
  Pipelines pipelines_;
};

}  // namespace

bool InBuild() { return true; }

gpu::Survey FindVulkanDevices() {
  const Level cap = LevelCap();
  gpu::Survey survey;
  const std::shared_ptr<const Instance> instance = Instance::Open(survey.absence);
  if (!instance) return survey;
  std::vector<VkPhysicalDevice> handles;
  const VkResult result =
      Enumerate(handles, [&](auto... out) { return instance->vkEnumeratePhysicalDevices(instance->handle(), out...); });
  for (VkPhysicalDevice handle : handles) {
    auto physical =
        std::make_shared<const PhysicalDevice>(instance, handle, Concat("vulkan:", survey.devices.size()), cap);
    const auto open = [physical](const std::optional<std::string>& folder) {
      return std::make_unique<OpenDevice>(physical, folder);
    };
    survey.devices.push_back({physical->info, physical->refusal, open, HowToStepDown(physical->features.level)});
  }
  if (handles.empty()) {
    survey.absence =
        Concat("No Vulkan driver finds a GPU", result == VK_SUCCESS ? "" : Concat(" (", NameOf(result), ")"),
               ". Install the newest driver for the GPU, and check that this user or container may use it.");
  }
  return survey;
}

}  // namespace lodger::vulkan
