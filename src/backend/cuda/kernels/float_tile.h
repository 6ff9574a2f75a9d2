// Float weights times many tokens, eight planes at a time; see mma_tile.h.
//
// F16 and BF16 weights go to the tensor cores as halves, with float32 sums. Each block of 32 inputs, or of BF16
// weights, is first scaled by a power of two, so none overflows: an input keeps 11 significant bits, and a weight all
// of its own unless it is under 2^-31 of its block's largest. F32 weights are multiplied as floats.
#include "backend/cuda/kernels/mma_tile.h"

CONSTANT uint kStagePlanes = 8u;
CONSTANT uint kInputPlane = kMmaTokens + 1u;  // so the eight planes of a token are stored in different banks
CONSTANT uint kScalesAt = kStagePlanes * (kMmaRows + kInputPlane);

// The weights, the inputs, and for two blocks what undoes the scale of each. At the end it holds the sums.
SHARED(uvec4, planes, kScalesAt + 2u * (kMmaRows + kMmaTokens) / 4u);
static_assert(kScalesAt + 2u * (kMmaRows + kMmaTokens) / 4u >= kSumsQuads);

FUNCTION uvec4* WeightPlane(uint plane) { return planes + plane * kMmaRows; }
FUNCTION uvec4* InputPlane(uint plane) { return WeightPlane(kStagePlanes) + plane * kInputPlane; }
FUNCTION float* WeightScales(uint block) { return reinterpret_cast<float*>(planes + kScalesAt) + block * kMmaRows; }
FUNCTION float* InputScales(uint block) { return WeightScales(2u) + block * kMmaTokens; }

// A thread brings four planes of one row, and one plane of four tokens. For F32 a plane has only the first four inputs.
struct Stage {
  uvec4 weights[4];
  Octet inputs[4];
};

FUNCTION uint BroughtBlock() { return Thread() / kMmaRows; }
FUNCTION uint BroughtToken(uint i) { return Thread() / kStagePlanes + 16u * i; }
FUNCTION uint BroughtPlane() { return Thread() % kStagePlanes; }

// In a whole row.
FUNCTION uint PlaneCount(bool wide) { return Blocks() * (wide ? 8u : 4u); }

// Past the last plane it repeats what nothing will use. `inputs` are rows, as places in arena_vectors.
FUNCTION Stage ReadStage(bool wide, uint panel, const uint (&inputs)[4], uint first) {
  const uint weight_plane = min(first + 4u * BroughtBlock(), PlaneCount(wide) - 4u);
  const uint input_plane = min(first + BroughtPlane(), PlaneCount(wide) - 1u);
  Stage stage;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    stage.weights[i] = weight_quads[panel / 4u + (weight_plane + i) * kPanelRows + Thread() % kPanelRows];
    stage.inputs[i].low = arena_vectors[inputs[i] + (wide ? input_plane : 2u * input_plane)];
    stage.inputs[i].high = wide ? vec4(0.0f) : arena_vectors[inputs[i] + 2u * input_plane + 1u];
  }
  return stage;
}

FUNCTION void ClearPadding(bool wide, uint first, Stage& stage) {
  if ((first + kStagePlanes) * (wide ? 4u : 8u) <= args.columns) return;
  const uint quad = (first + BroughtPlane()) * (wide ? 1u : 2u);
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    stage.inputs[i].low = WithoutPadding(stage.inputs[i].low, quad);
    stage.inputs[i].high = WithoutPadding(stage.inputs[i].high, quad + 1u);
  }
}

FUNCTION float Largest(vec4 values) {
  return max(max(abs(values.x), abs(values.y)), max(abs(values.z), abs(values.w)));
}
FUNCTION float Largest(const Octet& octet) { return max(Largest(octet.low), Largest(octet.high)); }

// What brings a block's largest value between 2^14 and 2^15, and what undoes that. Both are normal floats.
struct Scale {
  float up;
  float down;
};

FUNCTION Scale ScaleFor(float largest) {
  const uint exponent = max(floatBitsToUint(largest) >> 23u & 255u, 15u);
  return {uintBitsToFloat((268u - exponent) << 23u), uintBitsToFloat((exponent - 14u) << 23u)};
}

FUNCTION uvec4 ScaledHalves(const Octet& octet, float up) {
  const vec4 low = octet.low * up;
  const vec4 high = octet.high * up;
  return uvec4(PackHalves(low.x, low.y), PackHalves(low.z, low.w), PackHalves(high.x, high.y),
               PackHalves(high.z, high.w));
}

FUNCTION void StoreWeights(uint format, Stage& stage) {
  float down = 1.0f;
  if (format == kFormatBF16) {
    Octet octets[4];
    float largest = 0.0f;
    UNROLL for (uint i = 0u; i < 4u; ++i) {
      const uvec4 words = stage.weights[i];
      octets[i] = {BrainFloats(words.x, words.y), BrainFloats(words.z, words.w)};
      largest = max(largest, Largest(octets[i]));
    }
    const Scale scale = ScaleFor(largest);
    UNROLL for (uint i = 0u; i < 4u; ++i) stage.weights[i] = ScaledHalves(octets[i], scale.up);
    down = scale.down;
  }
  const uint row = Thread() % kMmaRows;
  UNROLL for (uint i = 0u; i < 4u; ++i) WeightPlane(4u * BroughtBlock() + i)[row] = stage.weights[i];
  WeightScales(BroughtBlock())[row] = down;
}

FUNCTION void StoreInputs(bool wide, const Stage& stage) {
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    uvec4* const place = InputPlane(BroughtPlane()) + BroughtToken(i);
    if (wide) {
      *reinterpret_cast<vec4*>(place) = stage.inputs[i].low;
    } else {
      float largest = Largest(stage.inputs[i]);
      UNROLL for (uint mask = 1u; mask < 4u; mask *= 2u) largest = max(largest, Shuffle(largest, mask));
      const Scale scale = ScaleFor(largest);
      *place = ScaledHalves(stage.inputs[i], scale.up);
      if (BroughtPlane() % 4u == 0u) InputScales(BroughtPlane() / 4u)[BroughtToken(i)] = scale.down;
    }
  }
}

// Adds the products of two planes.
FUNCTION void Multiply(float (&dots)[4], const Fragments& fragments, uint sixteen, uint eight) {
  const uint(&weights)[4] = fragments.weights[sixteen];
  const uint first = InputFragment(fragments, eight, 0u);
  const uint second = InputFragment(fragments, eight, 1u);
#if LODGER_SM >= 80
  ptx::MmaM16N8K16F16(dots, weights[0], weights[1], weights[2], weights[3], first, second);
#else
  ptx::MmaM16N8K8F16(dots, weights[0], weights[1], first);
  ptx::MmaM16N8K8F16(dots, weights[2], weights[3], second);
#endif
}

FUNCTION void AddBlock(uint block, TileSums& sums) {
  Fragments fragments[2];
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    fragments[i] = ReadFragments(WeightPlane(4u * block + 2u * i), InputPlane(4u * block + 2u * i), kInputPlane);
  }
  UNROLL for (uint eight = 0u; eight < 4u; ++eight) {
    UNROLL for (uint sixteen = 0u; sixteen < 2u; ++sixteen) {
      float dots[4] = {};
      UNROLL for (uint i = 0u; i < 2u; ++i) Multiply(dots, fragments[i], sixteen, eight);
      UNROLL for (uint i = 0u; i < 4u; ++i) {
        const uint row = 2u * sixteen + i / 2u;
        const uint token = 2u * eight + i % 2u;
        sums.of[row][token] += dots[i] * WeightScales(block)[OwnRow(row)] * InputScales(block)[OwnToken(token)];
      }
    }
  }
}

FUNCTION void AddWidePlane(uint plane, TileSums& sums) {
  vec4 weights[4];
  UNROLL for (uint row = 0u; row < 4u; ++row) weights[row] = AsFloats(WeightPlane(plane)[OwnRow(row)]);
  UNROLL for (uint token = 0u; token < 8u; ++token) {
    const vec4 inputs = AsFloats(InputPlane(plane)[OwnToken(token)]);
    UNROLL for (uint row = 0u; row < 4u; ++row) sums.of[row][token] += dot(weights[row], inputs);
  }
}

FUNCTION void AddTile(bool wide, const Tile& tile, TileSums& sums) {
  const uint panel = TilePanel(tile, Thread() % kMmaRows);
  uint inputs[4];
  UNROLL for (uint i = 0u; i < 4u; ++i) inputs[i] = SourceAt(TileSourceRow(tile, BroughtToken(i)));
  Stage stage = ReadStage(wide, panel, inputs, 0u);
  NO_UNROLL for (uint first = 0u; first < PlaneCount(wide); first += kStagePlanes) {
    ClearPadding(wide, first, stage);
    Barrier();
    StoreWeights(wide ? kFormatF32 : tile.matrix.format, stage);
    StoreInputs(wide, stage);
    Barrier();
    stage = ReadStage(wide, panel, inputs, first + kStagePlanes);
    if (WarpToken() >= tile.tokens) continue;
    if (wide) {
      NO_UNROLL for (uint plane = 0u; plane < kStagePlanes; ++plane) AddWidePlane(plane, sums);
    } else {
      NO_UNROLL for (uint block = 0u; block < min(2u, Blocks() - first / 4u); ++block) AddBlock(block, sums);
    }
  }
}

FUNCTION void Main() {
  const Tile tile = LocateTile(kMmaRows, kMmaTokens);
  if (tile.tokens == 0u) return;
  TileSums sums = {};
  if (tile.matrix.format == kFormatF32) {
    AddTile(true, tile, sums);
  } else {
    AddTile(false, tile, sums);
  }
  FinishTile(tile, sums, planes);
}
