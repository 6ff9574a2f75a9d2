// Quantised weights times a few tokens; see vector.h.
#include "backend/gpu/kernels/vector.h"
// It needs what vector.h includes.
#include "backend/gpu/kernels/rounding.h"

CONSTANT uint kBlocksAtOnce = kTokens == 1u ? 2u : 1u;

FUNCTION uint StagedHead(uint block) { return 8u * Blocks() + 3u * block; }

FUNCTION void StageQuad(uint quad, vec4 values) {
  const Rounded rounded = Round(values);
  const float sum = HalfSum(rounded);
  if (quad >= Blocks() * 8u) return;
  staged[quad] = rounded.codes;
  if (HeadIndex(quad) < 3u) staged[StagedHead(quad / 8u) + HeadIndex(quad)] = HeadWord(quad, rounded, sum);
}

// Gives this thread's share of the inputs' squares.
FUNCTION float Stage(uint row) {
  float squares = 0.0f;
  NO_UNROLL for (uint first = 0u; first < Blocks() * 8u; first += kQuadsAtOnce * kThreads) {
    const Quads quads = ReadWeighted(row, first + Thread(), squares);
    UNROLL for (uint i = 0u; i < kQuadsAtOnce; ++i) {
      if (first + i * kThreads < Blocks() * 8u) StageQuad(first + i * kThreads + Thread(), quads.of[i]);
    }
  }
  return squares;
}

FUNCTION Inputs InputsOf(uint row, uint block) {
  if (!kStages) return ReadInputs(row, block);
  Inputs inputs;
  inputs.first = StagedQuad(8u * block);
  inputs.second = StagedQuad(8u * block + 4u);
  const uint head = StagedHead(block);
  inputs.head = AsFloats(uvec4(staged[head], staged[head + 1u], staged[head + 2u], 0u));
  return inputs;
}

FUNCTION void AddBlocks(uint format, uint panel, uint row, uint tokens, INOUT(Sums) sums) {
  const uint blocks = Blocks();
  NO_UNROLL for (uint first = Slice(); first < blocks; first += kBlocksAtOnce * kSlices) {
    PackedBlock stored[kBlocksAtOnce];
    UNROLL for (uint i = 0u; i < kBlocksAtOnce; ++i) {
      stored[i] = ReadBlock(format, panel, blocks, min(first + i * kSlices, blocks - 1u), PanelRow());
    }
    UNROLL for (uint i = 0u; i < kBlocksAtOnce; ++i) {
      const uint index = first + i * kSlices;
      const Block block = Unpack(format, stored[i]);
      UNROLL for (uint token = 0u; token < kTokens; ++token) {
        if (token != 0u && token >= tokens) continue;
        const Inputs inputs = InputsOf(row + token, min(index, blocks - 1u));
        sums.of[token] += Counted(i, index, blocks, BlockProduct(format, block, inputs));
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
