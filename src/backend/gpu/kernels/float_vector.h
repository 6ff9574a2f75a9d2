// Float weights times a few tokens; see vector.h.
#include "backend/gpu/kernels/vector.h"

CONSTANT uint kOctetsAtOnce = kTokens == 1u ? 4u : 1u;

FUNCTION void StageQuad(uint quad, vec4 values) {
  if (quad >= Blocks() * 8u) return;
  staged[4u * quad] = floatBitsToUint(values.x);
  staged[4u * quad + 1u] = floatBitsToUint(values.y);
  staged[4u * quad + 2u] = floatBitsToUint(values.z);
  staged[4u * quad + 3u] = floatBitsToUint(values.w);
}

// Gives this thread's share of the inputs' squares.
FUNCTION float Stage(uint row) {
  float squares = 0.0f;
  NO_UNROLL for (uint first = Thread(); first < Blocks() * 8u; first += kQuadsAtOnce * kThreads) {
    const Quads quads = ReadWeighted(row, first, squares);
    UNROLL for (uint i = 0u; i < kQuadsAtOnce; ++i) StageQuad(first + i * kThreads, quads.of[i]);
  }
  return squares;
}

FUNCTION vec4 InputsOf(uint row, uint quad) {
  if (kStages) return AsFloats(StagedQuad(4u * quad));
  return ReadSource(row, quad);
}

FUNCTION void AddOctets(uint format, uint panel, uint row, uint tokens, INOUT(Sums) sums) {
  const uint octets = Parts(args.columns, 8u);
  NO_UNROLL for (uint first = Slice(); first < octets; first += kOctetsAtOnce * kSlices) {
    Octet weights[kOctetsAtOnce];
    UNROLL for (uint i = 0u; i < kOctetsAtOnce; ++i) {
      weights[i] = ReadOctet(format, panel, min(first + i * kSlices, octets - 1u), PanelRow());
    }
    UNROLL for (uint i = 0u; i < kOctetsAtOnce; ++i) {
      const uint index = first + i * kSlices;
      UNROLL for (uint token = 0u; token < kTokens; ++token) {
        if (token != 0u && token >= tokens) continue;
        const uint quad = 2u * min(index, octets - 1u);
        const float low = dot(weights[i].low, InputsOf(row + token, quad));
        const float high = dot(weights[i].high, InputsOf(row + token, quad + 1u));
        sums.of[token] += Counted(i, index, octets, low + high);
      }
    }
  }
}

FUNCTION Sums SumPanel(uint format, uint panel, uint row, uint tokens) {
  Sums sums;
  UNROLL for (uint token = 0u; token < kTokens; ++token) sums.of[token] = 0.0f;
  WITH_FORMAT(FLOAT_FORMATS, format, AddOctets(kFormat, panel, row, tokens, sums));
  return sums;
}

#include "backend/gpu/kernels/vector_main.h"
