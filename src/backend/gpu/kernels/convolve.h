// A ConvolveStep. A thread has one feature of one run.
#include "backend/gpu/kernels/activation.h"

// The run's inputs, after those that its state remembers.
FUNCTION float History(uint run, uint feature, uint index) {
  const uint remembered = args.taps - 1u;
  if (index >= remembered) {
    return arena[args.source + batch[batch[run + kRunRows] + index - remembered] * StrideOf(args.features) + feature];
  }
  const uint from = batch[run + kRunFrom];
  return from == kNoState ? 0.0f : state[from * args.block_words + index * args.features + feature];
}

FUNCTION void Main() {
  const uint feature = GroupY() * kThreads + Thread();
  if (GroupX() >= batch[kRunCount] || feature >= args.features) return;
  const uint run = args.runs + GroupX() * kRunWords;
  const uint size = batch[run + kRunSize];
  for (uint token = 0u; token < size; ++token) {
    float sum = args.bias != 0u ? constants[args.bias + feature] : 0.0f;
    for (uint tap = 0u; tap < args.taps; ++tap) {
      sum += constants[args.weight + feature * args.taps + tap] * History(run, feature, token + tap);
    }
    const uint row = batch[batch[run + kRunRows] + token];
    arena[args.result + row * StrideOf(args.features) + feature] = Activate(args.activation, args.limit, sum);
  }
  for (uint i = 0u; i + 1u < args.taps; ++i) {
    state[batch[run + kRunTo] * args.block_words + i * args.features + feature] = History(run, feature, size + i);
  }
}
