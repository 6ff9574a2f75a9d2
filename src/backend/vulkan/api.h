// Vulkan's functions, found by hand, and its instance.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Vulkan 1.1 has all of these.
#define LODGER_INSTANCE_FUNCTIONS(X)      \
  X(vkCreateDevice)                       \
  X(vkDestroyDevice)                      \
  X(vkDestroyInstance)                    \
  X(vkEnumerateDeviceExtensionProperties) \
  X(vkEnumeratePhysicalDevices)           \
  X(vkGetDeviceProcAddr)                  \
  X(vkGetPhysicalDeviceFeatures2)         \
  X(vkGetPhysicalDeviceMemoryProperties)  \
  X(vkGetPhysicalDeviceMemoryProperties2) \
  X(vkGetPhysicalDeviceProperties)        \
  X(vkGetPhysicalDeviceProperties2)       \
  X(vkGetPhysicalDeviceQueueFamilyProperties)

#define LODGER_DEVICE_FUNCTIONS(X)  \
  X(vkAllocateCommandBuffers)       \
  X(vkAllocateDescriptorSets)       \
  X(vkAllocateMemory)               \
  X(vkBeginCommandBuffer)           \
  X(vkBindBufferMemory)             \
  X(vkCmdBindDescriptorSets)        \
  X(vkCmdBindPipeline)              \
  X(vkCmdCopyBuffer)                \
  X(vkCmdDispatch)                  \
  X(vkCmdPipelineBarrier)           \
  X(vkCmdPushConstants)             \
  X(vkCreateBuffer)                 \
  X(vkCreateCommandPool)            \
  X(vkCreateComputePipelines)       \
  X(vkCreateDescriptorPool)         \
  X(vkCreateDescriptorSetLayout)    \
  X(vkCreateFence)                  \
  X(vkCreatePipelineCache)          \
  X(vkCreatePipelineLayout)         \
  X(vkCreateShaderModule)           \
  X(vkDestroyBuffer)                \
  X(vkDestroyCommandPool)           \
  X(vkDestroyDescriptorPool)        \
  X(vkDestroyDescriptorSetLayout)   \
  X(vkDestroyFence)                 \
  X(vkDestroyPipeline)              \
  X(vkDestroyPipelineCache)         \
  X(vkDestroyPipelineLayout)        \
  X(vkDestroyShaderModule)          \
  X(vkDeviceWaitIdle)               \
  X(vkEndCommandBuffer)             \
  X(vkFreeMemory)                   \
  X(vkGetBufferMemoryRequirements)  \
  X(vkGetDeviceQueue)               \
  X(vkGetPipelineCacheData)         \
  X(vkInvalidateMappedMemoryRanges) \
  X(vkMapMemory)                    \
  X(vkQueueSubmit)                  \
  X(vkResetFences)                  \
  X(vkUpdateDescriptorSets)         \
  X(vkWaitForFences)

namespace lodger::vulkan {

// The newest version whose core the back end knows. Older ones have the same features as extensions.
constexpr uint32_t kNewestVersion = VK_API_VERSION_1_3;

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the names are Vulkan's
#define LODGER_POINTER(name) PFN_##name name = nullptr;
struct InstanceFunctions {
  LODGER_INSTANCE_FUNCTIONS(LODGER_POINTER)
  LODGER_POINTER(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)  // may be null
};
struct DeviceFunctions {
  LODGER_DEVICE_FUNCTIONS(LODGER_POINTER)
};
#undef LODGER_POINTER
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

// The loader keeps the drivers loaded for as long as this exists.
class Instance : public InstanceFunctions {
 public:
  // Null if there can be none, and then `absence` says why and what to do.
  static std::shared_ptr<const Instance> Open(std::string& absence);

  Instance() = default;
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  VkInstance handle() const { return handle_; }

 private:
  VkInstance handle_ = VK_NULL_HANDLE;
};

std::string NameOf(VkResult result);
bool MeansOutOfMemory(VkResult result);
bool Lists(std::span<const VkExtensionProperties> extensions, std::string_view name);

// Vulkan's pair of calls, for a count and then the items. Each item starts as `blank`.
template <class Item, class Call>
VkResult Enumerate(std::vector<Item>& items, Call call, const Item& blank = {}) {
  uint32_t count = 0;
  VkResult result = call(&count, static_cast<Item*>(nullptr));
  if (result == VK_SUCCESS && count > 0) {
    items.assign(count, blank);
    result = call(&count, items.data());
  }
  if (result == VK_INCOMPLETE) result = VK_SUCCESS;  // what has appeared between the calls can be left out
  items.resize(result == VK_SUCCESS ? count : 0);
  return result;
}

// Puts `part` into the chain of structures that `head` begins.
template <class Head, class Part>
void Chain(Head& head, Part& part) {
  part.pNext = const_cast<void*>(head.pNext);
  head.pNext = &part;
}

}  // namespace lodger::vulkan
