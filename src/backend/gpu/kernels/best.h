// Finds the k highest values of an output (y) with no sort. The values fall into kThreads classes by their index, and
// at least k values reach the k-th highest of the classes' peaks. Those are collected, and they are seldom many more.
#include "backend/gpu/kernels/order.h"

SHARED(uint, class_peaks, kThreads);
SHARED(uint, threshold, 1u);

FUNCTION void Main() {
  if (GroupY() >= batch[kRowCount + kOutputsOnly]) return;
  const uint peaks = args.peaks + GroupY() * GroupsX() * kThreads + Thread();
  uint peak = 0u;
  for (uint group = 0u; group < GroupsX(); ++group) peak = max(peak, arena_words[peaks + group * kThreads]);
  class_peaks[Thread()] = peak;
  Barrier();
  uint rank = 1u;
  for (uint other = 0u; other < kThreads; ++other) {
    if (IsAhead(class_peaks[other], other, peak, Thread())) ++rank;
  }
  if (rank == batch[kBestCount]) threshold[0] = peak;
  Barrier();
  if (arena_words[peaks + GroupX() * kThreads] < threshold[0]) return;
  const uint values = args.values + GroupY() * StrideOf(args.size);
  const uint found = args.found + GroupY() * kFoundWords;
  for (uint i = GroupX() * kThreads + Thread(); i < args.size; i += GroupsX() * kThreads) {
    const float value = arena[values + i];
    if (SortKey(value) < threshold[0]) continue;
    const uint place = 2u + 2u * AtomicAdd(found, 1u);
    if (place >= kFoundWords) continue;
    arena_words[found + place] = floatBitsToUint(value);
    arena_words[found + place + 1u] = i;
  }
}
