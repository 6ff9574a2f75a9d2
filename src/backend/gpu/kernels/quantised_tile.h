// Quantised weights times many tokens, two blocks at a time.
#include "backend/gpu/kernels/plain_tile.h"

SHARED(uvec4, weight_codes, 2u * kThreads);  // [half][block][row]
SHARED(vec4, weight_scales, kThreads);
SHARED(uvec4, input_codes, kThreads);  // [half][block][token]
SHARED(vec4, input_heads, 2u * kTileTokens);

FUNCTION void AddStagedBlock(uint format, uint index, INOUT(TileSums) sums) {
  Inputs inputs[4];
  UNROLL for (uint token = 0u; token < 4u; ++token) {
    const uint at = index * kTileTokens + OwnToken(token);
    inputs[token].first = input_codes[at];
    inputs[token].second = input_codes[at + 2u * kTileTokens];
    inputs[token].head = input_heads[at];
  }
  UNROLL for (uint row = 0u; row < 4u; ++row) {
    const uint at = index * kTileRows + OwnRow(row);
    Block block;
    block.first = weight_codes[at];
    block.second = weight_codes[at + kThreads];
    block.scales = weight_scales[at];
    UNROLL for (uint token = 0u; token < 4u; ++token) sums.of[4u * row + token] +=
        BlockProduct(format, block, inputs[token]);
  }
}

FUNCTION void AddTile(uint format, Tile tile, INOUT(TileSums) sums) {
  const uint blocks = Blocks();
  const uint panel = TilePanel(tile, Thread() % kTileRows);
  const uint source_row = TileSourceRow(tile, Thread() % kTileTokens);
  for (uint first = 0u; first < blocks; first += 2u) {
    const uint own = min(first + Thread() / kTileRows, blocks - 1u);
    const Block block = Unpack(format, ReadBlock(format, panel, blocks, own, Thread() % kPanelRows));
    const uint inputs = InputsAt(source_row, min(first + Thread() / kTileTokens % 2u, blocks - 1u));
    const uvec4 codes = arena_quads[inputs + Thread() / (2u * kTileTokens)];
    Barrier();
    weight_codes[Thread()] = block.first;
    weight_codes[Thread() + kThreads] = block.second;
    weight_scales[Thread()] = block.scales;
    input_codes[Thread()] = codes;
    if (Thread() < 2u * kTileTokens) input_heads[Thread()] = AsFloats(arena_quads[inputs + 2u]);
    Barrier();
    if (OwnToken(0u) < tile.tokens) {
      NO_UNROLL for (uint i = 0u; i < min(2u, blocks - first); ++i) AddStagedBlock(format, i, sums);
    }
  }
}

FUNCTION void Main() {
  const Tile tile = LocateTile(kTileRows, kTileTokens);
  if (tile.tokens == 0u) return;
  TileSums sums = NoSums();
  WITH_FORMAT(QUANTISED_FORMATS, tile.matrix.format, AddTile(kFormat, tile, sums));
  FinishTile(tile, sums);
}
