// Rounds blocks of 32 floats to signed bytes. Eight neighbouring threads each bring four floats, and every thread of
// the group has to take part. It needs reduce.h.

struct Rounded {
  uint codes;
  float scale;
};

FUNCTION uint CodeOf(float value, uint index) {
  return (uint(int(roundEven(max(value, -127.0f)))) & 255u) << (8u * index);
}

// max() would drop a NaN, so one counts as the largest float, and then makes the scale a NaN.
CONSTANT uint kLargestBits = 0x7f7fffffu;
FUNCTION float SizeOf(float value) { return uintBitsToFloat(min(floatBitsToUint(value) & 0x7fffffffu, kLargestBits)); }

FUNCTION Rounded Round(vec4 values) {
  const float own = max(max(SizeOf(values.x), SizeOf(values.y)), max(SizeOf(values.z), SizeOf(values.w)));
  const float largest = Reduce(kHighest, own, 8u);
  const vec4 levels = values * (largest > 1e-30f ? 127.0f / largest : 0.0f);
  Rounded rounded;
  rounded.codes = CodeOf(levels.x, 0u) | CodeOf(levels.y, 1u) | CodeOf(levels.z, 2u) | CodeOf(levels.w, 3u);
  rounded.scale = floatBitsToUint(largest) < kLargestBits ? largest / 127.0f : uintBitsToFloat(0x7fc00000u);
  return rounded;
}

// The sum of the 16 values, as rounded, that this thread's are among.
FUNCTION float HalfSum(Rounded rounded) {
  return rounded.scale * Reduce(kSum, float(Dot4(rounded.codes, 0x01010101u, 0)), 4u);
}

// Which word of its block's head the thread with this quad of a row writes, if it is below 3: the scale, or a sum.
FUNCTION uint HeadIndex(uint quad) { return quad % 2u == 0u ? quad % 8u / 2u : 3u; }
FUNCTION uint HeadWord(uint quad, Rounded rounded, float sum) {
  return floatBitsToUint(quad % 8u == 0u ? rounded.scale : sum);
}
