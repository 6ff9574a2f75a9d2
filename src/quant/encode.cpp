#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "base/half.h"
#include "quant/block_layout.h"
#include "quant/codec.h"
#include "quant/grid_search.h"
#include "quant/lanes.h"

namespace lodger {
namespace {

using lanes::Bytes;
using lanes::Floats;
using lanes::Load;
using lanes::Max;
using lanes::Store;

// Rounds to nearest, ties to even.
uint16_t FloatToBrain(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000) return static_cast<uint16_t>(bits >> 16 | 0x40U);
  return static_cast<uint16_t>((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

// Q8_0 is often made while a model loads, so its search is short: the largest weight goes to whichever of the top
// eight levels suits the other weights best. Level -128 stays unused, because other engines negate codes.
constexpr size_t kQ8Trials = 8;
constexpr size_t kQ8Weights = FormatOf(WeightType::kQ8_0).block_weights;
constexpr size_t kQ8Bytes = FormatOf(WeightType::kQ8_0).block_bytes;

// Infinity if one of the weights is NaN.
float LargestMagnitude(const float* weights) {
  Floats largest{};
  Floats sum{};  // Max passes on a NaN only from its second argument; this keeps one from either
#pragma GCC unroll 4
  for (size_t i = 0; i < kQ8Weights; i += 8) {
    const Floats pair = Max(lanes::Abs(Load<Floats>(weights + i)), lanes::Abs(Load<Floats>(weights + i + 4)));
    largest = Max(largest, pair);
    sum += pair + Load<Floats>(weights + i);
  }
  largest = sum >= 0 ? largest : lanes::Splat(std::numeric_limits<float>::infinity());
  largest = Max(largest, __builtin_shufflevector(largest, largest, 2, 3, 0, 1));
  return std::max(largest[0], largest[1]);
}

// A half above zero, or kNanHalf.
uint16_t EightBitScale(float largest, float level) {
  const uint16_t scale = std::max<uint16_t>(FloatToHalf(largest / level), 1);
  if (!IsFiniteHalf(scale)) return kNanHalf;
  // Only a subnormal half can be rounded down far enough to push the largest weight out of range.
  return scale < 0x400 && HalfToFloat(scale) * 127.49F < largest ? scale + 1 : scale;
}

uint16_t BestEightBitScale(const float* weights) {
  const float largest = LargestMagnitude(weights);
  std::array<uint16_t, kQ8Trials> scales{};
  std::array<float, kQ8Trials> steps{};
  for (size_t i = 0; i < kQ8Trials; ++i) {
    scales[i] = EightBitScale(largest, static_cast<float>(127 - i));
    steps[i] = HalfToFloat(scales[i]);
  }
  // Each lane tries one scale. The sums start high enough to absorb subnormals, so the denormal mode does not matter.
  const std::array<Floats, 2> inverses = {1 / Load<Floats>(steps.data()), 1 / Load<Floats>(&steps[4])};
  std::array<Floats, 2> misses = {lanes::Splat(0x1p-20F), lanes::Splat(0x1p-20F)};
  for (size_t i = 0; i < kQ8Weights; ++i) {
    for (size_t part = 0; part < misses.size(); ++part) {
      const Floats level = weights[i] * inverses[part];
      const Floats miss = level - lanes::Round(level);
      misses[part] += miss * miss;
    }
  }
  std::array<float, kQ8Trials> errors{};
  for (size_t i = 0; i < kQ8Trials; ++i) errors[i] = misses[i / 4][i % 4] * steps[i] * steps[i];
  size_t best = 0;  // a NaN is never less, so a scale that overflows wins only if the first one does
  for (size_t i = 1; i < kQ8Trials; ++i) best = errors[i] < errors[best] ? i : best;
  return scales[best];
}

void WriteEightBitCodes(const float* weights, float factor, std::byte* codes) {
  const auto four = [&](size_t i) {
    return std::bit_cast<Bytes>(Load<Floats>(weights + i) * factor + lanes::kRounder);
  };
  const auto even_bytes = [](Bytes first, Bytes last) {
    return __builtin_shufflevector(first, last, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
  };
#pragma GCC unroll 2
  for (size_t i = 0; i < kQ8Weights; i += 16) {
    Store(codes + i, even_bytes(even_bytes(four(i), four(i + 4)), even_bytes(four(i + 8), four(i + 12))));
  }
}

void EncodeEightBits(std::span<const float> weights, std::byte* row) {
  for (; weights.size() >= kQ8Weights; weights = weights.subspan(kQ8Weights), row += kQ8Bytes) {
    const uint16_t scale = BestEightBitScale(weights.data());
    Store(row, scale);
    if (IsFiniteHalf(scale)) {
      WriteEightBitCodes(weights.data(), 1 / HalfToFloat(scale), row + 2);
    } else {
      std::fill_n(row + 2, kQ8Weights, std::byte{});  // the bits of a NaN product differ between machines
    }
  }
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
    EncodeEightBits(weights, row);
  } else if (CanEncode(type)) {
    EncodeBySearch(type, weights, row);
  } else {
    std::fill_n(row, RowBytes(type, weights.size()), std::byte{0xff});  // not finite in any format
  }
}

}  // namespace lodger
