#include "backend/vulkan/program.h"

#include <algorithm>

#include "backend/vulkan/buffer.h"
#include "backend/vulkan/shaders.h"

namespace lodger::vulkan {
namespace {

constexpr std::string_view kRecording = "record its work";

struct Access {
  VkPipelineStageFlags stages;
  VkAccessFlags reads;
  VkAccessFlags writes;
};
constexpr Access kKernels = {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT,
                             VK_ACCESS_SHADER_WRITE_BIT};
constexpr Access kKernelsAndCopies = {kKernels.stages | VK_PIPELINE_STAGE_TRANSFER_BIT,
                                      kKernels.reads | VK_ACCESS_TRANSFER_READ_BIT,
                                      kKernels.writes | VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Access kHost = {VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, 0};

void PutBarrier(const Context& context, VkCommandBuffer commands, const Access& before, const Access& after) {
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, before.writes,
                                   after.reads | after.writes};
  context.vkCmdPipelineBarrier(commands, before.stages, after.stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

// Whether `copy` can run beside those since the last barrier.
bool Joins(const std::vector<gpu::Copy>& running, const gpu::Copy& copy) {
  constexpr size_t kMostCompared = 64;
  const auto writes = [](const gpu::Copy& writer, const gpu::Buffer* buffer, size_t offset, size_t bytes) {
    return writer.to == buffer && writer.to_offset < offset + bytes && offset < writer.to_offset + writer.bytes;
  };
  return !running.empty() && running.size() < kMostCompared &&
         std::ranges::none_of(
             running,
             [&](const auto& other) {
               return writes(other, copy.from, copy.from_offset, copy.bytes) ||
                      writes(other, copy.to, copy.to_offset, copy.bytes) ||
                      writes(copy, other.from, other.from_offset, other.bytes);
             });
}

}  // namespace

Program::Program(Context& context, Pipelines& pipelines, std::span<const gpu::Command> commands) : context_(context) {
  fence_ =
      context.Make(context.vkCreateFence, context.vkDestroyFence, {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, kRecording);
  pool_ = context.Make(
      context.vkCreateCommandPool, context.vkDestroyCommandPool,
      {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = context.physical().queue_family},
      kRecording);
  const VkCommandBufferAllocateInfo request = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_.get(),
                                               VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  context.Check(context.vkAllocateCommandBuffers(context.device(), &request, &commands_), kRecording);
  Record(pipelines, MakeSets(pipelines.set_layout(), commands), commands);
}

// Even on a lost device, work counts as pending until it has been waited for.
Program::~Program() {
  if (pending_ && WaitForFence() != VK_SUCCESS) context_.vkDeviceWaitIdle(context_.device());
}

Program::Sets Program::MakeSets(VkDescriptorSetLayout layout, std::span<const gpu::Command> commands) {
  Sets sets;
  for (const gpu::Command& command : commands) {
    if (const auto* launch = std::get_if<gpu::Launch>(&command)) sets.try_emplace(launch->buffers);
  }
  if (sets.empty()) return sets;
  const auto count = static_cast<uint32_t>(sets.size());
  const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * kBindings};
  descriptors_ = context_.Make(context_.vkCreateDescriptorPool, context_.vkDestroyDescriptorPool,
                               {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                .maxSets = count,
                                .poolSizeCount = 1,
                                .pPoolSizes = &size},
                               kRecording);
  const VkDescriptorSetAllocateInfo request = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                               descriptors_.get(), 1, &layout};
  for (auto& [buffers, set] : sets) {
    context_.Check(context_.vkAllocateDescriptorSets(context_.device(), &request, &set), kRecording);
    std::array<VkDescriptorBufferInfo, kBindings> ranges{};
    std::array<VkWriteDescriptorSet, kBindings> writes{};
    for (uint32_t index = 0; index < kBindings; ++index) {
      ranges[index] = {Native(buffers[index]).handle(), 0, VK_WHOLE_SIZE};
      writes[index] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                       .dstSet = set,
                       .dstBinding = index,
                       .descriptorCount = 1,
                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                       .pBufferInfo = &ranges[index]};
    }
    context_.vkUpdateDescriptorSets(context_.device(), kBindings, writes.data(), 0, nullptr);
  }
  return sets;
}

// The first barrier also orders the program after those that were submitted before it. Between two kernels a narrower
// one does, which flushes fewer caches. Submitting shows the device what the host has written.
void Program::Record(Pipelines& pipelines, const Sets& sets, std::span<const gpu::Command> commands) {
  const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  context_.Check(context_.vkBeginCommandBuffer(commands_, &begin), kRecording);
  std::vector<gpu::Copy> running;
  bool after_kernel = false;
  bool reads_back = false;
  VkPipeline bound_pipeline = VK_NULL_HANDLE;
  VkDescriptorSet bound_set = VK_NULL_HANDLE;
  for (const gpu::Command& command : commands) {
    if (const auto* copy = std::get_if<gpu::Copy>(&command)) {
      if (copy->bytes == 0) continue;
      if (!Joins(running, *copy)) {
        PutBarrier(context_, commands_, kKernelsAndCopies, kKernelsAndCopies);
        running.clear();
      }
      running.push_back(*copy);
      after_kernel = false;
      const Buffer& to = Native(copy->to);
      const VkBufferCopy region = {copy->from_offset, copy->to_offset, copy->bytes};
      context_.vkCmdCopyBuffer(commands_, Native(copy->from).handle(), to.handle(), 1, &region);
      reads_back |= to.host() != nullptr;
      if (const auto range = to.StaleRange(copy->to_offset, copy->bytes)) stale_.push_back(*range);
      continue;
    }
    const auto& launch = std::get<gpu::Launch>(command);
    const Access& access = std::exchange(after_kernel, true) ? kKernels : kKernelsAndCopies;
    PutBarrier(context_, commands_, access, access);
    running.clear();
    if (VkPipeline pipeline = pipelines.For(launch); pipeline != std::exchange(bound_pipeline, pipeline)) {
      context_.vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    }
    if (VkDescriptorSet set = sets.at(launch.buffers); set != std::exchange(bound_set, set)) {
      context_.vkCmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines.layout(), 0, 1, &set, 0,
                                       nullptr);
    }
    context_.vkCmdPushConstants(commands_, pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, kArgumentBytes,
                                launch.arguments.data());
    context_.vkCmdDispatch(commands_, launch.groups[0], launch.groups[1], launch.groups[2]);
  }
  if (reads_back) PutBarrier(context_, commands_, kKernelsAndCopies, kHost);
  context_.Check(context_.vkEndCommandBuffer(commands_), kRecording);
}

void Program::Submit() {
  Wait();  // in case the last one ran out of memory
  context_.Check(context_.vkResetFences(context_.device(), 1, &fence_.get()), "start its work");
  const VkSubmitInfo work = {
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands_};
  const VkResult result = context_.vkQueueSubmit(context_.queue(), 1, &work, fence_.get());
  pending_ = result == VK_SUCCESS;
  // Only a want of memory promises that nothing has started, and the fence may never be signalled.
  if (!pending_ && !MeansOutOfMemory(result)) context_.vkDeviceWaitIdle(context_.device());
  context_.Check(result, "start its work");
}

// The system resets a device that hangs, and a lost device ends every wait.
VkResult Program::WaitForFence() const {
  VkResult result = VK_TIMEOUT;
  while (result == VK_TIMEOUT) {
    result = context_.vkWaitForFences(context_.device(), 1, &fence_.get(), VK_TRUE, UINT64_MAX);
  }
  return result;
}

void Program::Wait() {
  context_.CheckHealth();
  if (!pending_) return;
  context_.Check(WaitForFence(), "finish its work");
  if (!stale_.empty()) {
    const auto count = static_cast<uint32_t>(stale_.size());
    context_.Check(context_.vkInvalidateMappedMemoryRanges(context_.device(), count, stale_.data()), "finish its work");
  }
  pending_ = false;
}

}  // namespace lodger::vulkan
