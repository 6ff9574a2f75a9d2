// Scalar decoding and encoding of weights, as GGUF stores them. Stored bytes need no alignment.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "quant/weight_type.h"

namespace lodger {

// One block taken apart, in the terms of WeightFormat's formula. Only the fields that the format has are set.
struct BlockFields {
  std::array<uint8_t, 256> code;
  std::array<uint8_t, 16> sub_scale;
  std::array<uint8_t, 16> sub_minimum;
  uint16_t scale;
  uint16_t minimum;
};

// For block formats only. SplitBlock is on the path of every first start, so it is written to vectorise.
void SplitBlock(WeightType type, const std::byte* block, BlockFields& fields);
// Applies the formula, and writes block_weights floats.
void DecodeBlock(WeightType type, const BlockFields& fields, float* weights);

// `weights` holds a whole number of blocks.
void DecodeRow(WeightType type, const std::byte* row, std::span<float> weights);

// Whether every weight of the row decodes to a finite number.
bool IsFiniteRow(WeightType type, const std::byte* row, size_t weights);

// Whether EncodeRow can write this type.
bool CanEncode(WeightType type);
// Never throws or allocates, and gives the same bytes on every platform. A block with a weight that is not finite, or
// is too large for the format, decodes as NaN throughout; F16 and BF16 overflow to infinity.
void EncodeRow(WeightType type, std::span<const float> weights, std::byte* row);

}  // namespace lodger
