#include <algorithm>
#include <array>
#include <bit>

#include "base/half.h"
#include "quant/codec.h"
#include "quant/grid_search.h"
#include "quant/lanes.h"

namespace lodger {
namespace {

using lanes::Bytes;
using lanes::Floats;
using lanes::Ints;
using lanes::Load;
using lanes::Max;
using lanes::Shorts;
using lanes::Store;
using lanes::Words;

// Rounds to nearest, ties to even.
uint16_t FloatToBrain(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000) return static_cast<uint16_t>(bits >> 16 | 0x40U);
  return static_cast<uint16_t>((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

// The top 16 bits of the largest magnitude among 32 weights. Integers put NaN on top, where floats would drop it.
uint16_t LargestBrain(const float* weights) {
  Shorts top{};
#pragma GCC unroll 8
  for (int i = 0; i < 32; i += 4) top = Max(top, Load<Shorts>(weights + i) & 0x7fff);
  return std::max({top[1], top[3], top[5], top[7]});
}

void EncodeEightBits(const float* weights, std::byte* block) {
  const float bound = BrainToFloat(LargestBrain(weights) + 1);
  uint16_t scale = FloatToHalf(bound / 127);
  if (!(bound < 127 * 65504.0F) || bound <= 0) {
    Store(block, kNanHalf);
    std::fill_n(block + 2, 32, std::byte{});
    return;
  }
  if (HalfToFloat(scale) * 127.4F < bound) ++scale;
  const float inverse = 1 / HalfToFloat(scale);
  Store(block, scale);
  for (int i = 0; i < 32; ++i)
    block[2 + i] = static_cast<std::byte>(std::bit_cast<uint32_t>(weights[i] * inverse + lanes::kRounder));
}

}  // namespace

bool CanEncode(WeightType type) {
  using enum WeightType;
  constexpr std::array kTypes = {kF32, kF16, kBF16, kQ8_0, kQ4_0, kQ5_0, kQ5_1, kQ4_K, kQ5_K, kQ6_K};
  return std::find(kTypes.begin(), kTypes.end(), type) != kTypes.end();
}

void EncodeRow(WeightType type, std::span<const float> weights, std::byte* row) {
  if (type == WeightType::kF32) {
    std::copy_n(std::as_bytes(weights).data(), weights.size_bytes(), row);
  } else if (type == WeightType::kF16) {
    for (size_t i = 0; i < weights.size(); ++i) Store(row + 2 * i, FloatToHalf(weights[i]));
  } else if (type == WeightType::kBF16) {
    for (size_t i = 0; i < weights.size(); ++i) Store(row + 2 * i, FloatToBrain(weights[i]));
  } else if (type == WeightType::kQ8_0) {
    for (size_t i = 0; i < weights.size(); i += 32) EncodeEightBits(&weights[i], row + RowBytes(WeightType::kQ8_0, i));
  } else {
    EncodeBySearch(type, weights, row);
  }
}

}  // namespace lodger
