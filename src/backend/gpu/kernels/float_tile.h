// Float weights times many tokens, 16 columns at a time.
#include "backend/gpu/kernels/plain_tile.h"

SHARED(vec4, tile_weights, 4u * kTileRows);  // [four columns][row]
SHARED(vec4, tile_inputs, 4u * kTileTokens);

FUNCTION void AddStagedColumns(uint quad, INOUT(TileSums) sums) {
  vec4 inputs[4];
  UNROLL for (uint token = 0u; token < 4u; ++token) inputs[token] = tile_inputs[quad * kTileTokens + OwnToken(token)];
  UNROLL for (uint row = 0u; row < 4u; ++row) {
    const vec4 weights = tile_weights[quad * kTileRows + OwnRow(row)];
    UNROLL for (uint token = 0u; token < 4u; ++token) sums.of[4u * row + token] += dot(weights, inputs[token]);
  }
}

FUNCTION void Main() {
  const Tile tile = LocateTile(kTileRows, kTileTokens);
  if (tile.tokens == 0u) return;
  const uint row = Thread() % kTileRows;
  const uint part = Thread() / kTileRows;
  const uint panel = TilePanel(tile, row);
  const uint source_row = TileSourceRow(tile, Thread() % kTileTokens);
  TileSums sums = NoSums();
  for (uint first = 0u; first < Parts(args.columns, 16u); ++first) {
    Octet weights = OctetOfHalves(uvec4(0u));
    WITH_FORMAT(FLOAT_FORMATS, tile.matrix.format,
                weights = ReadOctet(kFormat, panel, 2u * first + part, row % kPanelRows));
    const vec4 inputs = ReadSource(source_row, 4u * first + Thread() / kTileTokens);
    Barrier();
    tile_weights[2u * part * kTileRows + row] = weights.low;
    tile_weights[(2u * part + 1u) * kTileRows + row] = weights.high;
    tile_inputs[Thread()] = inputs;
    Barrier();
    if (OwnToken(0u) < tile.tokens) {
      for (uint quad = 0u; quad < 4u; ++quad) AddStagedColumns(quad, sums);
    }
  }
  FinishTile(tile, sums);
}
