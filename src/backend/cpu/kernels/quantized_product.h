// Products of quantised weights and int8 inputs. For each group of columns, in order, an output does
//
//   total = fma(float(exact integer dot product) * step, input scale, total)
//   total = fma(floor, input scale * sum of the input's levels, total)          if the format has a floor
//
// so neither the shape of a tile nor the way to the integer can change a bit.
#pragma once

#include "backend/cpu/kernels/group_sum.h"
#include "backend/cpu/kernels/streams.h"
#include "backend/cpu/kernels/strips.h"

namespace lodger::cpu {
namespace {

template <Arithmetic kKind>
LODGER_INLINE void PrepareBlock(const float* x, InputBlock<kKind>& block) {
  constexpr int kGroupVectors = Quantized::kVectors / kKind.groups;
  Floats floats[Quantized::kVectors];
  LODGER_UNROLL
  for (int i = 0; i < Quantized::kVectors; ++i) floats[i] = Load<Floats>(x + i * kLanes);
  const Quantized quantized(floats);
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

template <Arithmetic kKind>
void PrepareQuantized(const float* x, int columns, std::byte* blocks, size_t stride, int /*slot*/) {
  for (int column = 0; column < columns; column += kBlockColumns, blocks += stride) {
    PrepareBlock(x + column, *reinterpret_cast<InputBlock<kKind>*>(blocks));
  }
}

// ---- Few tokens: memory is the limit, so weights are unpacked in registers as they stream past. ----

template <WeightType kType, int kTokens>
LODGER_INLINE void MultiplyBlock(const std::byte* codes, int part, const typename Unpacker<kType>::Scales* scales,
                                 int block, const InputBlock<Unpacker<kType>::kArithmetic>* x, float* totals) {
  static constexpr Arithmetic kKind = Unpacker<kType>::kArithmetic;
  constexpr int kGroupLines = kBlockLines / kKind.groups;
  constexpr int kVectors = kAbreast<kTokens>;
  using Sum = GroupSum<kKind>;
  asm volatile("" : "+r"(x));  // or GCC works out each level's address ahead of the loop over panels, and spills them
  Repeat<kKind.groups>([&](auto group) LODGER_LAMBDA {
    constexpr int kGroup = decltype(group)::value;
    typename Sum::Running sums[kVectors][kTokens];
    LODGER_UNROLL
    for (int i = 0; i < kVectors * kTokens; ++i)
      sums[i / kTokens][i % kTokens] = Sum::Begin(x[i % kTokens].start[kGroup]);
    Repeat<kGroupLines>([&](auto line) LODGER_LAMBDA {
      constexpr int kLine = kGroup * kGroupLines + decltype(line)::value;
      if constexpr (kLine == kBlockLines / 2) HoldLoads();
      LODGER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Words operand = Sum::Operand(Unpacker<kType>::template ReadBytes<kLine>(codes, part + v));
        LODGER_UNROLL
        for (int t = 0; t < kTokens; ++t) Sum::Add(sums[v][t], operand, x[t], kLine);
      }
    });
    const int index = block * kKind.groups + kGroup;
    Floats steps[kVectors];
    Floats floors[kVectors];
    LODGER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      steps[v] = scales[v].step[index];
      floors[v] = kKind.has_floor ? scales[v].floor[index] : Floats{};
    }
    LODGER_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      float* total = totals + t * kPanelRows + part * kLanes;
      Floats results[kVectors];  // stored together, or the input's scale would be read again after each
      LODGER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats scaled = Sum::Scaled(sums[v][t], steps[v], Sum::Correction(steps[v]));
        results[v] = Sum::Accumulate(Load<Floats>(total + v * kLanes), scaled, floors[v], x[t], kGroup);
      }
      LODGER_UNROLL
      for (int v = 0; v < kVectors; ++v) Store(total + v * kLanes, results[v]);
    }
  });
}

template <WeightType kType, int kTokens, class Input = InputBlock<Unpacker<kType>::kArithmetic>>
void MultiplyFewQuantized(const ProductArgs& shared_args) {
  using Weights = Unpacker<kType>;
  static constexpr UnitLayout kUnit = Weights::kUnit;
  constexpr int kVectors = kAbreast<kTokens>;
  constexpr int kInputs = kTokens / Input::kTokens;
  const ProductArgs args = shared_args;  // a copy cannot alias the totals, so it stays in registers
  const auto* x = reinterpret_cast<const Input*>(args.input);
  const auto totals = [&](int panel) LODGER_LAMBDA { return args.totals + panel * kTokens * kPanelRows; };
  for (int i = 0; i < args.panels.count * kTokens * kParts; ++i) Store(args.totals + i * kLanes, Floats{});

  for (size_t unit = 0, end = args.blocks / kUnit.blocks * size_t{kUnit.bytes}; unit < end; unit += kUnit.bytes) {
    if constexpr (kUnit.blocks == 1) {
      AcrossPanels<kUnit.bytes>(args, unit, [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
        for (int part = 0; part < kParts; part += kVectors) {
          typename Weights::Scales scales[kVectors];
          LODGER_UNROLL
          for (int v = 0; v < kVectors; ++v) Weights::ReadScales(bytes, part + v, scales[v]);
          MultiplyBlock<kType, kTokens>(bytes + kUnit.header_bytes, part, scales, 0, x, totals(panel));
        }
      });
      x += kInputs;
    } else {
      typename Weights::Scales scales[kMaxTaskPanels][kParts];
      AcrossPanels<kUnit.header_bytes>(args, unit, [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
        for (int part = 0; part < kParts; ++part) Weights::ReadScales(bytes, part, scales[panel][part]);
      });
      for (int block = 0; block < kUnit.blocks; ++block, x += kInputs) {
        const size_t offset = unit + kUnit.header_bytes + block * kUnit.block_bytes;
        AcrossPanels<kUnit.block_bytes>(args, offset, [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
          for (int part = 0; part < kParts; part += kVectors) {
            MultiplyBlock<kType, kTokens>(bytes, part, scales[panel] + part, block, x, totals(panel));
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
                                             bool first, float* left, float* right, NextStrip& ahead) {
  constexpr int kGroupLines = kBlockLines / kKind.groups;
  using Sum = GroupSum<kKind>;
  Floats totals[kQuantizedTileTokens][2];
  LoadTileTotals(totals, first, left, right);
  for (const StripBlock<kKind>* end = w + blocks; w != end; ++w, x += kQuantizedTileTokens) {
    ahead.BeforeBlock();
    LODGER_UNROLL
    for (int g = 0; g < kKind.groups; ++g) {
      typename Sum::Running sums[kQuantizedTileTokens][2];
      LODGER_UNROLL
      for (int t = 0; t < kQuantizedTileTokens; ++t) {
        sums[t][0] = Sum::BeginInStrip(x[t].start[g]);
        sums[t][1] = Sum::BeginInStrip(x[t].start[g]);
      }
      LODGER_UNROLL
      for (int line = g * kGroupLines; line < (g + 1) * kGroupLines; ++line) {
        Words operands[2] = {w->operand[line][0], w->operand[line][1]};
        KeepInRegister(operands[0]);
        KeepInRegister(operands[1]);
        LODGER_UNROLL
        for (int t = 0; t < kQuantizedTileTokens; ++t) Sum::AddBoth(sums[t], operands, x[t], line);
      }
      LODGER_UNROLL
      for (int v = 0; v < 2; ++v) {
        LODGER_UNROLL
        for (int t = 0; t < kQuantizedTileTokens; ++t) {
          const Floats correction = kHasDotProduct ? LoadAgain(w->correction[g][v]) : Floats{};
          const Floats scaled = Sum::Scaled(sums[t][v], w->step[g][v], correction);
          totals[t][v] = Sum::Accumulate(totals[t][v], scaled, w->floor[g][v], x[t], g);
        }
      }
      if (g + 1 < kKind.groups) HoldLoadsForTile(totals);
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

  LODGER_INLINE static void UnpackBlock(const std::byte* unit, int part, const typename Weights::Scales& scales,
                                        int block, Block& out, int side) {
    const std::byte* codes = unit + Weights::kUnit.header_bytes + block * Weights::kUnit.block_bytes;
    Repeat<kBlockLines>([&](auto line) LODGER_LAMBDA {
      constexpr int kLine = decltype(line)::value;
      out.operand[kLine][side] = GroupSum<kKind>::StripOperand(Weights::template ReadBytes<kLine>(codes, part));
    });
    LODGER_UNROLL
    for (int g = 0; g < kKind.groups; ++g) {
      out.step[g][side] = scales.step[block * kKind.groups + g];
      if constexpr (kHasDotProduct) out.correction[g][side] = GroupSum<kKind>::Correction(out.step[g][side]);
      if constexpr (kKind.has_floor) out.floor[g][side] = scales.floor[block * kKind.groups + g];
    }
  }

  LODGER_INLINE static void UnpackUnit(const std::byte* unit, int part, Block* out, int side) {
    typename Weights::Scales scales;
    Weights::ReadScales(unit, part, scales);
    for (int block = 0; block < kUnitBlocks; ++block, ++out) UnpackBlock(unit, part, scales, block, *out, side);
  }
};

}  // namespace
}  // namespace lodger::cpu
