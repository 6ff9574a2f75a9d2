// Quantised weights times many tokens, on int8 tensor cores, four blocks at a time; see mma_tile.h.
#include "backend/cuda/kernels/mma_tile.h"

CONSTANT uint kStageBlocks = 4u;
CONSTANT uint kInputPlanes = kInputBlockWords / 4u;  // a block's two halves and its head
CONSTANT uint kInputPlane = kMmaTokens + 2u;         // so four planes of two tokens are stored in different banks
CONSTANT uint kInputsAt = 3u * kStageBlocks * kMmaRows;

// For each block of weights its two halves and its scales, and then the inputs. At the end it holds the sums.
SHARED(uvec4, planes, kInputsAt + kStageBlocks * kInputPlanes * kInputPlane);
static_assert(kInputsAt + kStageBlocks * kInputPlanes * kInputPlane >= kSumsQuads);

FUNCTION uvec4* WeightPlanes(uint block) { return planes + 3u * block * kMmaRows; }
FUNCTION vec4* WeightScales(uint block) { return reinterpret_cast<vec4*>(WeightPlanes(block) + 2u * kMmaRows); }
FUNCTION uvec4* InputPlane(uint plane) { return planes + kInputsAt + plane * kInputPlane; }

// A thread brings two blocks of one row, and three planes of each of two tokens.
struct Stage {
  PackedBlock weights[2];
  uvec4 inputs[2][kInputPlanes];
};

FUNCTION uint BroughtBlock(uint i) { return Thread() / kMmaRows + 2u * i; }
FUNCTION uint BroughtToken(uint i) { return Thread() / 4u + 32u * i; }
FUNCTION uint BroughtPlane(uint i) { return Thread() % 4u + 4u * i; }

// Past the last block these repeat what nothing will use.
FUNCTION void FetchWeights(uint format, uint panel, uint first, Stage& stage) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    const uint block = min(first + BroughtBlock(i), Blocks() - 1u);
    stage.weights[i] = ReadBlock(format, panel, Blocks(), block, Thread() % kPanelRows);
  }
}

FUNCTION void FetchInputs(const uint (&inputs)[2], uint first, Stage& stage) {
  UNROLL for (uint j = 0u; j < kInputPlanes; ++j) {
    const uint quad = min(first * kInputPlanes + BroughtPlane(j), Blocks() * kInputPlanes - 1u);
    UNROLL for (uint i = 0u; i < 2u; ++i) stage.inputs[i][j] = arena_quads[inputs[i] + quad];
  }
}

// Taking the bias from the codes, once, spares every token its share of the base. No byte borrows from the next.
FUNCTION uvec4 Unbiased(uint format, uvec4 codes) {
  if (BiasOf(format) == 0u) return codes;
  const uint raise = (128u - BiasOf(format)) * 0x01010101u;
  const uint tops = 0x80808080u;
  return uvec4((codes.x + raise) ^ tops, (codes.y + raise) ^ tops, (codes.z + raise) ^ tops, (codes.w + raise) ^ tops);
}

FUNCTION void StoreWeights(uint format, const Stage& stage) {
  const uint row = Thread() % kMmaRows;
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    const Block block = Unpack(format, stage.weights[i]);
    WeightPlanes(BroughtBlock(i))[row] = Unbiased(format, block.first);
    WeightPlanes(BroughtBlock(i))[kMmaRows + row] = Unbiased(format, block.second);
    WeightScales(BroughtBlock(i))[row] = block.scales;
  }
}

FUNCTION void StoreInputs(const Stage& stage) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    UNROLL for (uint j = 0u; j < kInputPlanes; ++j) InputPlane(BroughtPlane(j))[BroughtToken(i)] = stage.inputs[i][j];
  }
}

// Adds the products of one plane.
FUNCTION void MultiplyHalf(int (&dots)[4], uint upper, uint lower, uint inputs) {
#if LODGER_SM >= 80
  ptx::MmaM16N8K16S8(dots, upper, lower, inputs);
#else
  ptx::MmaM8N8K16S8(dots[0], dots[1], upper, inputs);
  ptx::MmaM8N8K16S8(dots[2], dots[3], lower, inputs);
#endif
}

FUNCTION void MultiplyBlock(int (&dots)[4], const uint (&weights)[4], uint first, uint second) {
#if LODGER_SM >= 80
  ptx::MmaM16N8K32S8(dots, weights[0], weights[1], weights[2], weights[3], first, second);
#else
  MultiplyHalf(dots, weights[0], weights[1], first);
  MultiplyHalf(dots, weights[2], weights[3], second);
#endif
}

// Converting an integer is slow. One that is added to these bits, and is below 2^22, makes the float that is so much
// more than kOffset. A step has at most 19 significant bits, so its product with kOffset is exact, and cancels.
CONSTANT int kOffsetBits = 0x4b400000;
CONSTANT float kOffset = 12582912.0f;
FUNCTION float Stepped(int offset_dot, float step) {
  return __fmaf_rn(uintBitsToFloat(uint(offset_dot)), step, -kOffset * step);
}

FUNCTION void AddBlock(bool halves, bool minimum, uint block, TileSums& sums) {
  const Fragments fragments = ReadFragments(WeightPlanes(block), InputPlane(kInputPlanes * block), kInputPlane);
  const vec4* const input_heads = reinterpret_cast<const vec4*>(InputPlane(kInputPlanes * block + 2u));
  vec4 scales[4];
  UNROLL for (uint row = 0u; row < 4u; ++row) scales[row] = WeightScales(block)[OwnRow(row)];

  UNROLL for (uint eight = 0u; eight < 4u; ++eight) {
    const vec4 heads[2] = {input_heads[OwnToken(2u * eight)], input_heads[OwnToken(2u * eight + 1u)]};
    UNROLL for (uint sixteen = 0u; sixteen < 2u; ++sixteen) {
      const uint(&weights)[4] = fragments.weights[sixteen];
      int first[4] = {kOffsetBits, kOffsetBits, kOffsetBits, kOffsetBits};
      int second[4] = {kOffsetBits, kOffsetBits, kOffsetBits, kOffsetBits};
      if (halves) {
        MultiplyHalf(first, weights[0], weights[1], InputFragment(fragments, eight, 0u));
        MultiplyHalf(second, weights[2], weights[3], InputFragment(fragments, eight, 1u));
      } else {
        MultiplyBlock(first, weights, InputFragment(fragments, eight, 0u), InputFragment(fragments, eight, 1u));
      }
      UNROLL for (uint i = 0u; i < 4u; ++i) {
        const vec4& scale = scales[2u * sixteen + i / 2u];
        const vec4& head = heads[i % 2u];
        float& sum = sums.of[2u * sixteen + i / 2u][2u * eight + i % 2u];
        sum += Stepped(first[i], scale.x) * head.x;
        if (halves) sum += Stepped(second[i], scale.y) * head.x;
        if (minimum) sum += scale.z * (halves ? head.y : head.y + head.z);
        if (minimum && halves) sum += scale.w * head.z;
      }
    }
  }
}

FUNCTION void AddBlocks(bool halves, bool minimum, uint count, TileSums& sums) {
  NO_UNROLL for (uint block = 0u; block < count; ++block) AddBlock(halves, minimum, block, sums);
}

// Once they are unpacked, formats differ in only two ways.
FUNCTION void AddStage(uint format, uint count, TileSums& sums) {
  const uint ways = format & (kHasHalves | kHasMinimum);
  if (ways == 0u) {
    AddBlocks(false, false, count, sums);
  } else if (ways == kHasMinimum) {
    AddBlocks(false, true, count, sums);
  } else if (ways == kHasHalves) {
    AddBlocks(true, false, count, sums);
  } else {
    AddBlocks(true, true, count, sums);
  }
}

FUNCTION void Main() {
  const Tile tile = LocateTile(kMmaRows, kMmaTokens);
  if (tile.tokens == 0u) return;
  const uint format = tile.matrix.format;
  const uint panel = TilePanel(tile, Thread() % kMmaRows);
  const uint inputs[2] = {InputsAt(TileSourceRow(tile, BroughtToken(0u)), 0u),
                          InputsAt(TileSourceRow(tile, BroughtToken(1u)), 0u)};
  TileSums sums = {};
  Stage stage = {};
  WITH_FORMAT(QUANTISED_FORMATS, format, FetchWeights(kFormat, panel, 0u, stage));
  FetchInputs(inputs, 0u, stage);
  NO_UNROLL for (uint first = 0u; first < Blocks(); first += kStageBlocks) {
    const uint next = first + kStageBlocks;
    Barrier();
    StoreInputs(stage);
    WITH_FORMAT(QUANTISED_FORMATS, format, (StoreWeights(kFormat, stage), FetchWeights(kFormat, panel, next, stage)));
    FetchInputs(inputs, next, stage);
    Barrier();
    if (WarpToken() < tile.tokens) AddStage(format, min(kStageBlocks, Blocks() - first), sums);
  }
  FinishTile(tile, sums, planes);
}
