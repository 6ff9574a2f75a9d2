// A Vulkan loader for tests. It passes calls on to the real one, counts them, and misleads or fails as it is told.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <string>

namespace lodger::testing {

// Each starts as the variable VULKAN_STAND_IN_<NAME> says. A number of 0, or an empty text, changes nothing.
struct VulkanSettings {
  std::string loader;  // the path of the real one
  std::string report;  // where the counts go, as JSON
  // Of each device in turn, divided by commas: discrete, integrated or other. A discrete one has a card's memory types:
  // its own cannot be mapped, and what is read back from the cached one is stale until it is invalidated.
  std::string kinds;
  std::string devices;     // the most that are listed
  std::string api;         // the devices' version, such as 1.0
  std::string loader_api;  // likewise
  std::string matrix;      // the one shape of cooperative matrices, such as 16x8x16
  std::string crash;       // "survey", or else in the first submission
  uint64_t driver_version = 0;
  uint64_t shared_bytes = 0;
  uint64_t memory = 0;         // the size and budget of the first heap
  uint64_t wrong_results = 0;  // kernels subtract floats that they should add
  uint64_t drop_barriers = 0;

  // These count from 1.
  uint64_t fail_allocation = 0;
  uint64_t lose_at = 0;    // a submission, whose wait finds the device lost
  uint64_t fail_call = 0;  // among a device's calls that can fail
  VkResult failure = VK_ERROR_OUT_OF_DEVICE_MEMORY;
};

struct VulkanCounts {
  uint64_t calls = 0;
  uint64_t submissions = 0;
  uint64_t dispatches = 0;  // as recorded
  uint64_t barriers = 0;    // likewise
  uint64_t allocations = 0;
  uint64_t devices_opened = 0;
  uint64_t cache_bytes_given = 0;  // to the driver, for the last pipeline cache
  int64_t live_objects = 0;
  int64_t live_bytes = 0;
};

// A test in the same process gets it from the function `VulkanStandIn* TheVulkanStandIn()`.
struct VulkanStandIn {
  VulkanSettings settings;
  VulkanCounts counts;
};

}  // namespace lodger::testing
