// One executable's use of a device: it keeps to a limit of memory, and counts what the device is asked to do.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/device.h"

namespace lodger::gpu {

// The size that the kernels, which count words in 32 bits, can use of a buffer.
uint64_t BufferLimitOf(const DeviceInfo& info);

class Tenancy {
 public:
  // It gives its memory back when it ends.
  class Allocation {
   public:
    Allocation() = default;
    const Buffer* buffer() const { return buffer_.get(); }
    std::byte* host() const { return buffer_->host(); }
    size_t size() const { return buffer_ ? buffer_.get_deleter().bytes : 0; }

   private:
    friend class Tenancy;
    struct Release {
      uint64_t* device_bytes;  // null for the host's memory, which has no limit
      size_t bytes;
      void operator()(const Buffer* buffer) const;
    };
    std::unique_ptr<const Buffer, Release> buffer_;
  };

  struct Recording {
    std::unique_ptr<Program> program;
    uint64_t dispatches = 0;
    uint64_t bytes_read_back = 0;
  };

  Tenancy(std::unique_ptr<Device> device, uint64_t limit_bytes) : device_(std::move(device)), limit_(limit_bytes) {}

  const DeviceInfo& info() const { return device_->info(); }
  const DeviceCounts& counts() const { return counts_; }
  // What the limit and the driver both still allow.
  uint64_t Room() { return std::min(limit_ - device_bytes_, device_->FreeBytes()); }

  Allocation Allocate(size_t bytes, Memory memory);
  Recording Record(std::span<const Command> commands);
  void Submit(const Recording& recording);

  // These wait.
  void RunOnce(std::span<const Command> commands);
  void Upload(std::span<const std::byte> bytes, const Allocation& to);

 private:
  std::unique_ptr<Device> device_;
  uint64_t limit_;
  uint64_t device_bytes_ = 0;
  DeviceCounts counts_;
};

using Allocation = Tenancy::Allocation;

}  // namespace lodger::gpu
