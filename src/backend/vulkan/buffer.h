// A buffer with an allocation of its own.
#pragma once

#include <cstddef>
#include <optional>

#include "backend/gpu/device.h"
#include "backend/vulkan/context.h"

namespace lodger::vulkan {

class Buffer final : public gpu::Buffer {
 public:
  Buffer(Context& context, size_t bytes, gpu::Memory use);
  ~Buffer() override;

  std::byte* host() const override { return static_cast<std::byte*>(host_); }
  VkBuffer handle() const { return buffer_.get(); }
  // What to invalidate before the host reads these bytes. Empty if the memory is coherent.
  std::optional<VkMappedMemoryRange> StaleRange(size_t offset, size_t bytes) const;

 private:
  Context& context_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  VkMemoryType type_{};
  uint64_t allocated_bytes_ = 0;
  void* host_ = nullptr;
};

inline const Buffer& Native(const gpu::Buffer* buffer) { return static_cast<const Buffer&>(*buffer); }

}  // namespace lodger::vulkan
