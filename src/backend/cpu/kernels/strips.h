// The loops around a product with many tokens, for any kind of weight.
//
// A strip is a panel's rows, or two vectors of them if that is more, by a chunk of columns. It is unpacked into the
// first-level cache and then used for every tile of tokens. Chunks are the outer loop, so that their share of the input
// stays in the second level for all strips. Between chunks the totals rest in memory, which changes no bits.
#pragma once

#include "backend/cpu/kernels/streams.h"

namespace lodger::cpu {
namespace {

// A tile is two vectors wide. Narrow ones go side by side, or the input would come from the second level too often.
inline constexpr int kStripVectors = Most(2, kParts);
inline constexpr int kStripTiles = kStripVectors / 2;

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

template <int kTokens>
LODGER_INLINE void HoldLoadsForTile(Floats (&totals)[kTokens][2]) {
  LODGER_UNROLL
  for (int i = 0; i < 2 * kTokens; ++i) HoldLoads(totals[i % kTokens][i / kTokens]);
}

// Brings the next strip's weights from memory while the tiles work on this one.
//
// A long run of prefetches stalls a core until most of them have arrived, so that memory and arithmetic take turns.
// With few tiles, each therefore fetches its share a little at a time, between its blocks.
class NextStrip {
 public:
  LODGER_INLINE NextStrip(const PanelRange& panels, int bytes, int tiles, int blocks)
      : at_(reinterpret_cast<uintptr_t>(panels.data)), panel_bytes_(panels.panel_bytes) {
    const int share = (bytes + kLineBytes + tiles - 1) / tiles;
    if (LODGER_PREFETCH_IN_TILE && share >= kLongRunBytes) {
      block_bytes_ = (share + blocks - 1) / blocks;
    } else {
      tile_bytes_ = share;
    }
  }

  LODGER_INLINE void BeforeTile() { Fetch(tile_bytes_); }
  LODGER_INLINE void BeforeBlock() {
    if (LODGER_PREFETCH_IN_TILE && block_bytes_ > 0) Fetch(block_bytes_);
  }

 private:
  static constexpr int kLongRunBytes = 4 * kLineBytes;

  LODGER_INLINE void Fetch(int bytes) {
    for (int i = 0; i < bytes; i += kLineBytes) {
      Prefetch<kLineBytes, Into::kSecondLevel>(at_ + i);
      if constexpr (kParts == 1) Prefetch<kLineBytes, Into::kSecondLevel>(at_ + i + panel_bytes_);
    }
    at_ += bytes;
  }

  uintptr_t at_;
  size_t panel_bytes_;
  int tile_bytes_ = 0;
  int block_bytes_ = 0;
};

template <class Strip>
void MultiplyMany(const ProductArgs& args) {
  constexpr int kChunkBytes = Strip::kBlocks / Strip::kUnitBlocks * Strip::kUnitBytes;
  constexpr int kTileFloats = Strip::kTileTokens * kPanelRows;
  constexpr int kTileInputs = Strip::kTileTokens / Strip::Input::kTokens;
  const int vectors = args.panels.count * kParts;
  const auto totals_of = [&](int vector) LODGER_LAMBDA {
    return args.totals + vector / kParts * args.tiles * kTileFloats + vector % kParts * kLanes;
  };
  typename Strip::Block strip[kStripTiles][Strip::kBlocks];

  for (int block = 0; block < args.blocks; block += Strip::kBlocks) {
    const int blocks = Least(Strip::kBlocks, args.blocks - block);
    const std::byte* chunk = args.panels.data + size_t{1} * block / Strip::kBlocks * kChunkBytes;
    for (int vector = 0; vector < vectors; vector += kStripVectors) {
      for (int side = 0; side < kStripVectors; ++side) {
        const std::byte* unit = chunk + (vector + side) / kParts * args.panels.panel_bytes;
        for (int b = 0; b < blocks; b += Strip::kUnitBlocks, unit += Strip::kUnitBytes) {
          Strip::UnpackUnit(unit, (vector + side) % kParts, strip[side / 2] + b, side % 2);
        }
      }

      PanelRange next = args.next;
      if (vector + kStripVectors < vectors) {
        next = {chunk + (vector + kStripVectors) / kParts * args.panels.panel_bytes, args.panels.panel_bytes};
      } else if (block + blocks < args.blocks) {
        next = {chunk + kChunkBytes, args.panels.panel_bytes};
      }
      NextStrip ahead(next, kChunkBytes, args.tiles, kStripTiles * blocks);

      const auto* x = reinterpret_cast<const typename Strip::Input*>(args.input) + block * kTileInputs;
      for (int tile = 0; tile < args.tiles; ++tile) {
        ahead.BeforeTile();
        LODGER_UNROLL
        for (int i = 0; i < kStripTiles; ++i) {
          Strip::kMultiplyTile(strip[i], x + size_t{1} * tile * args.blocks * kTileInputs, blocks, block == 0,
                               totals_of(vector + 2 * i) + tile * kTileFloats,
                               totals_of(vector + 2 * i + 1) + tile * kTileFloats, ahead);
        }
      }
    }
  }
}

}  // namespace
}  // namespace lodger::cpu
