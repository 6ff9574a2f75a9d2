// Products of F32, F16 and BF16 weights and float inputs: total = fma(weight, input, total), column by column.
#pragma once

#include "backend/cpu/kernels/math.h"
#include "backend/cpu/kernels/strips.h"

namespace lodger::cpu {
namespace {

struct FloatInputBlock {
  float values[kBlockColumns];
};

inline void PrepareFloats(const float* x, int columns, std::byte* blocks, size_t stride) {
  for (int column = 0; column < columns; column += kBlockColumns, blocks += stride) {
    for (int i = 0; i < kBlockColumns; i += kLanes) {
      Store(blocks + i * sizeof(float), LoadFirst(x + column + i, columns - column - i));
    }
  }
}

template <WeightType kType>
inline constexpr int kWeightBytes = FormatOf(kType).block_bytes;

template <WeightType kType>
LODGER_INLINE Floats LoadColumn(const std::byte* columns, int column, int part) {
  const std::byte* weights = columns + (column * kPanelRows + part * kLanes) * kWeightBytes<kType>;
  if constexpr (kType == WeightType::kF16) return LoadHalves(weights);
  if constexpr (kType == WeightType::kBF16) return As<Floats>(LoadHalfWords(weights) << 16);
  return Load<Floats>(weights);
}

template <WeightType kType, int kTokens>
void MultiplyFewFloats(const ProductArgs& shared_args) {
  // Each total is a chain of dependent operations. Short visits let the processor overlap those of different panels.
  constexpr int kColumns = 8;
  constexpr int kBytes = kColumns * kPanelRows * kWeightBytes<kType>;
  const ProductArgs args = shared_args;
  for (int i = 0; i < args.panels.count * kTokens * kParts; ++i) Store(args.totals + i * kLanes, Floats{});
  for (int first = 0; first < args.blocks * kBlockColumns; first += kColumns) {
    const auto* x = reinterpret_cast<const FloatInputBlock*>(args.input) + first / kBlockColumns * kTokens;
    const float* values = x->values + first % kBlockColumns;
    AcrossPanels<kBytes>(args, size_t{kBytes} * (first / kColumns),
                         [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
                           for (int part = 0; part < kParts; ++part) {
                             float* out = args.totals + panel * kTokens * kPanelRows + part * kLanes;
                             Floats totals[kTokens];
                             LODGER_UNROLL
                             for (int t = 0; t < kTokens; ++t) totals[t] = Load<Floats>(out + t * kPanelRows);
                             LODGER_UNROLL_IF_FAST
                             for (int column = 0; column < kColumns; ++column) {
                               const Floats weights = LoadColumn<kType>(bytes, column, part);
                               LODGER_UNROLL
                               for (int t = 0; t < kTokens; ++t)
                                 totals[t] = Fma(weights, Splat(values[t * kBlockColumns + column]), totals[t]);
                             }
                             LODGER_UNROLL
                             for (int t = 0; t < kTokens; ++t) Store(out + t * kPanelRows, totals[t]);
                           }
                         });
  }
}

struct FloatStripBlock {
  Floats weights[kBlockColumns][2];
};

[[gnu::noinline]] inline void MultiplyFloatTile(const FloatStripBlock* w, const FloatInputBlock* x, int blocks,
                                                bool first, float* left, float* right) {
  Floats totals[kFloatTileTokens][2];
  LoadTileTotals(totals, first, left, right);
  for (const FloatStripBlock* end = w + blocks; w != end; ++w, x += kFloatTileTokens) {
    LODGER_UNROLL_IF_FAST
    for (int column = 0; column < kBlockColumns; ++column) {
      const Floats weights[2] = {w->weights[column][0], w->weights[column][1]};
      LODGER_UNROLL
      for (int t = 0; t < kFloatTileTokens; ++t) {
        const Floats value = Splat(x[t].values[column]);
        totals[t][0] = Fma(weights[0], value, totals[t][0]);
        totals[t][1] = Fma(weights[1], value, totals[t][1]);
      }
    }
  }
  StoreTileTotals(totals, left, right);
}

template <WeightType kType>
struct FloatStrip {
  using Input = FloatInputBlock;
  using Block = FloatStripBlock;
  static constexpr int kBlocks = 16384 / sizeof(Block);
  static constexpr int kTileTokens = kFloatTileTokens;
  static constexpr int kUnitBlocks = 1;
  static constexpr int kUnitBytes = kBlockColumns * kPanelRows * kWeightBytes<kType>;
  static constexpr auto kMultiplyTile = MultiplyFloatTile;

  LODGER_INLINE static void UnpackUnit(const std::byte* unit, int part, Block* out, int side) {
    for (int column = 0; column < kBlockColumns; ++column) {
      out->weights[column][side] = LoadColumn<kType>(unit, column, part);
    }
  }
};

}  // namespace
}  // namespace lodger::cpu
