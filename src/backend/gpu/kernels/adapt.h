// Scales the values between an adapter's two matrices, or clears them in a row that does not use it. A group has a row.

FUNCTION void Main() {
  if (GroupX() >= batch[kRowCount + args.outputs_only]) return;
  const bool uses = batch[RowAt(GroupX()) + kRowAdapter] == args.adapter;
  const float scale = args.scale * uintBitsToFloat(batch[RowAt(GroupX()) + kRowAdapterScale]);
  const uint at = args.values + GroupX() * StrideOf(args.rank);
  for (uint i = Thread(); i < args.rank; i += kThreads) arena[at + i] = uses ? arena[at + i] * scale : 0.0f;
}
