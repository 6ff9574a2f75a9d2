// Norms a row, and rounds it for a product with quantised weights. A group has one row.
#include "backend/gpu/kernels/reduce.h"
// These need it.
#include "backend/gpu/kernels/moments.h"
#include "backend/gpu/kernels/rounding.h"

FUNCTION void Main() {
  const uint row = GroupX() * args.repeat + GroupY();
  if (GroupX() >= batch[kRowCount + args.outputs_only]) return;
  const uint at = args.source + row * args.columns;
  const uint result = args.result + row * (args.columns / 32u) * kInputBlockWords;
  const Moments moments = MomentsOf(args.norm, at, args.columns);
  const uint quads = args.columns / 4u;
  for (uint quad = Thread(); quad - Thread() < quads; quad += kThreads) {
    const uint own = min(quad, quads - 1u);
    vec4 values = (arena_vectors[at / 4u + own] - vec4(moments.mean)) * moments.factor;
    if (args.norm.weight != 0u) values *= constant_vectors[args.norm.weight / 4u + own];
    if (args.norm.bias != 0u) values += constant_vectors[args.norm.bias / 4u + own];
    const Rounded rounded = Round(values);
    const float sum = HalfSum(rounded);
    if (quad < quads) {
      const uint block = result + quad / 8u * kInputBlockWords;
      arena_words[block + quad % 8u] = rounded.codes;
      if (HeadIndex(quad) < 3u) arena_words[block + 8u + HeadIndex(quad)] = HeadWord(quad, rounded, sum);
    }
  }
}
