// The weight formats that Lodger runs, each described as data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace lodger {

// NOLINTBEGIN(readability-identifier-naming): the formats go by these names.
enum class WeightType : uint8_t {
  kF32,
  kF16,
  kBF16,
  kQ8_0,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ2_K,
  kQ3_K,
  kQ4_K,
  kQ5_K,
  kQ6_K,
  kIQ4_NL,
  kIQ4_XS,
  kMXFP4,
};
// NOLINTEND(readability-identifier-naming)

// What a 4-bit code stands for, where it is not itself the level.
enum class CodeTable : uint8_t { kNone, kNonLinear, kFloat4 };

// Every block format follows one formula, in float arithmetic. For weight i of a block, in group g = i / group:
//
//   level  = table ? LevelsOf(table)[code[i]] : code[i] - code_bias
//   step   = sub_bits ? scale * (sub_scale[g] - sub_bias) : scale
//   floor  = sub_bits ? -(minimum * sub_minimum[g]) : minimum
//   weight = has_minimum ? step * level + floor : step * level
//
// `scale` and `minimum` are halves, except that with CodeTable::kFloat4 the scale is a byte e that means 2^(e - 128).
struct WeightFormat {
  std::string_view name;
  uint32_t gguf_id = 0;
  int block_weights = 1;  // 1 for plain floats, else 32 or 256
  int block_bytes = 0;
  int code_bits = 0;
  int code_bias = 0;
  int group = 32;    // weights that share a step
  int sub_bits = 0;  // of each sub-scale and sub-minimum
  int sub_bias = 0;
  bool has_minimum = false;
  CodeTable table = CodeTable::kNone;

  constexpr bool is_float() const { return block_weights == 1; }
};

// In the order of WeightType.
inline constexpr std::array<WeightFormat, 16> kWeightFormats = {{
    {"F32", 0, 1, 4},
    {"F16", 1, 1, 2},
    {"BF16", 30, 1, 2},
    {"Q8_0", 8, 32, 34, 8, 128},
    {"Q4_0", 2, 32, 18, 4, 8},
    {"Q4_1", 3, 32, 20, 4, 0, 32, 0, 0, true},
    {"Q5_0", 6, 32, 22, 5, 16},
    {"Q5_1", 7, 32, 24, 5, 0, 32, 0, 0, true},
    {"Q2_K", 10, 256, 84, 2, 0, 16, 4, 0, true},
    {"Q3_K", 11, 256, 110, 3, 4, 16, 6, 32},
    {"Q4_K", 12, 256, 144, 4, 0, 32, 6, 0, true},
    {"Q5_K", 13, 256, 176, 5, 0, 32, 6, 0, true},
    {"Q6_K", 14, 256, 210, 6, 32, 16, 8, 128},
    {"IQ4_NL", 20, 32, 18, 4, 0, 32, 0, 0, false, CodeTable::kNonLinear},
    {"IQ4_XS", 23, 256, 136, 4, 0, 32, 6, 32, false, CodeTable::kNonLinear},
    {"MXFP4", 39, 32, 17, 4, 0, 32, 0, 0, false, CodeTable::kFloat4},
}};

constexpr const WeightFormat& FormatOf(WeightType type) { return kWeightFormats[static_cast<size_t>(type)]; }

constexpr std::array<int8_t, 16> LevelsOf(CodeTable table) {
  if (table == CodeTable::kFloat4) return {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
}

constexpr std::optional<WeightType> WeightTypeOfGgufId(uint32_t id) {
  for (size_t i = 0; i < kWeightFormats.size(); ++i) {
    if (kWeightFormats[i].gguf_id == id) return static_cast<WeightType>(i);
  }
  return std::nullopt;
}

// `weights` is a multiple of the format's block.
constexpr size_t RowBytes(WeightType type, size_t weights) {
  return weights / FormatOf(type).block_weights * FormatOf(type).block_bytes;
}

}  // namespace lodger
