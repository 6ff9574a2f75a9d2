// Products of F32, F16 and BF16 weights and float inputs: total = fma(weight, input, total), column by column.
#pragma once

#include "backend/cpu/kernels/math.h"
#include "backend/cpu/kernels/strips.h"

namespace lodger::cpu {
namespace {

struct FloatInputBlock {
  static constexpr int kTokens = 1;
  float values[kBlockColumns];
};

inline void PrepareFloats(const float* x, int columns, std::byte* blocks, size_t stride, int /*slot*/) {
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

// Each total is a chain of dependent operations. Short visits let the processor overlap those of different panels.
inline constexpr int kVisitColumns = 8;

template <WeightType kType, int kTokens>
LODGER_INLINE void MultiplyColumns(const std::byte* columns, int part, const float* values, float* out) {
  constexpr int kVectors = kAbreast<kTokens>;
  const auto total_at = [&](int i) LODGER_LAMBDA { return out + i % kTokens * kPanelRows + i / kTokens * kLanes; };
  Floats totals[kVectors * kTokens];
  LODGER_UNROLL
  for (int i = 0; i < kVectors * kTokens; ++i) totals[i] = Load<Floats>(total_at(i));
  LODGER_UNROLL_IF_FAST
  for (int column = 0; column < kVisitColumns; ++column) {
    LODGER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats weights = LoadColumn<kType>(columns, column, part + v);
      LODGER_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        totals[v * kTokens + t] = FmaWith(weights, values, t * kBlockColumns + column, totals[v * kTokens + t]);
      }
    }
  }
  LODGER_UNROLL
  for (int i = 0; i < kVectors * kTokens; ++i) Store(total_at(i), totals[i]);
}

template <WeightType kType, int kTokens>
void MultiplyFewFloats(const ProductArgs& shared_args) {
  constexpr int kBytes = kVisitColumns * kPanelRows * kWeightBytes<kType>;
  const ProductArgs args = shared_args;
  for (int i = 0; i < args.panels.count * kTokens * kParts; ++i) Store(args.totals + i * kLanes, Floats{});
  for (int first = 0; first < args.blocks * kBlockColumns; first += kVisitColumns) {
    const auto* x = reinterpret_cast<const FloatInputBlock*>(args.input) + first / kBlockColumns * kTokens;
    const float* values = x->values + first % kBlockColumns;
    const size_t offset = size_t{kBytes} * (first / kVisitColumns);
    AcrossPanels<kBytes>(args, offset, [&](int panel, const std::byte* bytes) LODGER_LAMBDA {
      for (int part = 0; part < kParts; part += kAbreast<kTokens>) {
        float* out = args.totals + panel * kTokens * kPanelRows + part * kLanes;
        MultiplyColumns<kType, kTokens>(bytes, part, values, out);
      }
    });
  }
}

struct FloatStripBlock {
  Floats weights[kBlockColumns][2];
};

[[gnu::noinline]] inline void MultiplyFloatTile(const FloatStripBlock* w, const FloatInputBlock* x, int blocks,
                                                bool first, float* left, float* right, NextStrip& ahead) {
  constexpr int kRunColumns = LODGER_BY_LANE ? kLanes : kBlockColumns;  // so that each lane's number is a constant
  Floats totals[kFloatTileTokens][2];
  LoadTileTotals(totals, first, left, right);
  for (const FloatStripBlock* end = w + blocks; w != end; ++w, x += kFloatTileTokens) {
    ahead.BeforeBlock();
    for (int run = 0; run < kBlockColumns; run += kRunColumns) {
      LODGER_UNROLL_IF_FAST
      for (int column = 0; column < kRunColumns; ++column) {
        const Floats weights[2] = {w->weights[run + column][0], w->weights[run + column][1]};
        LODGER_UNROLL
        for (int t = 0; t < kFloatTileTokens; ++t) {
          totals[t][0] = FmaWith(weights[0], x[t].values + run, column, totals[t][0]);
          totals[t][1] = FmaWith(weights[1], x[t].values + run, column, totals[t][1]);
        }
      }
    }
  }
  StoreTileTotals(totals, left, right);
}

template <WeightType kType>
struct FloatStrip {
  using Input = FloatInputBlock;
  using Block = FloatStripBlock;
  static constexpr int kBlocks = 16384 / kStripTiles / sizeof(Block);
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
