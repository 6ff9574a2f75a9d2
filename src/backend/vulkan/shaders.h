// The compiled kernels, and what their pipelines have in common. shaders/prelude.glsl is the other side.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "backend/gpu/device.h"
#include "backend/vulkan/features.h"

namespace lodger::vulkan {

constexpr uint32_t kBindings = std::tuple_size_v<decltype(gpu::Launch::buffers)>;
constexpr uint32_t kArgumentBytes = sizeof(gpu::Launch::arguments);
constexpr uint32_t kConstants = 8;
constexpr gpu::TileShape kMatrixTile = {.rows = 64, .tokens = 64};  // as in shaders/matrix_tile.glsl

struct Shader {
  std::string_view name;
  std::span<const std::byte> code;             // SPIR-V
  std::array<uint32_t, kConstants> constants;  // by their ids
};

Shader ShaderFor(const gpu::Launch& launch, const Features& features);

// The build defines it.
std::span<const std::byte> EmbeddedShader(size_t index);

}  // namespace lodger::vulkan
