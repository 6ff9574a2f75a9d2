// Which of a device's optional features the kernels use.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/vulkan/api.h"

namespace lodger::vulkan {

// Each includes those before it.
enum class Level : uint8_t { kPortable, kSubgroups, kDot, kMatrices };

// The highest that LODGER_VULKAN allows. Throws kInvalidArgument for an unknown name.
Level LevelCap();
// A sentence that names each lower level. Empty for the lowest.
std::string HowToStepDown(Level level);

// An m by k matrix of halves times a k by n one, summed in floats.
struct MatrixShape {
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

// What a driver offers. A field is zero where it lacks the extension.
struct Offer {
  uint32_t vendor = 0;
  VkDriverId driver{};
  VkPhysicalDeviceSubgroupProperties subgroups{};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{};
  bool full_subgroups = false;
  bool size_control = false;
  bool dot = false;
  bool fast_mixed_dot = false;
  std::vector<VkCooperativeMatrixPropertiesKHR> matrices;  // empty unless all that their kernels need is there
};

struct Features {
  Level level = Level::kPortable;
  uint32_t lanes = 1;
  bool require_lanes = false;  // else the device has no other size
  MatrixShape matrix;
};

Features ChooseFeatures(const Offer& offer, Level cap);
std::vector<std::string> Describe(const Features& features);

}  // namespace lodger::vulkan
