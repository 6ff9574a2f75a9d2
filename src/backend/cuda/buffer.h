// Memory of the device, or memory of the host that is locked so that the device can copy it.
#pragma once

#include "backend/cuda/context.h"
#include "backend/gpu/device.h"

namespace lodger::cuda {

class Buffer final : public gpu::Buffer {
 public:
  Buffer(const Context& context, size_t bytes, gpu::Memory memory);
  ~Buffer() override;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* host() const override { return static_cast<std::byte*>(host_); }
  CUdeviceptr address() const { return address_; }  // 0 for memory of the host

 private:
  const Context& context_;
  void* host_ = nullptr;
  CUdeviceptr address_ = 0;
};

}  // namespace lodger::cuda
