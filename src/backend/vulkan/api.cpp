#include "backend/vulkan/api.h"

#include <algorithm>

#include "base/error.h"
#include "platform/system_library.h"

namespace lodger::vulkan {
namespace {

constexpr SystemLibrary::Names kLoader = {"libvulkan.so.1", "libvulkan.so", "vulkan-1.dll"};

VkResult CreateInstance(PFN_vkGetInstanceProcAddr find, VkInstance& instance) {
  const auto list = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      find(nullptr, "vkEnumerateInstanceExtensionProperties"));
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  if (list == nullptr || create == nullptr) return VK_ERROR_INITIALIZATION_FAILED;

  const VkApplicationInfo application = {
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Lodger", .apiVersion = kNewestVersion};
  VkInstanceCreateInfo settings = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  // Without it the loader hides the drivers that translate to another interface.
  const char* const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  std::vector<VkExtensionProperties> extensions;
  Enumerate(extensions, [&](auto... out) { return list(nullptr, out...); });
  if (Lists(extensions, portability)) {
    settings.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    settings.enabledExtensionCount = 1;
    settings.ppEnabledExtensionNames = &portability;
  }
  VkInstance made = VK_NULL_HANDLE;
  const VkResult result = create(&settings, nullptr, &made);
  if (result == VK_SUCCESS) instance = made;
  return result;
}

}  // namespace

std::shared_ptr<const Instance> Instance::Open(std::string& absence) {
  const auto absent = [&](const auto&... why) {
    absence = Concat(why..., ". Install the newest driver for the GPU, with its Vulkan support.");
    return nullptr;
  };
  std::string reason;
  const std::optional<SystemLibrary> loader = SystemLibrary::Open(kLoader, reason);
  if (!loader) return absent("The Vulkan loader cannot be opened (", reason, ")");
  const auto find = loader->Find<PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr");
  if (find == nullptr) return absent("The Vulkan loader is damaged: it has no vkGetInstanceProcAddr");

  uint32_t version = VK_API_VERSION_1_0;
  const auto tell = reinterpret_cast<PFN_vkEnumerateInstanceVersion>(find(nullptr, "vkEnumerateInstanceVersion"));
  if (tell != nullptr && tell(&version) != VK_SUCCESS) return absent("The Vulkan loader does not tell its version");
  if (version < VK_API_VERSION_1_1) return absent("This system has Vulkan 1.0, and Lodger needs 1.1");

  auto instance = std::make_shared<Instance>();
  const VkResult result = CreateInstance(find, instance->handle_);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) return absent("The Vulkan loader finds no driver that works");
  if (result != VK_SUCCESS) return absent("Vulkan does not start (", NameOf(result), ")");

  const char* missing = nullptr;
#define LODGER_FIND(name)                                                        \
  instance->name = reinterpret_cast<PFN_##name>(find(instance->handle_, #name)); \
  if (instance->name == nullptr) missing = #name;
  LODGER_INSTANCE_FUNCTIONS(LODGER_FIND)
  if (missing != nullptr) return absent("The Vulkan loader is damaged: it has no ", missing);
  LODGER_FIND(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)
#undef LODGER_FIND
  return instance;
}

Instance::~Instance() {
  if (vkDestroyInstance != nullptr) vkDestroyInstance(handle_, nullptr);
}

std::string NameOf(VkResult result) {
  switch (result) {
#define LODGER_CASE(name) \
  case name:              \
    return #name;
    LODGER_CASE(VK_ERROR_OUT_OF_HOST_MEMORY)
    LODGER_CASE(VK_ERROR_OUT_OF_DEVICE_MEMORY)
    LODGER_CASE(VK_ERROR_INITIALIZATION_FAILED)
    LODGER_CASE(VK_ERROR_DEVICE_LOST)
    LODGER_CASE(VK_ERROR_MEMORY_MAP_FAILED)
    LODGER_CASE(VK_ERROR_LAYER_NOT_PRESENT)
    LODGER_CASE(VK_ERROR_EXTENSION_NOT_PRESENT)
    LODGER_CASE(VK_ERROR_FEATURE_NOT_PRESENT)
    LODGER_CASE(VK_ERROR_TOO_MANY_OBJECTS)
    LODGER_CASE(VK_ERROR_FRAGMENTED_POOL)
    LODGER_CASE(VK_ERROR_OUT_OF_POOL_MEMORY)
    LODGER_CASE(VK_ERROR_UNKNOWN)
#undef LODGER_CASE
    default:
      return Concat("VkResult ", static_cast<int32_t>(result));
  }
}

bool MeansOutOfMemory(VkResult result) {
  return result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
         result == VK_ERROR_MEMORY_MAP_FAILED || result == VK_ERROR_TOO_MANY_OBJECTS ||
         result == VK_ERROR_FRAGMENTED_POOL || result == VK_ERROR_OUT_OF_POOL_MEMORY;
}

bool Lists(std::span<const VkExtensionProperties> extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& entry) { return name == &entry.extensionName[0]; });
}

}  // namespace lodger::vulkan
