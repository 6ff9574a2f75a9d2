// An ElementwiseStep. A thread has one feature of one row.
#include "backend/gpu/kernels/activation.h"

FUNCTION void Main() {
  const uint feature = GroupY() * kThreads + Thread();
  if (GroupX() >= batch[kRowCount + args.outputs_only] || feature >= args.features) return;
  const uint at = GroupX() * StrideOf(args.features) + feature;
  float value = arena[args.source + GroupX() * args.source_stride + feature];
  value = Activate(args.activation, args.limit, value) * args.factor;
  if (args.multiplier != 0u) value *= arena[args.multiplier + at];
  if (args.addend != 0u) value += arena[args.addend + at];
  arena[args.result + at] = value;
}
