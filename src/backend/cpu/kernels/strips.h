// The loops around a product with many tokens, for any kind of weight.
//
// A strip is two vectors of rows by a chunk of columns, unpacked into the first-level cache and then used for every
// tile of tokens. Chunks are the outer loop, so that their share of the input stays in the second level for all strips.
// Between chunks the totals rest in memory, which changes no bits.
#pragma once

#include "backend/cpu/kernels/streams.h"

namespace lodger::cpu {
namespace {

template <int kTokens>
LODGER_INLINE void LoadTileTotals(Floats (&totals)[kTokens][2], bool first, const float* left, const float* right) {
  LODGER_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    totals[t][0] = first ? Floats{} : Load<Floats>(left + t * kPanelRows);
    totals[t][1] = first ? Floats{} : Load<Floats>(right + t * kPanelRows);
  }
}

template <int kTokens>
LODGER_INLINE void StoreTileTotals(const Floats (&totals)[kTokens][2], float* left, float* right) {
  LODGER_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    Store(left + t * kPanelRows, totals[t][0]);
    Store(right + t * kPanelRows, totals[t][1]);
  }
}

template <class Strip>
void MultiplyMany(const ProductArgs& args) {
  constexpr int kChunkBytes = Strip::kBlocks / Strip::kUnitBlocks * Strip::kUnitBytes;
  constexpr int kTileFloats = Strip::kTileTokens * kPanelRows;
  const int vectors = args.panels.count * kParts;
  const auto totals_of = [&](int vector) LODGER_LAMBDA {
    return args.totals + vector / kParts * args.tiles * kTileFloats + vector % kParts * kLanes;
  };
  const int lines_a_tile = (kChunkBytes / kLineBytes + args.tiles) / args.tiles;
  typename Strip::Block strip[Strip::kBlocks];

  for (int block = 0; block < args.blocks; block += Strip::kBlocks) {
    const int blocks = Least(Strip::kBlocks, args.blocks - block);
    const std::byte* chunk = args.panels.data + size_t{1} * block / Strip::kBlocks * kChunkBytes;
    for (int vector = 0; vector < vectors; vector += 2) {
      for (int side = 0; side < 2; ++side) {
        const std::byte* unit = chunk + (vector + side) / kParts * args.panels.panel_bytes;
        for (int b = 0; b < blocks; b += Strip::kUnitBlocks, unit += Strip::kUnitBytes) {
          Strip::UnpackUnit(unit, (vector + side) % kParts, strip + b, side);
        }
      }

      // The next strip's weights arrive from memory a few lines with each tile.
      PanelRange next = args.next;
      if (vector + 2 < vectors) {
        next = {chunk + (vector + 2) / kParts * args.panels.panel_bytes, args.panels.panel_bytes};
      } else if (block + blocks < args.blocks) {
        next = {chunk + kChunkBytes, args.panels.panel_bytes};
      }
      auto ahead = reinterpret_cast<uintptr_t>(next.data);

      const auto* x = reinterpret_cast<const typename Strip::Input*>(args.input) + block * Strip::kTileTokens;
      for (int tile = 0; tile < args.tiles; ++tile) {
        for (int line = 0; line < lines_a_tile; ++line, ahead += kLineBytes) {
          Prefetch<kLineBytes, Into::kSecondLevel>(ahead);
          if constexpr (kParts == 1) Prefetch<kLineBytes, Into::kSecondLevel>(ahead + next.panel_bytes);
        }
        Strip::kMultiplyTile(strip, x + size_t{1} * tile * args.blocks * Strip::kTileTokens, blocks, block == 0,
                             totals_of(vector) + tile * kTileFloats, totals_of(vector + 1) + tile * kTileFloats);
      }
    }
  }
}

}  // namespace
}  // namespace lodger::cpu
