#include "gpu/watched_device.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace lodger::testing {
namespace {

using gpu::Memory;

// A command that breaks a rule never reaches the driver, where it might do anything.
void RequireRule(bool kept, std::string_view rule) {
  if (!kept) Fail(ErrorCode::kInternal, "The back end broke a rule of device.h: ", rule, ".");
}

struct WatchedBuffer final : gpu::Buffer {
  WatchedBuffer(std::unique_ptr<gpu::Buffer> buffer, size_t size, Memory place, Watch& watcher)
      : real(std::move(buffer)), bytes(size), memory(place), watch(watcher) {
    ++watch.live_objects;
    if (memory == Memory::kDevice) watch.device_bytes += bytes;
  }
  ~WatchedBuffer() override {
    EXPECT_EQ(users.use_count(), 1) << "A buffer ended before a program that uses it.";
    --watch.live_objects;
    if (memory == Memory::kDevice) watch.device_bytes -= bytes;
  }
  std::byte* host() const override { return real->host(); }

  std::unique_ptr<gpu::Buffer> real;
  size_t bytes;
  Memory memory;
  Watch& watch;
  std::shared_ptr<bool> users = std::make_shared<bool>();
};

class WatchedProgram final : public gpu::Program {
 public:
  WatchedProgram(gpu::Device& device, std::vector<gpu::Command> commands, Watch& watch, Kernels& ever_launched)
      : watch_(watch), ever_launched_(ever_launched) {
    for (gpu::Command& command : commands) std::visit([this](auto& each) { Adopt(each); }, command);
    real_ = device.Record(commands);
    ++watch_.live_objects;
  }
  ~WatchedProgram() override { --watch_.live_objects; }

  void Submit() override {
    RequireRule(!running_, "Wait comes before the next Submit");
    if (watch_.before_submitting) watch_.before_submitting();
    real_->Submit();
    running_ = true;
    ++watch_.counts.submissions;
    watch_.counts.dispatches += kernels_.size();
    watch_.counts.bytes_read_back += bytes_read_back_;
    watch_.launched.insert(kernels_.begin(), kernels_.end());
    ever_launched_.insert(kernels_.begin(), kernels_.end());
  }

  void Wait() override {
    running_ = false;
    real_->Wait();
  }

 private:
  // Puts the real buffer in its place.
  const WatchedBuffer& Unwrap(const gpu::Buffer*& buffer) {
    RequireRule(buffer != nullptr, "no buffer is null");
    const auto& watched = dynamic_cast<const WatchedBuffer&>(*buffer);
    uses_.push_back(watched.users);
    buffer = watched.real.get();
    return watched;
  }

  void Adopt(gpu::Copy& copy) {
    const WatchedBuffer& from = Unwrap(copy.from);
    const WatchedBuffer& to = Unwrap(copy.to);
    RequireRule((copy.from_offset | copy.to_offset | copy.bytes) % 4 == 0, "a copy is of whole words");
    RequireRule(copy.from_offset + copy.bytes <= from.bytes && copy.to_offset + copy.bytes <= to.bytes,
                "a copy stays in its buffers");
    const auto [low, high] = std::minmax(copy.from_offset, copy.to_offset);
    RequireRule(&from != &to || low + copy.bytes <= high, "a copy's ranges do not overlap");
    RequireRule(from.memory != Memory::kReadBack && to.memory != Memory::kUpload, "host memory is copied one way");
    if (to.memory == Memory::kReadBack) bytes_read_back_ += copy.bytes;
  }

  void Adopt(gpu::Launch& launch) {
    for (const uint32_t groups : launch.groups) RequireRule(groups >= 1 && groups <= 65535, "1 to 65,535 groups");
    for (const gpu::Buffer*& buffer : launch.buffers) {
      RequireRule(Unwrap(buffer).memory == Memory::kDevice, "kernels use the device's memory");
    }
    kernels_.push_back(launch.kernel);
  }

  Watch& watch_;
  Kernels& ever_launched_;
  std::vector<std::shared_ptr<bool>> uses_;
  std::vector<gpu::Kernel> kernels_;
  uint64_t bytes_read_back_ = 0;
  bool running_ = false;
  std::unique_ptr<gpu::Program> real_;
};

class WatchedDevice final : public gpu::Device {
 public:
  WatchedDevice(gpu::Device& real, gpu::DeviceInfo info, Watch& watch, Kernels& ever_launched)
      : real_(real), info_(std::move(info)), watch_(watch), ever_launched_(ever_launched) {}

  const gpu::DeviceInfo& info() const override { return info_; }
  uint64_t FreeBytes() override { return real_.FreeBytes(); }

  std::unique_ptr<gpu::Buffer> Allocate(size_t bytes, Memory memory) override {
    RequireRule(memory != Memory::kDevice || bytes <= info_.max_buffer_bytes, "no buffer exceeds max_buffer_bytes");
    Making();
    std::unique_ptr<gpu::Buffer> buffer = real_.Allocate(bytes, memory);
    Spoil(*buffer, bytes);
    return std::make_unique<WatchedBuffer>(std::move(buffer), bytes, memory, watch_);
  }

  std::unique_ptr<gpu::Program> Record(std::span<const gpu::Command> commands) override {
    Making();
    return std::make_unique<WatchedProgram>(real_, std::vector(commands.begin(), commands.end()), watch_,
                                            ever_launched_);
  }

 private:
  void Making() {
    if (watch_.before_making) watch_.before_making();
    ++watch_.counts.allocations;
  }

  // All ones is NaN as a float and as a half, and far out of range as an index. Staging for weights is large and mostly
  // unused, so only the start of the host's memory is touched.
  void Spoil(const gpu::Buffer& buffer, size_t bytes) {
    constexpr size_t kPieceBytes = size_t{1} << 20;
    const size_t piece = std::min(bytes, kPieceBytes) / 4 * 4;
    if (piece == 0) return;
    if (buffer.host() != nullptr) {
      std::memset(buffer.host(), 0xff, piece);
      return;
    }
    const std::unique_ptr<gpu::Buffer> ones = real_.Allocate(piece, Memory::kUpload);
    Spoil(*ones, piece);
    std::vector<gpu::Command> copies;
    for (size_t at = 0; at + 4 <= bytes; at += piece) {
      copies.emplace_back(gpu::Copy{ones.get(), 0, &buffer, at, std::min(piece, (bytes - at) / 4 * 4)});
    }
    const std::unique_ptr<gpu::Program> program = real_.Record(copies);
    program->Submit();
    program->Wait();
  }

  gpu::Device& real_;
  gpu::DeviceInfo info_;
  Watch& watch_;
  Kernels& ever_launched_;
};

}  // namespace

std::unique_ptr<gpu::Device> WatchDevice(gpu::Device& real, const gpu::DeviceInfo& info, Watch& watch,
                                         Kernels& ever_launched) {
  return std::make_unique<WatchedDevice>(real, info, watch, ever_launched);
}

}  // namespace lodger::testing
