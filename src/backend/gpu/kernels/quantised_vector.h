// Quantised weights times a few tokens; see vector.h.
#include "backend/gpu/kernels/vector.h"
// It needs what vector.h includes.
#include "backend/gpu/kernels/rounding.h"

CONSTANT uint kBlocksAtOnce = kTokens == 1u ? 2u : 1u;

// Gives this thread's share of the inputs' squares.
FUNCTION float Stage(uint row) {
  const uint quads = Blocks() * 8u;
  float squares = 0.0f;
  for (uint quad = Thread(); quad - Thread() < quads; quad += kThreads) {
    vec4 values = vec4(0.0f);
    if (quad < quads) values = ReadWeighted(row, quad, squares);
    const Rounded rounded = Round(values);
    const float sum = HalfSum(rounded);
    if (quad < quads) {
      staged[CodesAt(quad)] = rounded.codes;
      if (WritesHead(quad)) staged[HeadAt(quad)] = HeadWord(quad, rounded, sum);
    }
  }
  return squares;
}

FUNCTION Inputs InputsOf(uint row, uint block) {
  if (!kStages) return ReadInputs(row, block);
  Inputs inputs;
  inputs.first = StagedQuad(block * kInputBlockWords);
  inputs.second = StagedQuad(block * kInputBlockWords + 4u);
  inputs.head = AsFloats(StagedQuad(block * kInputBlockWords + 8u));
  return inputs;
}

FUNCTION void AddBlocks(uint format, uint panel, uint row, uint tokens, INOUT(Sums) sums) {
  const uint blocks = Blocks();
  for (uint first = Slice(); first < blocks; first += kBlocksAtOnce * kSlices) {
    PackedBlock stored[kBlocksAtOnce];
    UNROLL for (uint i = 0u; i < kBlocksAtOnce; ++i) {
      stored[i] = ReadBlock(format, panel, blocks, min(first + i * kSlices, blocks - 1u), PanelRow());
    }
    UNROLL for (uint i = 0u; i < kBlocksAtOnce; ++i) {
      const uint index = first + i * kSlices;
      const Block block = Unpack(format, stored[i]);
      UNROLL for (uint token = 0u; token < kTokens; ++token) {
        if (index < blocks && token < tokens) sums.of[token] += BlockProduct(format, block, InputsOf(row + token, index));
      }
    }
  }
}

FUNCTION Sums SumPanel(uint format, uint panel, uint row, uint tokens) {
  Sums sums;
  UNROLL for (uint token = 0u; token < kTokens; ++token) sums.of[token] = 0.0f;
  WITH_FORMAT(QUANTISED_FORMATS, format, AddBlocks(kFormat, panel, row, tokens, sums));
  return sums;
}

#include "backend/gpu/kernels/vector_main.h"
