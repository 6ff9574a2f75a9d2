// A NormStep. A group has one norm of one row.
#include "backend/gpu/kernels/reduce.h"
// This needs it.
#include "backend/gpu/kernels/moments.h"

FUNCTION void Main() {
  if (GroupX() >= batch[kRowCount + args.outputs_only]) return;
  const uint at = GroupX() * StrideOf(args.features) + GroupY() * args.size;
  const Moments moments = MomentsOf(args.norm, args.source + at, args.size);
  for (uint i = Thread(); i < args.size; i += kThreads) {
    float value = Normed(args.norm, moments, args.source + at, i);
    if (args.gate != 0u) value *= arena[args.gate + at + i];
    if (args.residual != 0u) value += arena[args.residual + at + i];
    arena[args.result + at + i] = value;
  }
}
