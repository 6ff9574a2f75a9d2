// A driver's compiled kernels on disk. The file holds a checksum, and then the driver's own data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backend/vulkan/physical_device.h"

namespace lodger::vulkan {

// One for each model of GPU and make of driver, so a new version of the driver replaces the old one's. It is only a
// cache: a folder that cannot be used is no error.
class PipelineFile {
 public:
  static constexpr size_t kMaxBytes = size_t{64} << 20;

  PipelineFile(std::string folder, const PhysicalDevice& device);

  // Empty unless the data is whole and from this very driver. Drivers trust it, and crash on damage.
  std::string Read() const;
  void Write(std::string_view data) const;
  void Remove() const;

 private:
  std::string Checksum(std::string_view data) const;
  void RemoveAbandoned() const;

  std::string folder_;
  std::string path_;
  const VkPhysicalDeviceProperties& properties_;
};

}  // namespace lodger::vulkan
