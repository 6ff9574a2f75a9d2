// The kernels as the driver has compiled them, each when it is first needed.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "backend/gpu/device.h"
#include "backend/vulkan/context.h"
#include "backend/vulkan/pipeline_file.h"

namespace lodger::vulkan {

class Pipelines {
 public:
  Pipelines(Context& context, const std::optional<std::string>& cache_folder);

  // All kernels share these.
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }

  VkPipeline For(const gpu::Launch& launch);
  // Writes the file, if the driver has added to its cache.
  void Save();

 private:
  Owned<VkPipeline> Compile(const gpu::Launch& launch);

  Context& context_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  std::optional<PipelineFile> file_;
  Owned<VkPipelineCache> cache_;  // null without a file
  size_t saved_bytes_ = 0;
  bool unsaved_ = false;
  std::map<std::tuple<gpu::Kernel, std::array<uint32_t, 3>, uint32_t>, Owned<VkPipeline>> pipelines_;
};

}  // namespace lodger::vulkan
