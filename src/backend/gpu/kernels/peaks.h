// The first half of best.h: the highest of the values that each thread will look at there.
#include "backend/gpu/kernels/order.h"

FUNCTION void Main() {
  if (GroupY() >= batch[kRowCount + kOutputsOnly]) return;
  const uint values = args.values + GroupY() * StrideOf(args.size);
  uint peak = 0u;
  for (uint i = GroupX() * kThreads + Thread(); i < args.size; i += GroupsX() * kThreads) {
    peak = max(peak, SortKey(arena[values + i]));
  }
  arena_words[args.peaks + (GroupY() * GroupsX() + GroupX()) * kThreads + Thread()] = peak;
  if (GroupX() == 0u && Thread() == 0u) arena_words[args.found + GroupY() * kFoundWords] = 0u;
}
