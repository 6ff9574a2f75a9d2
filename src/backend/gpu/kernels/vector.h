// A product with a few tokens, which is a stream of weights. A group takes a panel at a time, and each of its threads
// a slice of one row. The variant is the number of tokens, or 0 for one token whose input the group stages for itself.
#include "backend/gpu/kernels/product.h"
#include "backend/gpu/kernels/reduce.h"

CONSTANT bool kStages = kVariant == 0u;
CONSTANT uint kTokens = kStages ? 1u : kVariant;
CONSTANT uint kSlices = kThreads / kPanelRows;

struct Sums {
  float of[kTokens];
};

FUNCTION uint PanelRow() { return Thread() % kPanelRows; }
FUNCTION uint Slice() { return Thread() / kPanelRows; }

// Four inputs times the norm's weights. The rest of the norm is one factor, which can wait until the end.
FUNCTION vec4 ReadWeighted(uint row, uint quad, INOUT(float) squares) {
  const vec4 values = ReadSource(row, quad);
  squares += dot(values, values);
  return args.norm != 0u ? values * constant_vectors[args.norm / 4u + quad] : values;
}

FUNCTION float NormFactor(float squares) {
  if (args.norm == 0u) return 1.0f;
  return inversesqrt(Reduce(kSum, squares, kThreads) / float(args.columns) + args.epsilon);
}
