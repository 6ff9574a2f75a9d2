#include "backend/vulkan/heaps.h"

#include <algorithm>
#include <tuple>

namespace lodger::vulkan {
namespace {

// Any other bit marks memory for a special purpose, such as protected content or debugging.
constexpr VkMemoryPropertyFlags kOrdinaryMemory =
    VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT |
    VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryHeapFlags kOrdinaryHeap = VK_MEMORY_HEAP_DEVICE_LOCAL_BIT | VK_MEMORY_HEAP_MULTI_INSTANCE_BIT;

}  // namespace

std::vector<uint32_t> Heaps::TypesFor(gpu::Memory use, uint32_t allowed) const {
  struct Candidate {
    std::tuple<bool, bool, uint64_t, bool> merit;
    uint32_t type;
  };
  std::vector<Candidate> candidates;
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    const VkMemoryPropertyFlags flags = memory.memoryTypes[type].propertyFlags;
    const VkMemoryHeap& heap = memory.memoryHeaps[memory.memoryTypes[type].heapIndex];
    if ((allowed >> type & 1) == 0 || (flags & ~kOrdinaryMemory) != 0 || (heap.flags & ~kOrdinaryHeap) != 0) continue;
    const bool local = (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
    const bool visible = (flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0;
    const bool coherent = (flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0;
    const bool cached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
    if (use == gpu::Memory::kDevice) {
      if (local || unified) candidates.push_back({{local, !cached, heap.size, !visible}, type});
    } else if (visible && (coherent || use == gpu::Memory::kReadBack)) {
      // The host reads uncached memory many times slower, and writes it fast only in order. Uploads are never flushed.
      candidates.push_back({{cached, !local, heap.size, coherent}, type});
    }
  }
  // Among equals, a driver lists the faster first.
  std::ranges::sort(candidates, [](const Candidate& a, const Candidate& b) {
    return a.merit != b.merit ? a.merit > b.merit : a.type < b.type;
  });
  std::vector<uint32_t> types;
  uint32_t heaps_met = 0;
  for (const Candidate& candidate : candidates) {
    const uint32_t heap = 1U << memory.memoryTypes[candidate.type].heapIndex;
    if ((heaps_met & heap) == 0) types.push_back(candidate.type);
    heaps_met |= heap;
  }
  // A card's second heap is the window through which the host sees the first.
  if (use == gpu::Memory::kDevice && !unified && !types.empty()) types.resize(1);
  return types;
}

uint64_t Heaps::TotalBytes() const {
  uint64_t total = 0;
  for (const uint32_t type : TypesFor(gpu::Memory::kDevice)) {
    total += memory.memoryHeaps[memory.memoryTypes[type].heapIndex].size;
  }
  return total;
}

uint64_t Heaps::FreeBytes(const VkPhysicalDeviceMemoryBudgetPropertiesEXT& budget, const HeapBytes& taken,
                          std::optional<uint64_t> system_free_bytes) const {
  uint64_t own = 0;
  uint64_t shared = 0;
  bool has_own = !unified;
  for (const uint32_t type : TypesFor(gpu::Memory::kDevice)) {
    const uint32_t index = memory.memoryTypes[type].heapIndex;
    const VkMemoryHeap& heap = memory.memoryHeaps[index];
    const bool told = budget.heapBudget[index] > 0;
    const uint64_t limit = told ? std::min(budget.heapBudget[index], heap.size) : heap.size / 5 * 4;
    const uint64_t used = std::max<uint64_t>(told ? budget.heapUsage[index] : 0, taken[index]);
    const bool local = (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0;
    (local ? own : shared) += limit - std::min(limit, used);
    has_own |= !local;
  }
  // Where every heap is the device's, as on a phone, they are all the system's memory too.
  if (!has_own) std::swap(own, shared);
  return own + std::min(shared, system_free_bytes.value_or(shared));
}

}  // namespace lodger::vulkan
