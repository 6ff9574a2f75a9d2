// A tile of 64 rows by 64 tokens on cooperative matrices, two blocks of 32 columns at a time. A thread turns one block
// of one row, and the same block of one token, into halves in shared memory. The sums are floats.
//
// A half reaches only 65,504, and loses bits below 2^-14, so each row and each token is scaled by a power of two. The
// first attempt takes scales that suit most models, and notes the largest values. If some did not fit, a second
// attempt scales those anew. So a result does not depend on the tile's other rows and tokens.
//
// The file that includes this one defines Passes and ReadColumns.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "backend/gpu/kernels/tile.h"

layout(constant_id = 5) const uint kM = 16u;
layout(constant_id = 6) const uint kN = 16u;
layout(constant_id = 7) const uint kK = 16u;

const uint kSide = 64u;

// From 2 to 16 subgroups each have a patch of the tile, of at least 16 by 16.
const uint kPatchRows = kLanes < 32u ? 16u : 32u;
const uint kPatchTokens = kSide * kSide / kThreads * kLanes / kPatchRows;
const uint kDown = kPatchRows / kM;
const uint kAcross = kPatchTokens / kN;

// It holds [row][column] and [token][column] in halves, and at the end [token][row] in floats. The odd strides spread
// the lines over the banks.
const uint kLineQuads = 9u;
const uint kInputsAt = kSide * kLineQuads;
const uint kSumQuads = 17u;
shared uvec4 lines[2u * kSide * kLineQuads];
shared vec2 largest_seen[kThreads];
shared ivec2 line_shifts[kSide];
shared uint misfits;

// In each pair below, x is about a thread's row and y about its token.
const ivec2 kUsualShifts = ivec2(9, 5);
// Every pass but the last adds a correction, which is this much too large.
const float kCorrectionScale = 2048.0f;

struct Columns {
  uvec4 weights[4];
  uvec4 inputs[4];
  vec2 largest;  // magnitudes before scaling; a bound will do
};

uint Passes(uint format);
// `pass` counts down to 0.
Columns ReadColumns(uint format, uint panel, uint source_row, uint block, vec2 scales, uint pass);

uvec2 HalvesOf(vec4 values) { return uvec2(packFloat2x16(f16vec2(values.xy)), packFloat2x16(f16vec2(values.zw))); }

float PowerOfTwo(int exponent) { return intBitsToFloat((127 + exponent) << 23); }

int ShiftFor(float largest, int usual) {
  const int exponent = (floatBitsToInt(largest) >> 23) - 127;
  const bool fits = exponent + usual >= -1 && exponent + usual <= 14;
  return fits || largest == 0.0f ? usual : min(14 - exponent, 126);
}

#define SUMS coopmat<float, gl_ScopeSubgroup, kM, kN, gl_MatrixUseAccumulator>
SUMS sums[kDown * kAcross];

uint PatchRow() { return gl_SubgroupID % (kSide / kPatchRows) * kPatchRows; }
uint PatchToken() { return gl_SubgroupID / (kSide / kPatchRows) * kPatchTokens; }

// Only a software driver has a kK of 8, and it would take seconds to compile a whole block unrolled.
const uint kUnrolledColumns = kK == 8u ? 8u : 32u;

void AddStagedColumns(uint first) {
  UNROLL for (uint column = 0u; column < kUnrolledColumns; column += kK) {
    const uint quad = (first + column) / 8u;
    coopmat<float16_t, gl_ScopeSubgroup, kK, kN, gl_MatrixUseB> inputs[kAcross];
    UNROLL for (uint j = 0u; j < kAcross; ++j) {
      coopMatLoad(inputs[j], lines, kInputsAt + (PatchToken() + j * kN) * kLineQuads + quad, kLineQuads,
                  gl_CooperativeMatrixLayoutColumnMajor);
    }
    UNROLL for (uint i = 0u; i < kDown; ++i) {
      coopmat<float16_t, gl_ScopeSubgroup, kM, kK, gl_MatrixUseA> weights;
      coopMatLoad(weights, lines, (PatchRow() + i * kM) * kLineQuads + quad, kLineQuads,
                  gl_CooperativeMatrixLayoutRowMajor);
      UNROLL for (uint j = 0u; j < kAcross; ++j) {
        sums[i * kAcross + j] = coopMatMulAdd(weights, inputs[j], sums[i * kAcross + j]);
      }
    }
  }
}

// Sets the sums, and gives the largest magnitudes that this thread has met.
vec2 Multiply(Tile tile, ivec2 shifts) {
  const uint line = Thread() % kSide;
  const uint part = Thread() / kSide;
  const uint panel = TilePanel(tile, line);
  const uint source_row = TileSourceRow(tile, line);
  const vec2 scales = vec2(PowerOfTwo(shifts.x), PowerOfTwo(shifts.y));
  const uint blocks = Blocks();
  vec2 largest = vec2(0.0f);
  UNROLL for (uint i = 0u; i < kDown * kAcross; ++i) sums[i] = SUMS(0.0f);
  NO_UNROLL for (uint pass = Passes(tile.matrix.format); pass-- > 0u;) {
    NO_UNROLL for (uint first = 0u; first < blocks; first += 2u) {
      const uint block = min(first + part, blocks - 1u);
      const Columns own = ReadColumns(tile.matrix.format, panel, source_row, block, scales, pass);
      largest = max(largest, own.largest);
      Barrier();
      UNROLL for (uint i = 0u; i < 4u; ++i) {
        lines[line * kLineQuads + 4u * part + i] = own.weights[i];
        lines[kInputsAt + line * kLineQuads + 4u * part + i] = own.inputs[i];
      }
      Barrier();
      if (PatchToken() < tile.tokens) {
        NO_UNROLL for (uint i = 0u; i < 32u * min(2u, blocks - first); i += kUnrolledColumns) AddStagedColumns(i);
      }
    }
    if (pass == 1u) {
      UNROLL for (uint i = 0u; i < kDown * kAcross; ++i) sums[i] = sums[i] * (1.0f / kCorrectionScale);
    }
  }
  return largest;
}

void Main() {
  const Tile tile = LocateTile(kSide, kSide);
  if (tile.tokens == 0u) return;
  const uint line = Thread() % kSide;
  if (Thread() == 0u) misfits = 0u;
  ivec2 shifts = kUsualShifts;
  NO_UNROLL for (uint attempt = 0u; attempt < 2u; ++attempt) {
    largest_seen[Thread()] = Multiply(tile, shifts);
    Barrier();
    const vec2 largest = max(largest_seen[line], largest_seen[line + kSide]);
    shifts = ivec2(ShiftFor(largest.x, kUsualShifts.x), ShiftFor(largest.y, kUsualShifts.y));
    if (shifts != kUsualShifts) atomicOr(misfits, 1u);
    Barrier();
    if (misfits == 0u) break;
  }

  if (Thread() < kSide) line_shifts[line] = shifts;
  UNROLL for (uint i = 0u; i < kDown; ++i) {
    UNROLL for (uint j = 0u; j < kAcross; ++j) {
      coopMatStore(sums[i * kAcross + j], lines, (PatchToken() + j * kN) * kSumQuads + (PatchRow() + i * kM) / 4u,
                   kSumQuads, gl_CooperativeMatrixLayoutColumnMajor);
    }
  }
  Barrier();
  NO_UNROLL for (uint token = Thread() / kSide; token < tile.tokens; token += kThreads / kSide) {
    const float sum = uintBitsToFloat(lines[token * kSumQuads + line / 4u][line % 4u]);
    const int back = -shifts.x - line_shifts[token].y;  // too far for one factor
    precise const float unscaled = sum * PowerOfTwo(back / 2) * PowerOfTwo(back - back / 2);
    FinishInTile(tile, line, token, unscaled);
  }
}
