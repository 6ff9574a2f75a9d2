#include "backend/cpu/pack.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "quant/codec.h"

namespace lodger::cpu {
namespace {

constexpr uint32_t kEachByte = 0x01010101;

// Calls visit(std::integral_constant<WeightType, type>()), so that a layout's numbers are constants in the loops.
template <class Visit>
void WithType(WeightType type, Visit visit) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    ((static_cast<size_t>(type) == kIndex ? visit(std::integral_constant<WeightType, static_cast<WeightType>(kIndex)>())
                                          : void()),
     ...);
  }(std::make_index_sequence<kWeightFormats.size()>());
}

// `lane` is the row's four bytes of the first line.
template <int kBits, int kCount>
void WriteLines(const uint8_t* values, std::byte* lane) {
  std::array<uint32_t, kCount * kBits / 8> words{};
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) {
    const Planes at(kBits, kCount, i);
    uint32_t four = 0;
    std::memcpy(&four, values + 4 * i, 4);
    words[at.low_line] |= (four & ((1U << at.low_bits) - 1) * kEachByte) << at.low_shift;
    if (at.high_bits > 0) {
      words[at.high_line] |= (four >> at.low_bits & ((1U << at.high_bits) - 1) * kEachByte) << at.high_shift;
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < words.size(); ++i) std::memcpy(lane + i * kLineBytes, &words[i], 4);
}

void ReadLines(int bits, int count, const std::byte* lane, uint8_t* values) {
  for (int i = 0; i < 4 * count; ++i) {
    const Planes at(bits, count, i / 4);
    const auto field = [&](int line, int shift, int width) {
      return std::to_integer<unsigned>(lane[line * kLineBytes + i % 4]) >> shift & ((1U << width) - 1);
    };
    const unsigned high = at.high_bits > 0 ? field(at.high_line, at.high_shift, at.high_bits) : 0;
    values[i] = static_cast<uint8_t>(field(at.low_line, at.low_shift, at.low_bits) | high << at.low_bits);
  }
}

template <WeightType kType>
void PackRow(const std::byte* row, int64_t columns, int lane, std::byte* panel) {
  static constexpr WeightFormat kFormat = FormatOf(kType);
  if constexpr (kFormat.is_float()) {
    for (int64_t i = 0; i < columns; ++i) {
      std::memcpy(panel + (i * kPanelRows + lane) * kFormat.block_bytes, row + i * kFormat.block_bytes,
                  kFormat.block_bytes);
    }
  } else {
    static constexpr UnitLayout kUnit(kFormat);
    constexpr int kScaleBytes = kUnit.minimum_offset / kPanelRows;
    BlockFields fields;
    for (int64_t i = 0; i < columns; i += kFormat.block_weights, row += kFormat.block_bytes, panel += kUnit.bytes) {
      SplitBlock(kType, row, fields);
      std::memcpy(panel + lane * kScaleBytes, &fields.scale, kScaleBytes);
      if constexpr (kFormat.has_minimum) std::memcpy(panel + kUnit.minimum_offset + 2 * lane, &fields.minimum, 2);
      if constexpr (kUnit.sub_lines > 0) {
        std::array<uint8_t, 4 * kUnit.sub_lines> subs{};
        std::copy_n(fields.sub_scale.begin(), kUnit.groups, subs.begin());
        if constexpr (kFormat.has_minimum) std::copy_n(fields.sub_minimum.begin(), kUnit.groups, &subs[kUnit.groups]);
        WriteLines<kUnit.sub_bits, kUnit.sub_lines>(subs.data(), panel + kUnit.sub_offset + 4 * lane);
      }
      for (int block = 0; block < kUnit.blocks; ++block) {
        WriteLines<kFormat.code_bits, kBlockLines>(&fields.code[block * kBlockColumns],
                                                   panel + kUnit.header_bytes + block * kUnit.block_bytes + 4 * lane);
      }
    }
  }
}

void ReadUnit(const WeightFormat& format, const std::byte* unit, int lane, BlockFields& fields) {
  const UnitLayout layout(format);
  const int scale_bytes = layout.minimum_offset / kPanelRows;
  std::memcpy(&fields.scale, unit + lane * scale_bytes, scale_bytes);
  if (format.has_minimum) std::memcpy(&fields.minimum, unit + layout.minimum_offset + 2 * lane, 2);
  std::array<uint8_t, 32> subs{};
  ReadLines(layout.sub_bits, layout.sub_lines, unit + layout.sub_offset + 4 * lane, subs.data());
  std::copy_n(subs.begin(), layout.groups, fields.sub_scale.begin());
  std::copy_n(&subs[layout.groups], layout.groups, fields.sub_minimum.begin());
  for (int block = 0; block < layout.blocks; ++block) {
    ReadLines(format.code_bits, kBlockLines, unit + layout.header_bytes + block * layout.block_bytes + 4 * lane,
              &fields.code[block * kBlockColumns]);
  }
}

template <class Word>
void ReadFloatRow(const PackedMatrix& matrix, const std::byte* panel, int lane, float* weights) {
  std::array<Word, kBlockColumns> words{};
  for (size_t first = 0; first < static_cast<size_t>(matrix.columns); first += words.size()) {
    for (size_t i = 0; i < words.size(); ++i) {
      std::memcpy(&words[i], panel + ((first + i) * kPanelRows + lane) * sizeof(Word), sizeof(Word));
    }
    DecodeRow(matrix.type, std::as_bytes(std::span(words)).data(),
              {weights + first, std::min(words.size(), matrix.columns - first)});
  }
}

}  // namespace

void PackPanel(const Tensor& tensor, int64_t panel, RowReader& reader, std::byte* out) {
  std::memset(out, 0, PanelBytes(tensor.type, tensor.columns));
  const int64_t first = panel * kPanelRows;
  WithType(tensor.type, [&](auto type) {
    for (int lane = 0; lane < kPanelRows && first + lane < tensor.rows; ++lane) {
      PackRow<decltype(type)::value>(reader.Read(tensor, first + lane), tensor.columns, lane, out);
    }
  });
}

void ReadPackedRow(const PackedMatrix& matrix, int64_t row, float* weights) {
  const WeightFormat& format = FormatOf(matrix.type);
  const std::byte* panel = matrix.panels.data + row / kPanelRows * matrix.panels.panel_bytes;
  const auto lane = static_cast<int>(row % kPanelRows);
  if (format.is_float()) {
    return format.block_bytes == 2 ? ReadFloatRow<uint16_t>(matrix, panel, lane, weights)
                                   : ReadFloatRow<uint32_t>(matrix, panel, lane, weights);
  }
  BlockFields fields{};
  for (int i = 0; i < matrix.columns; i += format.block_weights, panel += UnitLayout(format).bytes) {
    ReadUnit(format, panel, lane, fields);
    DecodeBlock(matrix.type, fields, weights + i);
  }
}

}  // namespace lodger::cpu
