// Floats from words.

FUNCTION float SignedByte(uint word, uint index) { return float(int(word << (24u - 8u * index)) >> 24); }

FUNCTION vec4 SignedBytes(uint word) {
  return vec4(SignedByte(word, 0u), SignedByte(word, 1u), SignedByte(word, 2u), SignedByte(word, 3u));
}

FUNCTION vec4 Halves(uint first, uint second) {
  return vec4(LowHalf(first), HighHalf(first), LowHalf(second), HighHalf(second));
}

FUNCTION vec4 AsFloats(uvec4 words) {
  return vec4(uintBitsToFloat(words.x), uintBitsToFloat(words.y), uintBitsToFloat(words.z), uintBitsToFloat(words.w));
}

// Eight floats.
struct Octet {
  vec4 low;
  vec4 high;
};

FUNCTION Octet OctetOfHalves(uvec4 words) {
  Octet octet;
  octet.low = Halves(words.x, words.y);
  octet.high = Halves(words.z, words.w);
  return octet;
}
