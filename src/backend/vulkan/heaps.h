// Where a buffer goes, and how much room there is.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/gpu/device.h"
#include "backend/vulkan/api.h"

namespace lodger::vulkan {

using HeapBytes = std::array<uint64_t, VK_MAX_MEMORY_HEAPS>;

struct Heaps {
  VkPhysicalDeviceMemoryProperties memory{};
  // The device reads the system's memory as fast as its own, which may be only a small part set aside for it.
  bool unified = false;

  // The memory types to try, the best first and one for each heap, among those whose bits are in `allowed`.
  std::vector<uint32_t> TypesFor(gpu::Memory use, uint32_t allowed = ~0U) const;
  // Of the heaps that hold Memory::kDevice.
  uint64_t TotalBytes() const;
  // `budget` is all zeros if the driver gives none; then what `taken` leaves of most of each heap counts as free.
  uint64_t FreeBytes(const VkPhysicalDeviceMemoryBudgetPropertiesEXT& budget, const HeapBytes& taken,
                     std::optional<uint64_t> system_free_bytes) const;
};

}  // namespace lodger::vulkan
