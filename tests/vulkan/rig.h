// Runs single kernels on the first device, behind the stand-in loader. test_device_layer.py sets the environment.
#pragma once

#include <dlfcn.h>

#include <cstring>
#include <numeric>
#include <vector>

#include "backend/gpu/terms.h"
#include "backend/vulkan/vulkan.h"
#include "support/testing.h"
#include "vulkan/stand_in/stand_in.h"

namespace lodger::testing {

inline VulkanStandIn& StandIn() {
  void* function = dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "TheVulkanStandIn");
  if (function == nullptr) Fail(ErrorCode::kInternal, "This loader is not the stand-in. Run the tests through pytest.");
  return *reinterpret_cast<VulkanStandIn* (*)()>(function)();
}

class BehindStandIn : public ::testing::Test {
 protected:
  BehindStandIn() { counts_ = {}; }
  ~BehindStandIn() override {
    EXPECT_EQ(counts_.live_objects, 0);
    EXPECT_EQ(counts_.live_bytes, 0);
    settings_ = before_;
    unsetenv("LODGER_VULKAN");
  }

  static gpu::FoundDevice First() { return vulkan::FindVulkanDevices().devices.at(0); }

  VulkanSettings& settings_ = StandIn().settings;
  VulkanCounts& counts_ = StandIn().counts;

 private:
  VulkanSettings before_ = settings_;
};

// The four buffers of a launch. The batch has `rows` rows, and the others start as the floats and words given.
class Rig {
 public:
  Rig(gpu::Device& device, uint32_t rows, const std::vector<float>& arena, const std::vector<uint32_t>& data = {0})
      : floats_(arena.size()), read_back_(device.Allocate(4 * floats_, gpu::Memory::kReadBack)) {
    const std::array<uint32_t, 1> batch = {rows};
    const std::array<std::span<const std::byte>, 4> contents = {
        std::as_bytes(std::span(batch)), std::as_bytes(std::span(arena)), std::as_bytes(std::span(batch)),
        std::as_bytes(std::span(data))};
    std::array<std::unique_ptr<gpu::Buffer>, 4> uploads;
    std::vector<gpu::Command> copies;
    for (size_t i = 0; i < 4; ++i) {
      buffers_[i] = device.Allocate(contents[i].size(), gpu::Memory::kDevice);
      uploads[i] = device.Allocate(contents[i].size(), gpu::Memory::kUpload);
      std::memcpy(uploads[i]->host(), contents[i].data(), contents[i].size());
      copies.emplace_back(gpu::Copy{uploads[i].get(), 0, buffers_[i].get(), 0, contents[i].size()});
    }
    device.Record(copies)->Submit();  // its destructor waits
  }

  template <class Arguments>
  gpu::Launch Launch(gpu::Kernel kernel, const Arguments& arguments) const {
    gpu::Launch launch = {.kernel = kernel,
                          .buffers = {buffers_[0].get(), arena(), buffers_[2].get(), buffers_[3].get()}};
    std::memcpy(launch.arguments.data(), &arguments, sizeof arguments);
    return launch;
  }

  // These count in floats.
  gpu::Copy Move(size_t from, size_t to, size_t count) const { return {arena(), 4 * from, arena(), 4 * to, 4 * count}; }
  gpu::Copy ReadBack(size_t first, size_t count) const {
    return {arena(), 4 * first, read_back_.get(), 4 * first, 4 * count};
  }
  float Result(size_t index) const { return reinterpret_cast<const float*>(read_back_->host())[index]; }

 private:
  const gpu::Buffer* arena() const { return buffers_[1].get(); }

  size_t floats_;
  std::unique_ptr<gpu::Buffer> read_back_;
  std::array<std::unique_ptr<gpu::Buffer>, 4> buffers_;
};

}  // namespace lodger::testing
