// Chooses a row's experts, and their shares. A group has one row.
#include "backend/gpu/kernels/order.h"
#include "backend/gpu/kernels/reduce.h"

SHARED(uint, picks, kThreads);  // by rank

FUNCTION void Main() {
  if (GroupX() >= batch[kRowCount + args.outputs_only]) return;
  const uint scores = args.scores + GroupX() * StrideOf(args.experts);
  for (uint expert = Thread(); expert < args.experts; expert += kThreads) {
    const uint key = SortKey(arena[scores + expert]);
    uint rank = 0u;
    for (uint other = 0u; other < args.experts; ++other) {
      if (IsAhead(SortKey(arena[scores + other]), other, key, expert)) ++rank;
    }
    if (rank < args.used) picks[rank] = expert;
  }
  Barrier();
  const float highest = arena[scores + picks[0]];
  float total = 0.0f;
  for (uint i = Thread(); i < (args.normalised != 0u ? args.used : args.experts); i += kThreads) {
    total += exp(arena[scores + (args.normalised != 0u ? picks[i] : i)] - highest);
  }
  total = Reduce(kSum, total, kThreads);
  if (Thread() >= args.used) return;
  const uint pick = picks[Thread()];
  const float share = exp(arena[scores + pick] - highest) / total;
  arena_words[args.chosen + GroupX() * args.used + Thread()] = pick;
  arena[args.shares + GroupX() * args.used + Thread()] =
      args.scales != 0u ? share * constants[args.scales + pick] : share;
}
