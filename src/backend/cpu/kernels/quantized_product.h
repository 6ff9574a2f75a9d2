// Products of quantised weights and int8 inputs. For each group of columns, in order, an output does
//
//   total = fma(float(exact integer dot product) * step, input scale, total)
//   total = fma(floor, input scale * sum of the input's levels, total)          if the format has a floor
//
// so neither the shape of a tile nor the way to the integer can change a bit.
#pragma once

#include "backend/cpu/kernels/math.h"
#include "backend/cpu/kernels/streams.h"
#include "backend/cpu/kernels/strips.h"
#include "backend/cpu/kernels/unpack.h"

namespace lodger::cpu {
namespace {

inline constexpr bool kHasDotProduct = LODGER_DOT_PRODUCT;

// 32 columns of one token.
template <Arithmetic kKind>
struct InputBlock {
  uint32_t levels[kBlockLines];  // four int8 each
  uint32_t start[kKind.groups];  // what a group's running sum begins with; it cancels the weights' bias
  float scale_then_sums[1 + (kKind.has_floor ? kKind.groups : 0)];
};

// Three ways to the same integer:
// - With a four-byte dot product, the sum starts at kRounderBits, so that it reads as a float with no conversion.
// - Otherwise narrow levels are summed in the two 16-bit halves of a lane for a whole group, and widened once. Each
//   half starts with its share of the bias, so wrapping on the way is harmless, and the true sum fits.
// - Levels of a full byte would overflow that, so they are made signed and widened at every line.
template <Arithmetic kKind>
struct GroupSum {
  static constexpr bool kSigned = !kHasDotProduct && kKind.bias == 128;

  // From the sums of the input's levels in the low and in the high two bytes of each word.
  LODGER_INLINE static uint32_t Start(uint32_t low, uint32_t high) {
    constexpr auto kCancel = static_cast<uint32_t>(-kKind.bias);
    if constexpr (kHasDotProduct) return kRounderBits + kCancel * (low + high);
    return kSigned ? 0 : (kCancel * low & 0xffff) | kCancel * high << 16;
  }

  LODGER_INLINE static Words Operand(Words bytes) { return kSigned ? bytes ^ 0x80808080 : bytes; }

  // Steps have at most 19 significant bits, so this is exact, and Scaled rounds just once.
  LODGER_INLINE static Floats Correction(Floats step) { return step * -kRounder; }

#if LODGER_DOT_PRODUCT
  LODGER_INLINE static void Add(Words& sum, Words operand, Words levels) { sum = DotProduct(sum, operand, levels); }
  LODGER_INLINE static void Add(Words& sum, Words operand, const uint32_t& levels) {
    sum = DotProductWith(sum, operand, levels);
  }
  LODGER_INLINE static Floats Scaled(Words sum, Floats step, Floats correction) {
    return Fma(As<Floats>(sum), step, correction);
  }
#else
  LODGER_INLINE static void Add(Words& sum, Words operand, Words levels) {
    if constexpr (kSigned) {
      sum += AddHalves(SignedPairProducts(operand, levels));
    } else {
      sum = As<Words>(As<HalfWords>(sum) + As<HalfWords>(PairProducts(operand, levels)));
    }
    KeepInRegister(sum);
  }
  LODGER_INLINE static void Add(Words& sum, Words operand, const uint32_t& levels) {
    Add(sum, operand, SplatWord(levels));
  }
  LODGER_INLINE static Floats Scaled(Words sum, Floats step, Floats /*correction*/) {
    return ToFloats(kSigned ? sum : AddHalves(sum)) * step;
  }
#endif

  LODGER_INLINE static Floats Accumulate(Floats total, Floats scaled, Floats floor, const InputBlock<kKind>& x,
                                         int group) {
    total = Fma(scaled, Splat(x.scale_then_sums[0]), total);
    if constexpr (kKind.has_floor) total = Fma(floor, Splat(x.scale_then_sums[1 + group]), total);
    return total;
  }
};

template <Arithmetic kKind>
void PrepareQuantized(const float* x, int columns, std::byte* blocks, size_t stride) {
  constexpr int kGroupVectors = Quantized::kVectors / kKind.groups;
  for (int column = 0; column < columns; column += kBlockColumns, blocks += stride) {
    Floats floats[Quantized::kVectors];
    LODGER_UNROLL
    for (int i = 0; i < Quantized::kVectors; ++i) floats[i] = Load<Floats>(x + column + i * kLanes);
    const Quantized quantized(floats);
    auto& block = *reinterpret_cast<InputBlock<kKind>*>(blocks);
    quantized.StoreLevels(block.levels);
    block.scale_then_sums[0] = quantized.scale;
    LODGER_UNROLL
    for (int g = 0; g < kKind.groups; ++g) {
      Words sums = {};
      LODGER_UNROLL
      for (int i = 0; i < kGroupVectors; ++i) sums += quantized.levels[g * kGroupVectors + i];
      sums = Fold<4>(sums, kAdd);
      sums += Exchange<1>(sums);
      block.start[g] = GroupSum<kKind>::Start(sums[0], sums[2]);
      if constexpr (kKind.has_floor) {
        block.scale_then_sums[1 + g] = quantized.scale * static_cast<float>(static_cast<int32_t>(sums[0] + sums[2]));
      }
    }
  }
}

// ---- Few tokens: memory is the limit, so weights are unpacked in registers as they stream past. ----

template <WeightType kType, int kTokens>
LODGER_INLINE void MultiplyBlock(const std::byte* codes, int part, const typename Unpacker<kType>::Scales& scales,
                                 int block, const InputBlock<Unpacker<kType>::kArithmetic>* x, float* totals) {
  static constexpr Arithmetic kKind = Unpacker<kType>::kArithmetic;
  constexpr int kGroupLines = kBlockLines / kKind.groups;
  using Sum = GroupSum<kKind>;
  asm volatile("" : "+r"(x));  // or GCC works out each level's address ahead of the loop over panels, and spills them
  Repeat<kKind.groups>([&](auto group) LODGER_LAMBDA {
    constexpr int kGroup = decltype(group)::value;
    Words sums[kTokens];
    LODGER_UNROLL
    for (int t = 0; t < kTokens; ++t) sums[t] = SplatWord(x[t].start[kGroup]);
    Repeat<kGroupLines>([&](auto line) LODGER_LAMBDA {
      constexpr int kLine = kGroup * kGroupLines + decltype(line)::value;
      const Words operand = Sum::Operand(Unpacker<kType>::template ReadBytes<kLine>(codes, part));
      LODGER_UNROLL
      for (int t = 0; t < kTokens; ++t) Sum::Add(sums[t], operand, x[t].levels[kLine]);
    });
    const int index = block * kKind.groups + kGroup;
    const Floats step = scales.step[index];
    const Floats floor = kKind.has_floor ? scales.floor[index] : Floats{};
    LODGER_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      float* total = totals + t * kPanelRows + part * kLanes;
      const Floats scaled = Sum::Scaled(sums[t], step, Sum::Correction(step));
      Store(total, Sum::Accumulate(Load<Floats>(total), scaled, floor, x[t], kGroup));
    }
  });
}

template <WeightType kType, int kTokens>
void MultiplyFewQuantized(const ProductArgs& shared_args) {
  using Weights = Unpacker<kType>;
  static constexpr UnitLayout kUnit = Weights::kUnit;
  const ProductArgs args = shared_args;  // a copy cannot alias the totals, so it stays in registers
  const auto* x = reinterpret_cast<const InputBlock<Weights::kArithmetic>*>(args.input);
  const auto totals = [&](int panel) LODGER_LAMBDA { return args.totals + panel * kTokens * kPanelRows; };
  for (int i = 0; i < args.panels.count * kTokens * kParts; ++i) Store(args.totals + i * kLanes, Floats{});

  for (size_t unit = 0, end = args.blocks / kUnit.blocks * size_t{kUnit.bytes}; unit < end; unit += kUnit.bytes) {
    if constexpr (kUnit.blocks == 1) {
      AcrossPanels<kUnit.bytes>(args, unit, [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
        for (int part = 0; part < kParts; ++part) {
          typename Weights::Scales scales;
          Weights::ReadScales(bytes, part, scales);
          MultiplyBlock<kType, kTokens>(bytes + kUnit.header_bytes, part, scales, 0, x, totals(panel));
        }
      });
      x += kTokens;
    } else {
      typename Weights::Scales scales[kMaxTaskPanels][kParts];
      AcrossPanels<kUnit.header_bytes>(args, unit, [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
        for (int part = 0; part < kParts; ++part) Weights::ReadScales(bytes, part, scales[panel][part]);
      });
      for (int block = 0; block < kUnit.blocks; ++block, x += kTokens) {
        const size_t offset = unit + kUnit.header_bytes + block * kUnit.block_bytes;
        AcrossPanels<kUnit.block_bytes>(args, offset, [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
          for (int part = 0; part < kParts; ++part) {
            MultiplyBlock<kType, kTokens>(bytes, part, scales[panel][part], block, x, totals(panel));
          }
        });
      }
    }
  }
}

// ---- Many tokens: arithmetic is the limit, so a strip of two vectors' rows is unpacked once for all of them. ----

template <Arithmetic kKind>
struct StripBlock {
  Words operand[kBlockLines][2];
  Floats step[kKind.groups][2];
  Floats correction[kKind.groups][2];
  Floats floor[kKind.groups][2];
};

template <Arithmetic kKind>
[[gnu::noinline]] void MultiplyQuantizedTile(const StripBlock<kKind>* w, const InputBlock<kKind>* x, int blocks,
                                             bool first, float* left, float* right) {
  constexpr int kGroupLines = kBlockLines / kKind.groups;
  using Sum = GroupSum<kKind>;
  Floats totals[kQuantizedTileTokens][2];
  LoadTileTotals(totals, first, left, right);
  for (const StripBlock<kKind>* end = w + blocks; w != end; ++w, x += kQuantizedTileTokens) {
    LODGER_UNROLL
    for (int g = 0; g < kKind.groups; ++g) {
      Words sums[kQuantizedTileTokens][2];
      LODGER_UNROLL
      for (int t = 0; t < kQuantizedTileTokens; ++t) {
        sums[t][0] = SplatWordAgain(x[t].start[g]);
        sums[t][1] = SplatWordAgain(x[t].start[g]);
      }
      LODGER_UNROLL
      for (int line = g * kGroupLines; line < (g + 1) * kGroupLines; ++line) {
        Words operands[2] = {w->operand[line][0], w->operand[line][1]};
        KeepInRegister(operands[0]);
        KeepInRegister(operands[1]);
        LODGER_UNROLL
        for (int t = 0; t < kQuantizedTileTokens; ++t) {
          const Words levels = SplatWord(x[t].levels[line]);
          Sum::Add(sums[t][0], operands[0], levels);
          Sum::Add(sums[t][1], operands[1], levels);
        }
      }
      LODGER_UNROLL
      for (int v = 0; v < 2; ++v) {
        LODGER_UNROLL
        for (int t = 0; t < kQuantizedTileTokens; ++t) {
          const Floats scaled = Sum::Scaled(sums[t][v], w->step[g][v], w->correction[g][v]);
          totals[t][v] = Sum::Accumulate(totals[t][v], scaled, w->floor[g][v], x[t], g);
        }
      }
    }
  }
  StoreTileTotals(totals, left, right);
}

template <WeightType kType>
struct QuantizedStrip {
  using Weights = Unpacker<kType>;
  static constexpr Arithmetic kKind = Weights::kArithmetic;
  using Input = InputBlock<kKind>;
  using Block = StripBlock<kKind>;
  static constexpr int kBlocks = 16;  // a strip of them stays in the first-level cache
  static constexpr int kTileTokens = kQuantizedTileTokens;
  static constexpr int kUnitBlocks = Weights::kUnit.blocks;
  static constexpr int kUnitBytes = Weights::kUnit.bytes;
  static constexpr auto kMultiplyTile = MultiplyQuantizedTile<kKind>;

  LODGER_INLINE static void UnpackUnit(const std::byte* unit, int part, Block* out, int side) {
    typename Weights::Scales scales;
    Weights::ReadScales(unit, part, scales);
    for (int block = 0; block < kUnitBlocks; ++block, ++out) {
      const std::byte* codes = unit + Weights::kUnit.header_bytes + block * Weights::kUnit.block_bytes;
      Repeat<kBlockLines>([&](auto line) LODGER_LAMBDA {
        constexpr int kLine = decltype(line)::value;
        out->operand[kLine][side] = GroupSum<kKind>::Operand(Weights::template ReadBytes<kLine>(codes, part));
      });
      LODGER_UNROLL
      for (int g = 0; g < kKind.groups; ++g) {
        out->step[g][side] = scales.step[block * kKind.groups + g];
        if constexpr (kHasDotProduct) out->correction[g][side] = GroupSum<kKind>::Correction(out->step[g][side]);
        if constexpr (kKind.has_floor) out->floor[g][side] = scales.floor[block * kKind.groups + g];
      }
    }
  }
};

}  // namespace
}  // namespace lodger::cpu
