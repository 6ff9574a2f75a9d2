#include "backend/vulkan/pipelines.h"

#include "backend/vulkan/shaders.h"
#include "backend/vulkan/spirv.h"
#include "base/error.h"

namespace lodger::vulkan {

Pipelines::Pipelines(Context& context, const std::optional<std::string>& cache_folder) : context_(context) {
  std::array<VkDescriptorSetLayoutBinding, kBindings> bindings{};
  for (uint32_t index = 0; index < kBindings; ++index) {
    bindings[index] = {index, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  set_layout_ = context.Make(context.vkCreateDescriptorSetLayout, context.vkDestroyDescriptorSetLayout,
                             {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                              .bindingCount = kBindings,
                              .pBindings = bindings.data()},
                             "start");
  const VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0, kArgumentBytes};
  layout_ = context.Make(context.vkCreatePipelineLayout, context.vkDestroyPipelineLayout,
                         {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                          .setLayoutCount = 1,
                          .pSetLayouts = &set_layout_.get(),
                          .pushConstantRangeCount = 1,
                          .pPushConstantRanges = &arguments},
                         "start");
  if (!cache_folder) return;

  const std::string data = file_.emplace(*cache_folder, context.physical()).Read();
  VkPipelineCacheCreateInfo settings = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
  if (!data.empty()) {
    VkPipelineCacheCreateInfo filled = settings;
    filled.initialDataSize = data.size();
    filled.pInitialData = data.data();
    VkPipelineCache cache = VK_NULL_HANDLE;
    // A driver should ignore data that it cannot use, but some refuse it.
    if (context.vkCreatePipelineCache(context.device(), &filled, nullptr, &cache) == VK_SUCCESS) {
      cache_ = {context.device(), cache, context.vkDestroyPipelineCache};
      saved_bytes_ = data.size();
      return;
    }
  }
  cache_ = context.Make(context.vkCreatePipelineCache, context.vkDestroyPipelineCache, settings, "start");
}

VkPipeline Pipelines::For(const gpu::Launch& launch) {
  const auto key = std::tuple(launch.kernel, launch.formats, launch.staged_words);
  auto found = pipelines_.find(key);
  if (found == pipelines_.end()) found = pipelines_.emplace(key, Compile(launch)).first;
  return found->second.get();
}

Owned<VkPipeline> Pipelines::Compile(const gpu::Launch& launch) {
  const Features& features = context_.physical().features;
  const Shader shader = ShaderFor(launch, features);
  const std::string task = Concat("compile the kernel ", shader.name);
  const bool is_software = context_.physical().info.kind == gpu::DeviceKind::kSoftware;
  const std::vector<uint32_t> code = Specialised(shader.code, shader.constants, /*unroll=*/!is_software);
  const Owned<VkShaderModule> module = context_.Make(context_.vkCreateShaderModule, context_.vkDestroyShaderModule,
                                                     {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                                      .codeSize = code.size() * sizeof(uint32_t),
                                                      .pCode = code.data()},
                                                     task);

  VkComputePipelineCreateInfo settings = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                          .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                    .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                    .module = module.get(),
                                                    .pName = "main"},
                                          .layout = layout(),
                                          .basePipelineIndex = -1};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo lanes = {
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, features.lanes};
  if (features.require_lanes) Chain(settings.stage, lanes);
  if (features.level > Level::kPortable) {
    settings.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }

  VkPipeline pipeline = VK_NULL_HANDLE;
  context_.Check(context_.vkCreateComputePipelines(context_.device(), cache_.get(), 1, &settings, nullptr, &pipeline),
                 task);
  unsaved_ = true;
  return {context_.device(), pipeline, context_.vkDestroyPipeline};
}

void Pipelines::Save() {
  if (!file_ || !std::exchange(unsaved_, false)) return;
  size_t bytes = 0;
  if (context_.vkGetPipelineCacheData(context_.device(), cache_.get(), &bytes, nullptr) != VK_SUCCESS) return;
  if (bytes == std::exchange(saved_bytes_, bytes)) return;
  if (bytes > PipelineFile::kMaxBytes) {
    file_->Remove();  // entries cannot be dropped singly, so the next start begins afresh
    return;
  }
  std::string data(bytes, '\0');
  if (context_.vkGetPipelineCacheData(context_.device(), cache_.get(), &bytes, data.data()) != VK_SUCCESS) return;
  data.resize(bytes);
  file_->Write(data);
}

}  // namespace lodger::vulkan
