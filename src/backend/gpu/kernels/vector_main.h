// The rest of vector.h, for a kernel that has defined Stage and SumPanel.

SHARED(float, slice_sums, kTokens* kThreads);

// Thread t gets the sum for token t / kPanelRows of its row.
FUNCTION float JoinSlices(Sums sums) {
  Barrier();
  UNROLL for (uint token = 0u; token < kTokens; ++token) {
    float sum = sums.of[token];
    UNROLL for (uint mask = kPanelRows; mask < kLanes; mask *= 2u) sum += Shuffle(sum, mask);
    slice_sums[token * kThreads + Thread()] = sum;
  }
  Barrier();
  float total = 0.0f;
  if (Slice() < kTokens) {
    for (uint i = PanelRow(); i < kThreads; i += max(kLanes, kPanelRows)) total += slice_sums[Slice() * kThreads + i];
  }
  return total;
}

FUNCTION void Main() {
  const uint first_row = GroupY() * kTokens;
  if (first_row >= ResultRows()) return;
  const uint tokens = min(kTokens, ResultRows() - first_row);
  const uint expert = args.used == 0u ? 0u : arena_words[args.routes + first_row] - (args.experts & 0xffffu);
  if (args.used != 0u && expert >= args.experts >> 16u) return;

  const uint source_row = SourceRowOf(first_row);
  float factor = 1.0f;
  if (kStages) {
    factor = NormFactor(Stage(source_row));
    Barrier();
  }
  const bool gated = Has(args.flags, kGated);
  uint panels = Parts(args.first.rows, kPanelRows);
  if (!gated) panels += Parts(args.second.rows, kPanelRows) + Parts(args.third.rows, kPanelRows);
  for (uint number = GroupX(); number < panels; number += GroupsX()) {
    const Part part = PartOf(number, kPanelRows);
    const uint feature = part.first_feature + PanelRow();
    float gate = 1.0f;
    for (uint passes = gated ? 2u : 1u; passes > 0u; --passes) {
      const uint which = passes == 2u ? 1u : part.which;
      const Matrix matrix = MatrixOf(which);
      const bool finishes = Slice() < tokens && feature < matrix.rows;
      Slot slot = EmptySlot();
      if (finishes) slot = ReadSlot(which, matrix, first_row + Slice(), feature);
      const Sums sums = SumPanel(matrix.format, PanelOf(matrix, expert, part.first_feature), source_row, tokens);
      const float sum = JoinSlices(sums) * factor;
      if (passes == 2u) {
        gate = Biased(slot, sum);
      } else if (finishes) {
        Finish(which, matrix, first_row + Slice(), feature, slot, sum, gate);
      }
    }
  }
}
