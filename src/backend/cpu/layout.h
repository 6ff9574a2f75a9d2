// How weights and the KV cache lie in memory for the CPU kernels. It is the same for every instruction set.
//
// A matrix is cut into panels of 16 rows, interleaved so that a SIMD lane owns one row. A float panel is
// [column][row]. A quantised panel is a unit for each of the format's blocks:
//
//   scale[16]  minimum[16]  sub-scales and sub-minimums  then, for each 32 columns, their codes
//
// Codes and sub-scales are stored as lines. A line is 64 bytes, four for each row, and stands for four neighbouring
// values of that row. Values narrower than a byte share lines, in a low and a high plane, so that a packed matrix has
// the bits per weight of its file (IQ4_XS alone grows, by 1.5%).
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/checked.h"
#include "plan/storage.h"
#include "quant/weight_type.h"

namespace lodger::cpu {

// Raise it with any change to the packed bytes, the encoders' output included: it is part of the cache's key.
inline constexpr uint32_t kLayoutVersion = 1;

inline constexpr int kPanelRows = 16;
inline constexpr int kBlockColumns = 32;
inline constexpr int kLineBytes = 64;
inline constexpr int kBlockLines = kBlockColumns / 4;

// Where line `index` of `count` lines of `bits`-bit values lies.
struct Planes {
  constexpr Planes(int bits, int count, int index)
      : low_bits(bits >= 4 ? bits / 4 * 4 : 2),
        high_bits(bits - low_bits),
        low_line(index * low_bits / 8),
        low_shift(index * low_bits % 8),
        high_line((count * low_bits + index * high_bits) / 8),
        high_shift(index * high_bits % 8) {}

  int low_bits;
  int high_bits;
  int low_line;
  int low_shift;
  int high_line;
  int high_shift;
};

struct UnitLayout {
  constexpr explicit UnitLayout(const WeightFormat& format)
      : blocks(format.block_weights / kBlockColumns),
        groups(format.block_weights / format.group),
        sub_lines(format.sub_bits == 0 ? 0 : groups * (format.has_minimum ? 2 : 1) / 4),
        sub_bits(sub_lines * format.sub_bits % 8 == 0 ? format.sub_bits : 8),
        minimum_offset(kPanelRows * (format.table == CodeTable::kFloat4 ? 1 : 2)),
        sub_offset(minimum_offset + (format.has_minimum ? 2 * kPanelRows : 0)),
        header_bytes(sub_offset + sub_lines * sub_bits / 8 * kLineBytes),
        block_bytes(format.code_bits * kLineBytes),
        bytes(header_bytes + blocks * block_bytes) {}

  int blocks;
  int groups;
  int sub_lines;  // before they share lines: the sub-scales, then the sub-minimums
  int sub_bits;
  int minimum_offset;
  int sub_offset;
  int header_bytes;
  int block_bytes;
  int bytes;
};

// Rows and columns are padded with zeros to a multiple of 32, like the rows of a plan's buffers.
constexpr int64_t PanelCount(int64_t rows) { return RoundUp(rows, kRowAlignment) / kPanelRows; }

constexpr size_t PanelBytes(WeightType type, size_t columns) {
  const WeightFormat& format = FormatOf(type);
  if (format.is_float()) return RoundUp(columns, kBlockColumns) * kPanelRows * format.block_bytes;
  return RoundUp(columns / format.block_weights * UnitLayout(format).bytes, kLineBytes);
}

// One KV head's share of a page. Keys are [feature][position], so that a lane owns a position, and values are
// [position][feature], so that it owns a feature. With Q8_0 each is followed by a half for every 32 features, laid out
// the same way.
struct HeadLayout {
  constexpr HeadLayout(KvType kv, int head_size)
      : size(head_size),
        stride(RoundUp(head_size, 16)),
        half_bytes(static_cast<int>(RowBytes(StorageOf(kv), stride)) * kPageTokens),
        scales_offset(stride * kPageTokens) {}

  int size;
  int stride;         // features stored for each position
  int half_bytes;     // of the keys, and of the values that follow them
  int scales_offset;  // inside each half
};

}  // namespace lodger::cpu
