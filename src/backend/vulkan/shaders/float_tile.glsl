// Float weights times many tokens, on cooperative matrices. F16 and BF16 weights fit a half, and each input is rounded
// to one. With F32 weights, two more passes add what the rounding of the weights and of the inputs has left out.
#include "backend/vulkan/shaders/matrix_tile.glsl"

uint Passes(uint format) { return format == kFormatF32 ? 3u : 1u; }

// Rounds to 11 bits by hand: a driver may round towards zero, or drop a conversion that is undone at once.
uvec2 HalvesOf(vec4 values, bool remainder) {
  const uvec4 bits = floatBitsToUint(values);
  const uvec4 magnitudes = min(bits & 0x7fffffffu, 0x7fc00000u);  // or a NaN could carry into its sign
  const vec4 rounded = uintBitsToFloat(((magnitudes + 0x1000u) & 0x7fffe000u) | (bits & 0x80000000u));
  return HalvesOf(remainder ? (values - rounded) * kCorrectionScale : rounded);
}

uvec4 HalvesOf(Octet octet, float scale, bool remainder, inout float largest) {
  const vec4 most = max(abs(octet.low), abs(octet.high));
  largest = max(largest, max(max(most.x, most.y), max(most.z, most.w)));
  return uvec4(HalvesOf(octet.low * scale, remainder), HalvesOf(octet.high * scale, remainder));
}

uvec4 ReadWeights(uint format, uint panel, uint index, float scale, uint pass, inout float largest) {
  const Octet octet = ReadOctet(format, panel, index, Thread() % kPanelRows);
  return HalvesOf(octet, scale, format == kFormatF32 && pass == 1u, largest);
}

Columns ReadColumns(uint format, uint panel, uint source_row, uint block, vec2 scales, uint pass) {
  Columns columns;
  columns.largest = vec2(0.0f);
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    const uint index = 4u * block + i;
    WITH_FORMAT(FLOAT_FORMATS, format,
                columns.weights[i] = ReadWeights(kFormat, panel, index, scales.x, pass, columns.largest.x));
    const Octet inputs = Octet(ReadSource(source_row, 2u * index), ReadSource(source_row, 2u * index + 1u));
    columns.inputs[i] = HalvesOf(inputs, scales.y, pass == 2u, columns.largest.y);
  }
  return columns;
}
