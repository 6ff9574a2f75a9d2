// The one decoder of weights, steered by a format's word. `panel` is the place of a panel, and `row` is within it.
#include "backend/gpu/kernels/words.h"

// A block as it is stored. Reading and unpacking are apart, so that several reads can be under way.
struct PackedBlock {
  uvec4 low;
  uvec4 more;    // the second half of 8-bit codes, or the high plane
  uint heads;    // of this row and its neighbours
  uint shift;    // that finds its own, which would have to wait for the read
  uint factors;  // its super
};

// weight = step * code + base, where the codes are signed bytes.
struct Block {
  uvec4 first;  // the codes of weights 0 to 15
  uvec4 second;
  vec4 scales;  // the step of each half, then the base of each
};

FUNCTION bool HasBase(uint format) { return Has(format, kHasMinimum) || BiasOf(format) != 0u; }

FUNCTION PackedBlock ReadBlock(uint format, uint panel, uint blocks, uint block, uint row) {
  const uint item = block * kPanelRows + row;
  PackedBlock stored;
  stored.more = uvec4(0u);
  if (LowBitsOf(format) == 8u) {
    stored.low = weight_quads[panel / 4u + item + block * kPanelRows];
    stored.more = weight_quads[panel / 4u + item + (block + 1u) * kPanelRows];
  } else if (LowBitsOf(format) == 4u) {
    stored.low = weight_quads[panel / 4u + item];
  } else {
    const uvec2 pair = weight_pairs[panel / 2u + item];
    stored.low = uvec4(pair.x, pair.y, 0u, 0u);
  }
  if (HighBitsOf(format) == 1u) stored.more.x = weight_words[panel + HighPlaneAt(format, blocks) + item];
  if (HighBitsOf(format) == 2u) {
    const uvec2 pair = weight_pairs[(panel + HighPlaneAt(format, blocks)) / 2u + item];
    stored.more = uvec4(pair.x, pair.y, 0u, 0u);
  }
  const uint head_byte = item * HeadBytesOf(format);
  stored.heads = weight_words[panel + HeadsAt(format, blocks) + head_byte / 4u];
  stored.shift = row * HeadBytesOf(format) % 4u * 8u;
  stored.factors = 0u;
  if (Has(format, kHasSuper)) {
    stored.factors = weight_words[panel + SupersAt(format, blocks) + block / 8u * kPanelRows + row];
  }
  return stored;
}

// In a plane of 1 or 2 bits, the bytes of a word serve four codes with their lowest bits, four more with the next, and
// so on. A byte of 4-bit codes has one from each half of the block.
FUNCTION uint CodesOf(uint format, PackedBlock stored, uint nibbles, uint part, uint quad) {
  const uint low_bits = LowBitsOf(format);
  uint codes = (nibbles >> (4u * part)) & 0x0f0f0f0fu;
  if (low_bits == 2u) codes = ((part == 0u ? stored.low.x : stored.low.y) >> (2u * quad)) & 0x03030303u;
  if (HighBitsOf(format) == 1u) codes |= ((stored.more.x >> (4u * part + quad)) & 0x01010101u) << low_bits;
  if (HighBitsOf(format) == 2u) {
    codes |= (((part == 0u ? stored.more.x : stored.more.y) >> (2u * quad)) & 0x03030303u) << low_bits;
  }
  // The levels of quant/weight_type.h, as bytes.
  if (Has(format, kNonLinear)) return LookUp(uvec4(0xbfad9881u, 0xf6eaddcfu, 0x26190d01u, 0x71594535u), codes);
  if (Has(format, kTinyFloats)) return LookUp(uvec4(0x03020100u, 0x0c080604u, 0xfdfeff00u, 0xf4f8fafcu), codes);
  return codes;
}

FUNCTION uvec4 HalfOf(uint format, PackedBlock stored, uint part) {
  if (LowBitsOf(format) == 8u) return part == 0u ? stored.low : stored.more;
  return uvec4(CodesOf(format, stored, stored.low.x, part, 0u), CodesOf(format, stored, stored.low.y, part, 1u),
               CodesOf(format, stored, stored.low.z, part, 2u), CodesOf(format, stored, stored.low.w, part, 3u));
}

FUNCTION vec4 ScalesOf(uint format, PackedBlock stored) {
  const uint head = stored.heads >> stored.shift;
  vec4 scales = vec4(0.0f);
  if (Has(format, kTinyFloats)) {
    const uint exponent = head & 255u;
    scales.x = uintBitsToFloat(exponent < 2u ? 0x00200000u << exponent : (exponent - 1u) << 23u);
  } else if (!Has(format, kHasSuper)) {
    scales.x = LowHalf(head);
    if (Has(format, kHasMinimum)) scales.z = HighHalf(head);
  } else if (!Has(format, kHasMinimum)) {
    scales = vec4(SignedByte(head, 0u), SignedByte(head, 1u), 0.0f, 0.0f) * LowHalf(stored.factors);
  } else {
    const float scale = LowHalf(stored.factors);
    const float minimum = -HighHalf(stored.factors);
    scales = vec4(float(head & 255u), 0.0f, float((head >> 8u) & 255u), 0.0f);
    if (Has(format, kHasHalves)) {
      scales =
          vec4(float(head & 15u), float((head >> 4u) & 15u), float((head >> 8u) & 15u), float((head >> 12u) & 15u));
    }
    scales *= vec4(scale, scale, minimum, minimum);
  }
  if (BiasOf(format) != 0u) {
    scales.z = -float(BiasOf(format)) * scales.x;
    scales.w = -float(BiasOf(format)) * scales.y;
  }
  return Has(format, kHasHalves) ? scales : vec4(scales.x, scales.x, scales.z, scales.z);
}

FUNCTION Block Unpack(uint format, PackedBlock stored) {
  Block block;
  block.first = HalfOf(format, stored, 0u);
  block.second = HalfOf(format, stored, 1u);
  block.scales = ScalesOf(format, stored);
  return block;
}

FUNCTION vec4 BrainFloats(uint first, uint second) {
  return AsFloats(uvec4(first << 16u, first & 0xffff0000u, second << 16u, second & 0xffff0000u));
}

// Eight float weights. A panel of those is [16 bytes of a row][row].
FUNCTION Octet ReadOctet(uint format, uint panel, uint index, uint row) {
  Octet octet;
  if (format == kFormatF32) {
    octet.low = AsFloats(weight_quads[panel / 4u + 2u * index * kPanelRows + row]);
    octet.high = AsFloats(weight_quads[panel / 4u + (2u * index + 1u) * kPanelRows + row]);
    return octet;
  }
  const uvec4 words = weight_quads[panel / 4u + index * kPanelRows + row];
  if (format == kFormatF16) return OctetOfHalves(words);
  octet.low = BrainFloats(words.x, words.y);
  octet.high = BrainFloats(words.z, words.w);
  return octet;
}
