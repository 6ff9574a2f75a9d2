// A product with many tokens: which rows and tokens are a group's. Groups count tiles of tokens along x, tiles of rows
// along y, and experts along z. A tile kernel is never gated and has no norm.
#include "backend/gpu/kernels/product.h"

struct Tile {
  Matrix matrix;
  uint which;
  uint first_feature;
  uint first_token;
  uint tokens;  // 0 if the group has nothing to do
  uint list;    // of an expert's pairs
};

FUNCTION Tile LocateTile(uint rows, uint tokens) {
  const Part part = PartOf(GroupY(), rows);
  Tile tile;
  tile.matrix = MatrixOf(part.which);
  tile.which = part.which;
  tile.first_feature = part.first_feature;
  tile.first_token = GroupX() * tokens;
  tile.list = 0u;
  uint count = ResultRows();
  if (args.used != 0u) {
    const uint entry = args.routes + 2u * ((args.experts & 0xffffu) + GroupZ());
    tile.list = arena_words[entry];
    count = arena_words[entry + 1u];
  }
  tile.tokens = count > tile.first_token ? min(tokens, count - tile.first_token) : 0u;
  return tile;
}

// These take a row or a token within the tile. Past the last one they repeat it, so a read needs no check.
FUNCTION uint TilePanel(Tile tile, uint row) {
  return PanelOf(tile.matrix, GroupZ(), min(tile.first_feature + row, tile.matrix.rows - 1u));
}
FUNCTION uint TileResultRow(Tile tile, uint token) {
  const uint index = tile.first_token + min(token, tile.tokens - 1u);
  return args.used == 0u ? index : arena_words[tile.list + index];
}
FUNCTION uint TileSourceRow(Tile tile, uint token) { return SourceRowOf(TileResultRow(tile, token)); }

// Past the last row or token it does nothing.
FUNCTION void FinishInTile(Tile tile, uint row, uint token, float sum) {
  if (token >= tile.tokens || tile.first_feature + row >= tile.matrix.rows) return;
  const uint result_row = TileResultRow(tile, token);
  const uint feature = tile.first_feature + row;
  Finish(tile.which, tile.matrix, result_row, feature, ReadSlot(tile.which, tile.matrix, result_row, feature), sum,
         1.0f);
}
