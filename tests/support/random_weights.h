// Matrices of every weight type, from random bytes: they reach codes and scales that no encoder would choose.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/half.h"
#include "quant/codec.h"
#include "quant/tensor.h"

namespace lodger::testing {

inline std::vector<WeightType> AllWeightTypes() {
  std::vector<WeightType> types;
  types.reserve(kWeightFormats.size());
  for (size_t i = 0; i < kWeightFormats.size(); ++i) types.push_back(static_cast<WeightType>(i));
  return types;
}

// Owns the bytes of the tensors that it makes.
class RandomWeights {
 public:
  explicit RandomWeights(unsigned seed) : random_(seed) {}

  // No weight is much larger than `size`. With `fill`, every byte but a block's scales has that value.
  Tensor Make(const std::string& name, WeightType type, int64_t rows, int64_t columns, float size,
              std::optional<uint8_t> fill = std::nullopt) {
    std::vector<std::byte>& bytes = *owned_.emplace_back(std::make_unique<std::vector<std::byte>>());
    bytes.resize(rows * RowBytes(type, columns));
    if (FormatOf(type).is_float()) {
      std::vector<float> floats(rows * columns);
      for (float& value : floats) value = std::uniform_real_distribution(-size, size)(random_);
      EncodeRow(type, floats, bytes.data());
    } else {
      for (std::byte& byte : bytes) byte = static_cast<std::byte>(fill ? *fill : random_());
      SetScales(type, size, bytes);
    }
    return {.name = name, .rows = rows, .columns = columns, .stored_type = type, .type = type, .stored = bytes};
  }

 private:
  // Where a block keeps one of its halves.
  static size_t OffsetOf(WeightType type, uint16_t BlockFields::* field) {
    for (size_t offset = 0;; offset += 2) {
      std::vector<std::byte> block(FormatOf(type).block_bytes);
      block.at(offset) = std::byte{1};
      BlockFields fields{};
      SplitBlock(type, block.data(), fields);
      if (fields.*field == 1) return offset;
    }
  }

  void SetScales(WeightType type, float size, std::vector<std::byte>& bytes) {
    const WeightFormat& format = FormatOf(type);
    const int sub_scale = format.sub_bits == 0 ? 1 : (1 << format.sub_bits) - format.sub_bias;
    int level = (1 << format.code_bits) - format.code_bias;
    if (format.table != CodeTable::kNone) level = std::abs(std::ranges::min(LevelsOf(format.table)));
    const float unit = size / static_cast<float>(level * sub_scale);
    const size_t scale_at = OffsetOf(type, &BlockFields::scale);
    const size_t minimum_at = format.has_minimum ? OffsetOf(type, &BlockFields::minimum) : 0;
    for (size_t block = 0; block < bytes.size(); block += format.block_bytes) {
      const auto put = [&](size_t at, float largest) {
        const uint16_t half = FloatToHalf(std::uniform_real_distribution(-largest, largest)(random_));
        std::memcpy(&bytes[block + at], &half, sizeof half);
      };
      if (format.table == CodeTable::kFloat4) {
        bytes[block + scale_at] = static_cast<std::byte>(128 + std::ilogb(unit) - static_cast<int>(random_() % 3));
      } else {
        put(scale_at, unit);
      }
      if (format.has_minimum) put(minimum_at, size / static_cast<float>(2 * sub_scale));
    }
  }

  std::mt19937 random_;
  std::vector<std::unique_ptr<std::vector<std::byte>>> owned_;
};

}  // namespace lodger::testing
