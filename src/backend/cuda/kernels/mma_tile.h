// What the tiles for tensor cores share. Each of the four warps has 32 rows of 32 tokens, in pieces of 16 by 8.
//
// Operands are staged in planes. A plane has 16 bytes of each row, or of each token, so the eight neighbours that
// ldmatrix reads together are in different banks. While one stage is multiplied, the next is on its way to registers.
#include "backend/cuda/kernels/tile_shape.h"
#include "backend/gpu/kernels/tile.h"

static_assert(kThreads == 128u && kMmaRows == 64u && kMmaTokens == 64u);

FUNCTION uint Lane() { return Thread() % kLanes; }
FUNCTION uint WarpRow() { return Thread() / kLanes % 2u * 32u; }
FUNCTION uint WarpToken() { return Thread() / kLanes / 2u * 32u; }

// A thread has the sums of four rows and eight tokens, as mma leaves them.
FUNCTION uint OwnRow(uint i) { return WarpRow() + 8u * i + Lane() / 4u; }
FUNCTION uint OwnToken(uint i) { return WarpToken() + 8u * (i / 2u) + 2u * (Lane() % 4u) + i % 2u; }

struct TileSums {
  float of[4][8];
};

// The operands of a warp from two planes.
struct Fragments {
  uint weights[2][4];  // for 16 rows: the first eight and the second eight, in one plane and then in the other
  uint inputs[2][4];   // for 16 tokens: both planes of the first eight, and then of the second
};

FUNCTION Fragments ReadFragments(const uvec4* weights, const uvec4* inputs, uint input_plane) {
  Fragments fragments;
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    ptx::LdMatrixX4(fragments.weights[i], weights + Lane() / 16u * kMmaRows + WarpRow() + 16u * i + Lane() % 16u);
    ptx::LdMatrixX4(fragments.inputs[i],
                    inputs + Lane() / 8u % 2u * input_plane + WarpToken() + 16u * i + Lane() / 16u * 8u + Lane() % 8u);
  }
  return fragments;
}

// Of the warp's four eights of tokens.
FUNCTION uint InputFragment(const Fragments& fragments, uint eight, uint plane) {
  return fragments.inputs[eight / 2u][eight % 2u * 2u + plane];
}

// With this much for a token, a warp's sums go to 32 different banks.
CONSTANT uint kSumsStride = kMmaRows + 4u;
CONSTANT uint kSumsQuads = kMmaTokens * kSumsStride / 4u;
CONSTANT uint kFinishedAtOnce = 4u;  // tokens, whose slots are read together

// The sums pass through `room`, so that neighbouring threads write neighbouring features, in a loop.
FUNCTION void FinishTile(const Tile& tile, const TileSums& sums, uvec4* room) {
  float* const finished = reinterpret_cast<float*>(room);
  Barrier();
  UNROLL for (uint row = 0u; row < 4u; ++row) {
    UNROLL for (uint token = 0u; token < 8u; ++token) {
      finished[OwnToken(token) * kSumsStride + OwnRow(row)] = sums.of[row][token];
    }
  }
  Barrier();
  const uint row = Thread() % kMmaRows;
  const uint feature = tile.first_feature + row;
  if (feature >= tile.matrix.rows) return;
  NO_UNROLL for (uint first = Thread() / kMmaRows * kFinishedAtOnce; first < tile.tokens;
                 first += 2u * kFinishedAtOnce) {
    uint result_rows[kFinishedAtOnce];
    Slot slots[kFinishedAtOnce];
    UNROLL for (uint i = 0u; i < kFinishedAtOnce; ++i) result_rows[i] = TileResultRow(tile, first + i);
    UNROLL for (uint i = 0u; i < kFinishedAtOnce; ++i) {
      slots[i] = ReadSlot(tile.which, tile.matrix, result_rows[i], feature);
    }
    UNROLL for (uint i = 0u; i < kFinishedAtOnce; ++i) {
      if (first + i >= tile.tokens) return;
      Finish(tile.which, tile.matrix, result_rows[i], feature, slots[i], finished[(first + i) * kSumsStride + row],
             1.0f);
    }
  }
}
