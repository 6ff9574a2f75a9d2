#include "backend/vulkan/physical_device.h"

#include <algorithm>
#include <functional>

#include "backend/gpu/terms.h"
#include "backend/vulkan/shaders.h"
#include "base/error.h"
#include "base/utf8.h"

namespace lodger::vulkan {
namespace {

constexpr uint32_t kSharedBytes = 32 << 10;
// Some drivers work out a byte's place in a signed word.
constexpr uint64_t kLargestBuffer = (uint64_t{1} << 31) - 4096;

bool Has(const PhysicalDevice& device, std::string_view extension, uint32_t core_since = UINT32_MAX) {
  return device.properties.apiVersion >= core_since || Lists(device.extensions, extension);
}

// The features that the kernels use. Each starts as false.
struct FeatureSet {
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features halves{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures model{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};

  // Chains those that the device knows, as far as `level` needs them, and gives the extensions that they take.
  template <class Head>
  std::vector<const char*> ChainTo(Head& head, const PhysicalDevice& device, Level level) {
    std::vector<const char*> names;
    const auto add = [&](Level from, auto& part, const char* extension, uint32_t core_since) {
      if (level < from || !Has(device, extension, core_since)) return;
      Chain(head, part);
      if (Has(device, extension)) names.push_back(extension);
    };
    add(Level::kSubgroups, sizes, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_API_VERSION_1_3);
    add(Level::kDot, dot, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, VK_API_VERSION_1_3);
    add(Level::kMatrices, halves, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, VK_API_VERSION_1_2);
    add(Level::kMatrices, model, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, VK_API_VERSION_1_2);
    add(Level::kMatrices, matrices, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, UINT32_MAX);
    return names;
  }
};

// Those of an extension that the device lacks stay zero.
struct PropertySet {
  explicit PropertySet(const PhysicalDevice& device) {
    VkPhysicalDeviceProperties2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    Chain(head, ids);
    Chain(head, allocation);
    Chain(head, subgroups);
    const auto add = [&](auto& part, const char* extension, uint32_t core_since = UINT32_MAX) {
      if (Has(device, extension, core_since)) Chain(head, part);
    };
    add(driver, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME, VK_API_VERSION_1_2);
    add(buffers, VK_KHR_MAINTENANCE_4_EXTENSION_NAME, VK_API_VERSION_1_3);
    add(sizes, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_API_VERSION_1_3);
    add(dot, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, VK_API_VERSION_1_3);
    add(matrices, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
    add(nvidia, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
    add(amd, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME);
    add(arm, VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME);
    device.instance->vkGetPhysicalDeviceProperties2(device.handle, &head);
  }

  VkPhysicalDeviceIDProperties ids{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
  VkPhysicalDeviceMaintenance3Properties allocation{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroups{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  VkPhysicalDeviceMaintenance4Properties buffers{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceCooperativeMatrixPropertiesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM};
};

Offer OfferOf(const PhysicalDevice& device, const PropertySet& properties) {
  FeatureSet features;
  VkPhysicalDeviceFeatures2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  features.ChainTo(head, device, Level::kMatrices);
  device.instance->vkGetPhysicalDeviceFeatures2(device.handle, &head);
  Offer offer = {.vendor = device.properties.vendorID,
                 .driver = properties.driver.driverID,
                 .subgroups = properties.subgroups,
                 .sizes = properties.sizes,
                 .full_subgroups = features.sizes.computeFullSubgroups != 0,
                 .size_control = features.sizes.subgroupSizeControl != 0,
                 .dot = features.dot.shaderIntegerDotProduct != 0,
                 .fast_mixed_dot = properties.dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated != 0};
  const auto list = device.instance->vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR;
  // Once the memory model is on, the other kernels' atomics need its device scope.
  if (list != nullptr && features.matrices.cooperativeMatrix && features.halves.shaderFloat16 &&
      features.model.vulkanMemoryModel && features.model.vulkanMemoryModelDeviceScope &&
      (properties.matrices.cooperativeMatrixSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0) {
    Enumerate(offer.matrices, [&](auto... out) { return list(device.handle, out...); },
              {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  }
  return offer;
}

gpu::DeviceKind KindOf(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return gpu::DeviceKind::kDiscrete;
  if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return gpu::DeviceKind::kIntegrated;
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? gpu::DeviceKind::kSoftware : gpu::DeviceKind::kOther;
}

// A driver may have cut a name in the middle of a character.
std::string TextOf(std::span<const char> field) {
  return RepairUtf8(std::string(field.begin(), std::ranges::find(field, '\0')));
}

std::string HexOf(std::span<const uint8_t> uuid) { return gpu::UuidText(std::as_bytes(uuid)); }

std::string VersionText(uint32_t version) {
  return Concat(version >> 22, ".", VK_API_VERSION_MINOR(version), ".", VK_API_VERSION_PATCH(version));
}

std::string ShortfallOf(const VkPhysicalDeviceLimits& limits) {
  struct Need {
    uint32_t offered;
    uint32_t needed;
    std::string_view what;
  };
  const uint32_t threads = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  for (const Need& need : {Need{threads, gpu::kThreads, "threads in a group"},
                           Need{limits.maxComputeSharedMemorySize, kSharedBytes, "bytes of shared memory"},
                           Need{limits.maxPerStageDescriptorStorageBuffers, kBindings, "storage buffers"},
                           Need{limits.maxPushConstantsSize, kArgumentBytes, "bytes of push constants"}}) {
    if (need.offered >= need.needed) continue;
    return Concat("It offers ", Grouped(need.offered), " ", need.what, ", and Lodger's kernels need ",
                  Grouped(need.needed), ".");
  }
  return "";
}

// One without graphics is preferred, since work there does not hold up the desktop.
std::optional<uint32_t> ComputeFamilyOf(const PhysicalDevice& device) {
  std::vector<VkQueueFamilyProperties> families;
  Enumerate(families, [&](auto... out) {
    device.instance->vkGetPhysicalDeviceQueueFamilyProperties(device.handle, out...);
    return VK_SUCCESS;
  });
  std::optional<uint32_t> first;
  for (uint32_t family = 0; family < families.size(); ++family) {
    const VkQueueFlags flags = families[family].queueFlags;
    if ((flags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    if ((flags & VK_QUEUE_GRAPHICS_BIT) == 0) return family;
    if (!first) first = family;
  }
  return first;
}

// Fills in the rest of a device of Vulkan 1.1 or later, and gives its refusal.
std::string Examine(PhysicalDevice& device, Level cap) {
  const Instance& vk = *device.instance;
  const VkResult listed = Enumerate(device.extensions, [&](auto... out) {
    return vk.vkEnumerateDeviceExtensionProperties(device.handle, nullptr, out...);
  });
  if (listed != VK_SUCCESS) return Concat("Its driver does not list its extensions (", NameOf(listed), ").");

  const PropertySet more(device);
  gpu::DeviceInfo& info = device.info;
  device.driver = more.driver.driverID;
  device.features = ChooseFeatures(OfferOf(device, more), cap);
  info.features = Describe(device.features);
  if (device.features.level == Level::kMatrices) info.quantised_tile = info.float_tile = kMatrixTile;
  if (const std::string name = TextOf(more.driver.driverName); !name.empty()) {
    const std::string version = TextOf(more.driver.driverInfo);
    info.driver = Concat(name, " ", version.empty() ? VersionText(device.properties.driverVersion) : version);
  }
  if (more.ids.deviceUUID + VK_UUID_SIZE != std::ranges::find_if(more.ids.deviceUUID, std::identity())) {
    info.uuid = HexOf(more.ids.deviceUUID);
  }
  const uint32_t units =
      std::max({more.nvidia.shaderSMCount, more.amd.activeComputeUnitCount, more.arm.shaderCoreCount});
  if (units > 0) info.compute_units = units;

  const VkPhysicalDeviceLimits& limits = device.properties.limits;
  info.max_buffer_bytes = std::min<uint64_t>(kLargestBuffer, limits.maxStorageBufferRange);
  for (const uint64_t bytes : {more.allocation.maxMemoryAllocationSize, more.buffers.maxBufferSize}) {
    if (bytes > 0) info.max_buffer_bytes = std::min(info.max_buffer_bytes, bytes);
  }
  info.max_buffer_bytes &= ~uint64_t{255};

  const std::optional<uint32_t> family = ComputeFamilyOf(device);
  if (!family) return "It has no queue for computing.";
  device.queue_family = *family;
  return ShortfallOf(limits);
}

}  // namespace

PhysicalDevice::PhysicalDevice(std::shared_ptr<const Instance> owner, VkPhysicalDevice device, std::string name,
                               Level cap)
    : instance(std::move(owner)), handle(device), info{.name = std::move(name)} {
  instance->vkGetPhysicalDeviceProperties(handle, &properties);
  instance->vkGetPhysicalDeviceMemoryProperties(handle, &heaps.memory);
  info.product = TextOf(properties.deviceName);
  info.driver = Concat("version ", VersionText(properties.driverVersion));
  info.kind = KindOf(properties.deviceType);
  heaps.unified = info.kind == gpu::DeviceKind::kIntegrated || info.kind == gpu::DeviceKind::kSoftware;
  info.memory_bytes = heaps.TotalBytes();
  refusal = properties.apiVersion >= VK_API_VERSION_1_1
                ? Examine(*this, cap)
                : "Its driver has Vulkan 1.0, and Lodger needs 1.1. Install a newer driver.";
  info.identity = Concat("vulkan ", properties.vendorID, ":", properties.deviceID, " ", info.product, ", ", info.driver,
                         " ", properties.driverVersion, " ", HexOf(properties.pipelineCacheUUID), " ", info.uuid);
  for (const std::string& feature : info.features) info.identity += Concat(", ", feature);
}

VkResult PhysicalDevice::CreateDevice(VkDevice& device) const {
  const float priority = 0.5F;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  VkDeviceCreateInfo settings = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  FeatureSet wanted;
  wanted.sizes.computeFullSubgroups = VK_TRUE;
  wanted.sizes.subgroupSizeControl = features.require_lanes ? VK_TRUE : VK_FALSE;
  wanted.dot.shaderIntegerDotProduct = VK_TRUE;
  wanted.halves.shaderFloat16 = VK_TRUE;
  wanted.model.vulkanMemoryModel = wanted.model.vulkanMemoryModelDeviceScope = VK_TRUE;
  wanted.matrices.cooperativeMatrix = VK_TRUE;
  std::vector<const char*> names = wanted.ChainTo(settings, *this, features.level);
  // A device that lists the subset must be opened with it.
  for (const char* extension : {VK_EXT_MEMORY_BUDGET_EXTENSION_NAME, "VK_KHR_portability_subset"}) {
    if (Has(*this, extension)) names.push_back(extension);
  }
  settings.enabledExtensionCount = static_cast<uint32_t>(names.size());
  settings.ppEnabledExtensionNames = names.data();
  return instance->vkCreateDevice(handle, &settings, nullptr, &device);
}

}  // namespace lodger::vulkan
