#include "backend/gpu/tenancy.h"

#include <algorithm>

namespace lodger::gpu {

uint64_t BufferLimitOf(const DeviceInfo& info) { return std::min<uint64_t>(info.max_buffer_bytes, uint64_t{1} << 31); }

void Allocation::Release::operator()(const Buffer* buffer) const {
  if (device_bytes != nullptr) *device_bytes -= bytes;
  std::default_delete<const Buffer>()(buffer);
}

Allocation Tenancy::Allocate(size_t bytes, Memory memory) {
  const bool on_device = memory == Memory::kDevice;
  if (on_device && bytes > limit_ - device_bytes_) {
    Fail(ErrorCode::kOutOfMemory, "The model would take ", Grouped(device_bytes_ + bytes), " bytes of ", info().name,
         ", and it may take ", Grouped(limit_), ". Raise \"gpu_memory\", or use a shorter context or fewer streams.");
  }
  Allocation allocation;
  allocation.buffer_ = {device_->Allocate(bytes, memory).release(), {on_device ? &device_bytes_ : nullptr, bytes}};
  if (on_device) device_bytes_ += bytes;
  ++counts_.allocations;
  return allocation;
}

Tenancy::Recording Tenancy::Record(std::span<const Command> commands) {
  Recording recording{device_->Record(commands)};
  ++counts_.allocations;
  for (const Command& command : commands) {
    const auto* copy = std::get_if<Copy>(&command);
    if (copy == nullptr) ++recording.dispatches;
    if (copy != nullptr && copy->to->host() != nullptr) recording.bytes_read_back += copy->bytes;
  }
  return recording;
}

void Tenancy::Submit(const Recording& recording) {
  recording.program->Submit();
  ++counts_.submissions;
  counts_.dispatches += recording.dispatches;
  counts_.bytes_read_back += recording.bytes_read_back;
}

void Tenancy::RunOnce(std::span<const Command> commands) {
  if (commands.empty()) return;
  const Recording recording = Record(commands);
  Submit(recording);
  recording.program->Wait();
}

void Tenancy::Upload(std::span<const std::byte> bytes, const Allocation& to) {
  const Allocation staging = Allocate(bytes.size(), Memory::kUpload);
  std::ranges::copy(bytes, staging.host());
  const Command copy = Copy{staging.buffer(), 0, to.buffer(), 0, bytes.size()};
  RunOnce({&copy, 1});
}

}  // namespace lodger::gpu
