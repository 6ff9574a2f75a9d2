// The one decoder of every quantised layout: it turns packed lines into bytes and float steps, in registers.
#pragma once

#include "backend/cpu/kernels/vector.h"

namespace lodger::cpu {
namespace {

// What the arithmetic needs to know of a format. Formats that agree on it share their input and their tile.
struct Arithmetic {
  int bias;    // an unpacked byte is the weight's level plus this
  int groups;  // steps in 32 columns
  bool has_floor;
};

constexpr Arithmetic ArithmeticOf(const WeightFormat& format) {
  int bias = format.code_bias;
  // Only centred 5-bit levels can be summed in 16 bits, so the others are centred, and their floor makes up for it.
  if (format.table == CodeTable::kFloat4 || format.code_bits == 5) bias = 16;
  if (format.table == CodeTable::kNonLinear) bias = 128;
  return {bias, kBlockColumns / format.group, format.has_minimum};
}

// One vector's share of line kIndex, with a value in each byte.
template <int kBits, int kCount, int kIndex>
LODGER_INLINE Words ReadLine(const std::byte* lines) {
  constexpr Planes kAt(kBits, kCount, kIndex);
  constexpr uint32_t kEachByte = 0x01010101;
  const auto low = Load<Words>(lines + kAt.low_line * kLineBytes);
  if constexpr (kBits == 8) return low;
#if LODGER_JOINS_NIBBLES
  constexpr auto kLowMask = static_cast<uint8_t>((1U << kAt.low_bits) - 1);
  if constexpr (kAt.high_bits == 0) return As<Words>(As<Bytes>(low) >> kAt.low_shift & kLowMask);
  if constexpr (kAt.low_bits == 4) {
    // Two lines share this shift and mask, one in each nibble.
    constexpr auto kHighMask = static_cast<uint8_t>(((1U << kAt.high_bits) - 1) * 0x11);
    const Bytes high = Load<Bytes>(lines + kAt.high_line * kLineBytes) >> (kAt.high_shift % 4) & kHighMask;
    return JoinNibbles<kAt.low_shift, kAt.high_shift / 4 * 4>(low, As<Words>(high));
  }
#endif
  Words values = low >> kAt.low_shift & ((1U << kAt.low_bits) - 1) * kEachByte;
  if constexpr (kAt.high_bits > 0) {
    const auto high = Load<Words>(lines + kAt.high_line * kLineBytes);
    constexpr int kMove = kAt.low_bits - kAt.high_shift;
    values |= (high << Most(kMove, 0) >> Most(-kMove, 0)) & (((1U << kAt.high_bits) - 1) << kAt.low_bits) * kEachByte;
  }
  return values;
}

template <WeightType kType>
struct Unpacker {
  static constexpr WeightFormat kFormat = FormatOf(kType);
  static constexpr UnitLayout kUnit{kFormat};
  static constexpr Arithmetic kArithmetic = ArithmeticOf(kFormat);

  // A weight is step * (byte - bias) + floor.
  struct Scales {
    Floats step[kUnit.groups];
    Floats floor[kFormat.has_minimum ? kUnit.groups : 1];
  };

  // `part` picks one vector of the panel's rows.
  LODGER_INLINE static void ReadScales(const std::byte* unit, int part, Scales& scales) {
    const Floats scale = ReadScale(unit, part);
    Floats minimum = {};
    if constexpr (kFormat.has_minimum) minimum = LoadHalves(unit + kUnit.minimum_offset + 2 * kLanes * part);
    if constexpr (kFormat.sub_bits == 0) {
      scales.step[0] = scale;
      scales.floor[0] = minimum;
    } else {
      Repeat<kUnit.sub_lines>([&](auto line) LODGER_LAMBDA {
        constexpr int kLine = decltype(line)::value;
        const Words four =
            ReadLine<kUnit.sub_bits, kUnit.sub_lines, kLine>(unit + kUnit.sub_offset + kVectorBytes * part);
        LODGER_UNROLL
        for (int i = 0; i < 4; ++i) {
          const Words sub = four >> (8 * i) & 0xff;
          if constexpr (4 * kLine < kUnit.groups) {
            scales.step[4 * kLine + i] = scale * ToFloats(sub - kFormat.sub_bias);
          } else {
            scales.floor[4 * kLine + i - kUnit.groups] = -minimum * ToFloats(sub);
          }
        }
      });
    }
    if constexpr (kFormat.has_minimum && kArithmetic.bias != 0) {
      LODGER_UNROLL
      for (int g = 0; g < kUnit.groups; ++g) scales.floor[g] += scales.step[g] * float{kArithmetic.bias};
    }
  }

  template <int kLine>
  LODGER_INLINE static Words ReadBytes(const std::byte* block, int part) {
    const Words codes = ReadLine<kFormat.code_bits, kBlockLines, kLine>(block + kVectorBytes * part);
    if constexpr (kFormat.table == CodeTable::kNone) {
      return codes;
    } else {
      static constexpr ByteTable kTable = [] {
        ByteTable table{};
        for (int i = 0; i < kVectorBytes; ++i) {
          table.bytes[i] = static_cast<uint8_t>(LevelsOf(kFormat.table)[i % 16] + kArithmetic.bias);
        }
        return table;
      }();
      return LookUp(Load<Words>(kTable.bytes), codes);
    }
  }

 private:
  struct ByteTable {
    uint8_t bytes[kVectorBytes];
  };

  LODGER_INLINE static Floats ReadScale(const std::byte* unit, int part) {
    if constexpr (kFormat.table == CodeTable::kFloat4) {
      // Exponents 0 and 1 stand for subnormals, which compute threads flush to zero anyway.
      const auto exponent = As<Ints>(LoadBytes(unit + kLanes * part) & 0xff) - 1;
      return As<Floats>((exponent > 0 ? exponent : Ints{}) << 23);
    } else {
      return LoadHalves(unit + 2 * kLanes * part);
    }
  }
};

}  // namespace
}  // namespace lodger::cpu
