#include "backend/vulkan/buffer.h"

#include <algorithm>

#include "base/checked.h"

namespace lodger::vulkan {

Buffer::Buffer(Context& context, size_t bytes, gpu::Memory use) : context_(context) {
  const PhysicalDevice& physical = context.physical();
  const std::string task = Concat("hold another ", Grouped(bytes), " bytes");
  if (bytes > physical.info.max_buffer_bytes) {
    context.Check(VK_ERROR_OUT_OF_DEVICE_MEMORY, Concat(task, " in one buffer"));
  }
  if (context.allocations >= physical.properties.limits.maxMemoryAllocationCount) {
    context.Check(VK_ERROR_TOO_MANY_OBJECTS, task);
  }

  VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (use == gpu::Memory::kDevice) usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  // A kernel may read the last word as part of a vector of four.
  const uint64_t size = RoundUp<uint64_t>(std::max<uint64_t>(bytes, 1), 16);
  buffer_ = context.Make(context.vkCreateBuffer, context.vkDestroyBuffer,
                         {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = usage}, task);
  VkMemoryRequirements needs{};
  context.vkGetBufferMemoryRequirements(context.device(), handle(), &needs);
  allocated_bytes_ = needs.size;

  const VkPhysicalDeviceMemoryProperties& memory = physical.heaps.memory;
  VkDeviceMemory allocation = VK_NULL_HANDLE;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : physical.heaps.TypesFor(use, needs.memoryTypeBits)) {
    type_ = memory.memoryTypes[type];
    // Windows would grant more than the heap holds, and page.
    if (context.taken[type_.heapIndex] + needs.size > memory.memoryHeaps[type_.heapIndex].size) continue;
    const VkMemoryAllocateInfo request = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type};
    result = context.vkAllocateMemory(context.device(), &request, nullptr, &allocation);
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) break;
  }
  context.Check(result, task);
  memory_ = {context.device(), allocation, context.vkFreeMemory};
  context.Check(context.vkBindBufferMemory(context.device(), handle(), allocation, 0), task);
  if (use != gpu::Memory::kDevice) {
    context.Check(context.vkMapMemory(context.device(), allocation, 0, VK_WHOLE_SIZE, 0, &host_), task);
  }
  context.taken[type_.heapIndex] += allocated_bytes_;
  ++context.allocations;
}

Buffer::~Buffer() {
  context_.taken[type_.heapIndex] -= allocated_bytes_;
  --context_.allocations;
}

std::optional<VkMappedMemoryRange> Buffer::StaleRange(size_t offset, size_t bytes) const {
  if (host_ == nullptr || (type_.propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0) return std::nullopt;
  const uint64_t atom = context_.physical().properties.limits.nonCoherentAtomSize;
  const uint64_t first = offset / atom * atom;
  const uint64_t end = std::min(RoundUp<uint64_t>(offset + bytes, atom), allocated_bytes_);
  return VkMappedMemoryRange{VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, nullptr, memory_.get(), first, end - first};
}

}  // namespace lodger::vulkan
