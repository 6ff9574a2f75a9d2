// What all products share: their matrices, their inputs and their output slot.
#include "backend/gpu/kernels/activation.h"
#include "backend/gpu/kernels/weights.h"

FUNCTION uint Blocks() { return Parts(args.columns, 32u); }

// Rows of the result.
FUNCTION uint ResultRows() { return batch[kRowCount + (args.flags & kOutputsOnly)] * max(args.used, 1u); }

FUNCTION uint SourceRowOf(uint row) { return args.used == 0u || Has(args.flags, kReadsPairs) ? row : row / args.used; }

FUNCTION Matrix MatrixOf(uint which) {
  if (which == 0u) return args.first;
  if (which == 1u) return args.second;
  return args.third;
}

// The matrices' rows are cut into parts of one size, which are numbered through.
struct Part {
  uint which;
  uint first_feature;
};

FUNCTION Part PartOf(uint number, uint size) {
  const uint second = Parts(args.first.rows, size);
  const uint third = second + Parts(args.second.rows, size);
  Part part;
  part.which = number < second ? 0u : number < third ? 1u : 2u;
  part.first_feature = (number - (number < second ? 0u : number < third ? second : third)) * size;
  return part;
}

// `expert` counts from the first in this buffer.
FUNCTION uint PanelOf(Matrix matrix, uint expert, uint feature) {
  const uint panel = expert * Parts(matrix.rows, kPanelRows) + feature / kPanelRows;
  return matrix.weights + panel * PanelWords(matrix.format, Blocks());
}

// A row of a source of floats, in arena_vectors.
FUNCTION uint SourceAt(uint row) { return args.source / 4u + row * Blocks() * 8u; }

// Four floats of such a row, with zeros for its padding.
FUNCTION vec4 WithoutPadding(vec4 values, uint quad) {
  if (4u * quad + 4u <= args.columns) return values;
  const uint at = 4u * quad;
  return vec4(at < args.columns ? values.x : 0.0f, at + 1u < args.columns ? values.y : 0.0f,
              at + 2u < args.columns ? values.z : 0.0f, 0.0f);
}

FUNCTION vec4 ReadSource(uint row, uint quad) { return WithoutPadding(arena_vectors[SourceAt(row) + quad], quad); }

// A block of a quantised source.
struct Inputs {
  uvec4 first;
  uvec4 second;
  vec4 head;  // the scale, then the sum of each half
};

// In arena_quads.
FUNCTION uint InputsAt(uint row, uint block) {
  return (args.source + (row * Blocks() + block) * kInputBlockWords) / 4u;
}

FUNCTION Inputs ReadInputs(uint row, uint block) {
  Inputs inputs;
  inputs.first = arena_quads[InputsAt(row, block)];
  inputs.second = arena_quads[InputsAt(row, block) + 1u];
  inputs.head = AsFloats(arena_quads[InputsAt(row, block) + 2u]);
  return inputs;
}

FUNCTION int Dot16(uvec4 a, uvec4 b, int sum) {
  return Dot4(a.w, b.w, Dot4(a.z, b.z, Dot4(a.y, b.y, Dot4(a.x, b.x, sum))));
}

FUNCTION float BlockProduct(uint format, Block block, Inputs inputs) {
  const int first = Dot16(block.first, inputs.first, 0);
  float product = 0.0f;
  if (Has(format, kHasHalves)) {
    product = block.scales.x * float(first) + block.scales.y * float(Dot16(block.second, inputs.second, 0));
  } else {
    product = block.scales.x * float(Dot16(block.second, inputs.second, first));
  }
  product *= inputs.head.x;
  return HasBase(format) ? product + block.scales.z * inputs.head.y + block.scales.w * inputs.head.z : product;
}

// What the output slot needs of memory for one result. It is read early, so that nothing waits for it.
struct Slot {
  float addend;
  float bias;
  float multiplier;
  float residual;
};

FUNCTION Slot EmptySlot() {
  Slot slot;
  slot.addend = 0.0f;
  slot.bias = 0.0f;
  slot.multiplier = 1.0f;
  slot.residual = 0.0f;
  return slot;
}

FUNCTION Slot ReadSlot(uint which, Matrix matrix, uint row, uint feature) {
  const uint at = row * matrix.stride + feature;
  Slot slot = EmptySlot();
  if (matrix.addend != 0u) slot.addend = arena[matrix.addend + at];
  if (matrix.bias != 0u) slot.bias = constants[matrix.bias + feature];
  if (Has(args.flags, kMultiplies)) slot.multiplier = arena[matrix.result + at];
  if (which == 0u && args.residual != 0u) slot.residual = arena[args.residual + at];
  return slot;
}

FUNCTION float Biased(Slot slot, float sum) { return sum + slot.addend + slot.bias; }

// Sends a sum through the output slot. `gate` multiplies it after the activation.
FUNCTION void Finish(uint which, Matrix matrix, uint row, uint feature, Slot slot, float sum, float gate) {
  const float value = Activate(which == 0u ? args.activation : 0u, args.limit, Biased(slot, sum)) * gate;
  arena[matrix.result + row * matrix.stride + feature] = value * slot.multiplier + slot.residual;
}
