#include "backend/vulkan/shaders.h"

#include <algorithm>

namespace lodger::vulkan {

// First come the kernels with cooperative matrices, and then every kernel at each of the lower levels.
Shader ShaderFor(const gpu::Launch& launch, const Features& features) {
  constexpr std::array kWithMatrices = {gpu::Kernel::kQuantisedTile, gpu::Kernel::kFloatTile};
  constexpr std::array kNames = {
#define LODGER_KERNEL(name, file, arguments, variant) #name,
#include "backend/gpu/kernels/list.h"
#undef LODGER_KERNEL
  };
  const auto kernel = static_cast<size_t>(launch.kernel);
  size_t index = std::ranges::find(kWithMatrices, launch.kernel) - kWithMatrices.begin();
  if (features.level != Level::kMatrices || index == kWithMatrices.size()) {
    index = kWithMatrices.size() + kernel * static_cast<size_t>(Level::kMatrices) +
            static_cast<size_t>(std::min(features.level, Level::kDot));
  }
  return {kNames[kernel],
          EmbeddedShader(index),
          {features.lanes, std::max(launch.staged_words, 4U), launch.formats[0], launch.formats[1], launch.formats[2],
           features.matrix.m, features.matrix.n, features.matrix.k}};
}

}  // namespace lodger::vulkan
