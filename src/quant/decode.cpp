#include <algorithm>
#include <bit>

#include "base/half.h"
#include "quant/codec.h"
#include "quant/lanes.h"

namespace lodger {
namespace {

using lanes::Bytes;
using lanes::Floats;
using lanes::Ints;
using lanes::Load;
using lanes::Store;
using lanes::Words;

float ScaleOf(const WeightFormat& format, uint16_t scale) {
  if (format.table != CodeTable::kFloat4) return HalfToFloat(scale);
  // 2^-128 and 2^-127 are subnormal.
  return std::bit_cast<float>(scale < 2 ? 0x00200000U << scale : (scale - 1U) << 23);
}

// Writes step * (code - bias) + floor for 16 codes.
void DecodeCodes(Bytes codes, int bias, float step, float floor, float* weights) {
  const auto decode = [&](Bytes widened, float* to) {
    const auto words = std::bit_cast<Words>(widened);
    Store(to, step * __builtin_convertvector(lanes::JoinFirst(words, Words{}) - bias, Floats) + floor);
    Store(to + 4, step * __builtin_convertvector(lanes::JoinLast(words, Words{}) - bias, Floats) + floor);
  };
  decode(__builtin_shufflevector(codes, Bytes{}, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), weights);
  decode(__builtin_shufflevector(codes, Bytes{}, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31),
         weights + 8);
}

// HalfToFloat without branches, for halves in the top 16 bits of each lane.
Floats WidenHalves(Ints halves) {
  const Ints rest = halves & 0x7fffffff;
  const Ints normal = (rest >> 3) + (112 << 23) + ((rest > 0x7bff0000) & (112 << 23));
  const auto subnormal = std::bit_cast<Ints>(__builtin_convertvector(rest, Floats) * 0x1p-40F);
  return std::bit_cast<Floats>((rest < 0x04000000 ? subnormal : normal) | (halves ^ rest));
}

// `widen` makes floats of 16-bit values in the top halves of its lanes.
template <class Widen>
void DecodeWords(const std::byte* row, std::span<float> weights, Widen widen) {
  size_t i = 0;
  for (; i + 8 <= weights.size(); i += 8) {
    const auto words = Load<Words>(row + 2 * i);
    Store(&weights[i], widen(lanes::JoinFirst(Words{}, words)));
    Store(&weights[i + 4], widen(lanes::JoinLast(Words{}, words)));
  }
  for (; i < weights.size(); ++i) weights[i] = widen(lanes::JoinFirst(Words{}, Words{Load<uint16_t>(row + 2 * i)}))[0];
}

}  // namespace

void DecodeBlock(WeightType type, const BlockFields& fields, float* weights) {
  static constexpr std::array<int8_t, 16> kNonLinear = LevelsOf(CodeTable::kNonLinear);
  static constexpr std::array<int8_t, 16> kFloat4 = LevelsOf(CodeTable::kFloat4);
  const WeightFormat& format = FormatOf(type);
  const float scale = ScaleOf(format, fields.scale);
  for (int first = 0, group = 0; first < format.block_weights; first += format.group, ++group) {
    const float step = format.sub_bits ? scale * static_cast<float>(fields.sub_scale[group] - format.sub_bias) : scale;
    if (format.table != CodeTable::kNone) {
      const auto& levels = format.table == CodeTable::kFloat4 ? kFloat4 : kNonLinear;
      for (int i = first; i < first + format.group; ++i) weights[i] = step * static_cast<float>(levels[fields.code[i]]);
      continue;
    }
    float floor = -0.0F;  // adding it changes nothing, not even the sign of a zero
    if (format.has_minimum) {
      floor = HalfToFloat(fields.minimum);
      if (format.sub_bits) floor = -(floor * static_cast<float>(fields.sub_minimum[group]));
    }
    for (int i = first; i < first + format.group; i += 16) {
      DecodeCodes(Load<Bytes>(&fields.code[i]), format.code_bias, step, floor, weights + i);
    }
  }
}

void DecodeRow(WeightType type, const std::byte* row, std::span<float> weights) {
  if (type == WeightType::kF32) {
    std::copy_n(row, weights.size_bytes(), std::as_writable_bytes(weights).data());
  } else if (type == WeightType::kF16) {
    DecodeWords(row, weights, [](Ints halves) { return WidenHalves(halves); });
  } else if (type == WeightType::kBF16) {
    DecodeWords(row, weights, [](Ints brains) { return std::bit_cast<Floats>(brains); });
  } else {
    const WeightFormat& format = FormatOf(type);
    BlockFields fields{};
    for (size_t i = 0; i < weights.size(); i += format.block_weights, row += format.block_bytes) {
      SplitBlock(type, row, fields);
      DecodeBlock(type, fields, &weights[i]);
    }
  }
}

bool IsFiniteRow(WeightType type, const std::byte* row, size_t weights) {
  Ints not_finite{};
  for (size_t first = 0; first < weights; first += 256) {
    std::array<float, 256> part{};
    DecodeRow(type, row + RowBytes(type, first), std::span(part).first(std::min(part.size(), weights - first)));
    for (size_t i = 0; i < part.size(); i += 4) not_finite |= lanes::MagnitudeBits(Load<Floats>(&part[i])) > 0x7f7fffff;
  }
  return (not_finite[0] | not_finite[1] | not_finite[2] | not_finite[3]) == 0;
}

}  // namespace lodger
