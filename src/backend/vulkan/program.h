// A command buffer that is recorded once and submitted again and again.
#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "backend/gpu/device.h"
#include "backend/vulkan/context.h"
#include "backend/vulkan/pipelines.h"

namespace lodger::vulkan {

class Program final : public gpu::Program {
 public:
  Program(Context& context, Pipelines& pipelines, std::span<const gpu::Command> commands);
  ~Program() override;

  void Submit() override;
  void Wait() override;

 private:
  using Sets = std::map<decltype(gpu::Launch::buffers), VkDescriptorSet>;

  Sets MakeSets(VkDescriptorSetLayout layout, std::span<const gpu::Command> commands);
  void Record(Pipelines& pipelines, const Sets& sets, std::span<const gpu::Command> commands);
  VkResult WaitForFence() const;

  Context& context_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  std::vector<VkMappedMemoryRange> stale_;  // what it copies to memory that is not coherent
  bool pending_ = false;
};

}  // namespace lodger::vulkan
