// Where keys and values lie in a page. Keys are [eight features][position], since threads score a position each, and
// values are [position][feature]. In Q8_0 the codes are followed by floats: their scales, in the same order.

// The keys of a head, in the page that has this position of a row's sequence. Its values follow.
FUNCTION uint KeysAt(uint row, uint head, uint position) {
  const uint page = batch[batch[RowAt(row) + args.shape.pages] + position / kPagePositions];
  return (page * args.shape.heads + head) * 2u * PageHeadWords(args.shape.format, args.shape.head_size);
}

// These count features, and scales, from the start of a head's keys or values. A slot is a position in its page.
FUNCTION uint KeyIndex(uint slot, uint feature) { return (feature / 8u * kPagePositions + slot) * 8u + feature % 8u; }
FUNCTION uint ValueIndex(uint slot, uint feature) { return slot * Padded(args.shape.head_size, 8u) + feature; }
FUNCTION uint KeyScaleAt(uint slot, uint feature) {
  return args.shape.head_size * 16u + feature / 32u * kPagePositions + slot;
}
FUNCTION uint ValueScaleAt(uint slot, uint feature) {
  return args.shape.head_size * 16u + ValueIndex(slot, feature) / 32u;
}
