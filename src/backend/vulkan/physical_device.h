// All that can be learnt of a device without opening it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/gpu/device.h"
#include "backend/vulkan/api.h"
#include "backend/vulkan/features.h"
#include "backend/vulkan/heaps.h"

namespace lodger::vulkan {

struct PhysicalDevice {
  PhysicalDevice(std::shared_ptr<const Instance> owner, VkPhysicalDevice device, std::string name, Level cap);

  // With the chosen features and one queue.
  VkResult CreateDevice(VkDevice& device) const;

  std::shared_ptr<const Instance> instance;
  VkPhysicalDevice handle;
  gpu::DeviceInfo info;
  std::string refusal;  // if there is one, the rest may be unset

  VkPhysicalDeviceProperties properties{};
  VkDriverId driver{};
  std::vector<VkExtensionProperties> extensions;
  Features features;
  Heaps heaps;
  uint32_t queue_family = 0;
};

}  // namespace lodger::vulkan
