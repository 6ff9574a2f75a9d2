// The shape of the tiles that need no tensor cores: each thread has four rows of four tokens.
#include "backend/gpu/kernels/tile.h"

CONSTANT uint kTileRows = 64u;
CONSTANT uint kTileTokens = 32u;

FUNCTION uint OwnRow(uint i) { return Thread() % 16u + 16u * i; }
FUNCTION uint OwnToken(uint i) { return Thread() / 16u * 4u + i; }

struct TileSums {
  float of[16];  // [row][token]
};

FUNCTION TileSums NoSums() {
  TileSums sums;
  UNROLL for (uint i = 0u; i < 16u; ++i) sums.of[i] = 0.0f;
  return sums;
}

SHARED(float, finished_sums, 16u * kThreads);

// The sums pass through shared memory so that the output slot can be a loop, and is compiled once.
FUNCTION void FinishTile(Tile tile, TileSums sums) {
  UNROLL for (uint i = 0u; i < 16u; ++i) finished_sums[i * kThreads + Thread()] = sums.of[i];
  NO_UNROLL for (uint i = 0u; i < 16u; ++i) {
    FinishInTile(tile, OwnRow(i / 4u), OwnToken(i % 4u), finished_sums[i * kThreads + Thread()]);
  }
}
