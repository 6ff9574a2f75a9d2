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

// The i-th read of a turn may be past the end. It is multiplied all the same, and dropped here, since a compiler would
// move a read that only a branch needs into that branch, where it waits for the one before.
FUNCTION float Counted(uint i, uint index, uint end, float product) { return i == 0u || index < end ? product : 0.0f; }

// No weight is read until the inputs are staged, so a thread has several reads of them under way.
CONSTANT uint kQuadsAtOnce = 4u;

struct Quads {
  vec4 of[kQuadsAtOnce];  // kThreads apart
};

// Inputs times the norm's weights, and zeros past the end. The rest of the norm is one factor, which can wait.
FUNCTION Quads ReadWeighted(uint row, uint first, INOUT(float) squares) {
  Quads quads;
  vec4 weights[kQuadsAtOnce];
  UNROLL for (uint i = 0u; i < kQuadsAtOnce; ++i) {
    const uint quad = min(first + i * kThreads, Blocks() * 8u - 1u);
    quads.of[i] = arena_vectors[SourceAt(row) + quad];
    weights[i] = vec4(1.0f);
    if (args.norm != 0u) weights[i] = constant_vectors[args.norm / 4u + quad];
  }
  UNROLL for (uint i = 0u; i < kQuadsAtOnce; ++i) {
    const vec4 values = WithoutPadding(quads.of[i], first + i * kThreads);
    squares += dot(values, values);
    quads.of[i] = values * weights[i];
  }
  return quads;
}

FUNCTION float NormFactor(float squares) {
  if (args.norm == 0u) return 1.0f;
  return inversesqrt(Reduce(kSum, squares, kThreads) / float(args.columns) + args.epsilon);
}
