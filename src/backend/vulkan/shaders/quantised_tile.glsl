// Quantised weights times many tokens, on cooperative matrices. Each weight and input is rounded to a half.
#include "backend/vulkan/shaders/matrix_tile.glsl"

uint Passes(uint format) { return 1u; }

// step * code + base for four signed bytes. Each goes into the top of a float's fraction, which makes 384 more than
// the code, since a GPU converts integers at a fraction of its speed.
uvec2 HalvesOfCodes(uint codes, float step, float base) {
  const uvec4 bits = (uvec4(codes << 15u, codes << 7u, codes >> 1u, codes >> 9u) & 0x007f8000u) ^ 0x43c00000u;
  return HalvesOf(uintBitsToFloat(bits) * step + (base - 384.0f * step));
}

uvec4 HalvesOfCodes(uvec2 codes, float step, float base) {
  return uvec4(HalvesOfCodes(codes.x, step, base), HalvesOfCodes(codes.y, step, base));
}

uvec4[4] HalvesOfBlock(Block block, float scale) {
  const vec4 steps = block.scales * scale;
  return uvec4[4](HalvesOfCodes(block.first.xy, steps.x, steps.z), HalvesOfCodes(block.first.zw, steps.x, steps.z),
                  HalvesOfCodes(block.second.xy, steps.y, steps.w), HalvesOfCodes(block.second.zw, steps.y, steps.w));
}

Block ReadWeights(uint format, uint panel, uint index, out float largest) {
  const Block block = Unpack(format, ReadBlock(format, panel, Blocks(), index, Thread() % kPanelRows));
  const uint bits = Has(format, kNonLinear) ? 7u : min(LowBitsOf(format) + HighBitsOf(format), 7u);
  const vec2 bounds = abs(block.scales.xy) * float(1u << bits) + abs(block.scales.zw);
  largest = max(bounds.x, bounds.y);
  return block;
}

Columns ReadColumns(uint format, uint panel, uint source_row, uint block, vec2 scales, uint pass) {
  const Inputs inputs = ReadInputs(source_row, block);
  Columns columns;
  Block weights;
  WITH_FORMAT(QUANTISED_FORMATS, format, weights = ReadWeights(kFormat, panel, block, columns.largest.x));
  columns.largest.y = 127.0f * inputs.head.x;
  columns.weights = HalvesOfBlock(weights, scales.x);
  columns.inputs = HalvesOfBlock(Block(inputs.first, inputs.second, vec4(inputs.head.xx, 0.0f, 0.0f)), scales.y);
  return columns;
}
