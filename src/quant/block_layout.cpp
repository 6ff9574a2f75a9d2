#include "quant/block_layout.h"

#include "quant/lanes.h"

namespace lodger {
namespace {

using lanes::Bytes;
using lanes::Load;
using lanes::Store;

// A plane holds Bits bits of each of Count values, which belong at bit Shift of the value. It is a series of runs of
// Run bytes: the lowest bits of a run's bytes serve Run values in a row, the next bits the next Run, and so on.
template <int Count, int Bits, int Run, int Shift = 0>
struct Plane {
  static constexpr int kPerByte = 8 / Bits;
  static constexpr uint8_t kMask = (1U << Bits) - 1;

  // The plane of the lowest bits overwrites the values; the others add to them.
  static void Read(const std::byte* plane, uint8_t* values) {
#pragma GCC unroll 8
    for (size_t at = 0; at < Count / kPerByte; at += sizeof(Bytes)) {
      const auto packed = Load<Bytes>(plane + at);
#pragma GCC unroll 8
      for (int part = 0; part < kPerByte; ++part) {
        uint8_t* to = values + IndexOf(at, part);
        const Bytes bits = Moved(packed, Shift - part * Bits) & static_cast<uint8_t>(kMask << Shift);
        Store(to, Shift == 0 ? bits : Load<Bytes>(to) | bits);
      }
    }
  }

  static void Write(const uint8_t* values, std::byte* plane) {
    for (size_t at = 0; at < Count / kPerByte; at += sizeof(Bytes)) {
      Bytes packed{};
      for (int part = 0; part < kPerByte; ++part) {
        const Bytes bits = Load<Bytes>(values + IndexOf(at, part)) & static_cast<uint8_t>(kMask << Shift);
        packed |= Moved(bits, part * Bits - Shift);
      }
      Store(plane + at, packed);
    }
  }

 private:
  static constexpr size_t IndexOf(size_t at, size_t part) { return (at / Run * kPerByte + part) * Run + at % Run; }

  // SSE2 cannot shift bytes, so this shifts pairs, and callers mask the bits that would cross over.
  static Bytes Moved(Bytes bytes, int up) {
    const auto words = std::bit_cast<lanes::Words>(bytes);
    return std::bit_cast<Bytes>(up >= 0 ? words << up : words >> -up);
  }
};

using SmallNibbles = Plane<32, 4, 16>;
using KNibbles = Plane<256, 4, 32>;
using KFifthBits = Plane<256, 1, 32, 4>;
using KPairs = Plane<256, 2, 32>;
using Q6Nibbles = Plane<256, 4, 64>;
using Q6TopPairs = Plane<256, 2, 32, 4>;

// Turns two's complement into value + 128, and back.
void CopyFlipped(const void* from, void* to) { Store(to, Load<Bytes>(from) ^ 0x80); }

// Q5_0 and Q5_1: bit i of 32 is the fifth bit of code i, and nibbles follow.
void ReadFiveBitCodes(const std::byte* from, uint8_t* codes) {
  constexpr Bytes kBit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const auto bytes = std::bit_cast<Bytes>(lanes::Ints{Load<int32_t>(from)});
  const auto twos = std::bit_cast<lanes::Words>(
      __builtin_shufflevector(bytes, bytes, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7));
  const lanes::Ints fours = lanes::JoinFirst(twos, twos);
  const auto first = std::bit_cast<Bytes>(__builtin_shufflevector(fours, fours, 0, 0, 1, 1));
  const auto last = std::bit_cast<Bytes>(__builtin_shufflevector(fours, fours, 2, 2, 3, 3));
  const auto nibbles = Load<Bytes>(from + 4);
  Store(codes, (nibbles & 15) | (std::bit_cast<Bytes>((first & kBit) == kBit) & 16));
  Store(codes + 16, (nibbles >> 4) | (std::bit_cast<Bytes>((last & kBit) == kBit) & 16));
}

void WriteFiveBitCodes(const uint8_t* codes, std::byte* to) {
  uint32_t fifth_bits = 0;
  for (int i = 0; i < 32; ++i) fifth_bits |= (codes[i] >> 4 & 1U) << i;
  Store(to, fifth_bits);
  SmallNibbles::Write(codes, to + 4);
}

// Q4_K and Q5_K begin with the scale, the minimum and three words of a byte for each of four groups. The first two
// words hold the sub-scales and sub-minimums of groups 0 to 3, and above them the top bits of those of groups 4 to 7,
// whose low bits are the nibbles of the third.
constexpr uint32_t kEachByte = 0x01010101;

void ReadKHeader(const std::byte* block, BlockFields& fields) {
  fields.scale = Load<uint16_t>(block);
  fields.minimum = Load<uint16_t>(block + 2);
  const auto read = [](uint32_t word, uint32_t nibbles, uint8_t* values) {
    Store(values, word & 63 * kEachByte);
    Store(values + 4, (nibbles & 15 * kEachByte) | (word >> 2 & 48 * kEachByte));
  };
  read(Load<uint32_t>(block + 4), Load<uint32_t>(block + 12), fields.sub_scale.data());
  read(Load<uint32_t>(block + 8), Load<uint32_t>(block + 12) >> 4, fields.sub_minimum.data());
}

void WriteKHeader(const BlockFields& fields, std::byte* block) {
  Store(block, fields.scale);
  Store(block + 2, fields.minimum);
  const auto write = [](const uint8_t* values, std::byte* word) {
    Store(word, Load<uint32_t>(values) | (Load<uint32_t>(values + 4) & 48 * kEachByte) << 2);
    return Load<uint32_t>(values + 4) & 15 * kEachByte;
  };
  Store(block + 12, write(fields.sub_scale.data(), block + 4) | write(fields.sub_minimum.data(), block + 8) << 4);
}

// Two words of nibbles, then a word of pairs that are the top bits.
void ReadQ3SubScales(const std::byte* from, uint8_t* sub_scales) {
  for (size_t i = 0; i < 4; ++i) {
    const uint32_t low = Load<uint32_t>(from + i % 2 * 4) >> (i / 2 * 4) & 15 * kEachByte;
    const uint32_t high = Load<uint32_t>(from + 8) >> (2 * i) & 3 * kEachByte;
    Store(sub_scales + 4 * i, low | high << 4);
  }
}

// Eight pairs that are the top bits, then eight nibbles.
void ReadIq4SubScales(const std::byte* from, uint8_t* sub_scales) {
  const uint32_t high = Load<uint16_t>(from);
  const auto low = Load<uint32_t>(from + 2);
  for (int i = 0; i < 8; ++i) sub_scales[i] = static_cast<uint8_t>((low >> (4 * i) & 15) | (high >> (2 * i) & 3) << 4);
}

}  // namespace

void SplitBlock(WeightType type, const std::byte* block, BlockFields& fields) {
  uint8_t* codes = fields.code.data();
  switch (type) {
    case WeightType::kQ8_0:
      fields.scale = Load<uint16_t>(block);
      CopyFlipped(block + 2, codes);
      CopyFlipped(block + 18, codes + 16);
      break;
    case WeightType::kQ4_0:
    case WeightType::kIQ4_NL:
      fields.scale = Load<uint16_t>(block);
      SmallNibbles::Read(block + 2, codes);
      break;
    case WeightType::kQ4_1:
      fields.scale = Load<uint16_t>(block);
      fields.minimum = Load<uint16_t>(block + 2);
      SmallNibbles::Read(block + 4, codes);
      break;
    case WeightType::kQ5_0:
      fields.scale = Load<uint16_t>(block);
      ReadFiveBitCodes(block + 2, codes);
      break;
    case WeightType::kQ5_1:
      fields.scale = Load<uint16_t>(block);
      fields.minimum = Load<uint16_t>(block + 2);
      ReadFiveBitCodes(block + 4, codes);
      break;
    case WeightType::kQ2_K:
      Store(fields.sub_scale.data(), Load<Bytes>(block) & 15);
      Store(fields.sub_minimum.data(), Load<Bytes>(block) >> 4);
      KPairs::Read(block + 16, codes);
      fields.scale = Load<uint16_t>(block + 80);
      fields.minimum = Load<uint16_t>(block + 82);
      break;
    case WeightType::kQ3_K:
      KPairs::Read(block + 32, codes);
      Plane<256, 1, 32, 2>::Read(block, codes);
      ReadQ3SubScales(block + 96, fields.sub_scale.data());
      fields.scale = Load<uint16_t>(block + 108);
      break;
    case WeightType::kQ4_K:
      ReadKHeader(block, fields);
      KNibbles::Read(block + 16, codes);
      break;
    case WeightType::kQ5_K:
      ReadKHeader(block, fields);
      KNibbles::Read(block + 48, codes);
      KFifthBits::Read(block + 16, codes);
      break;
    case WeightType::kQ6_K:
      Q6Nibbles::Read(block, codes);
      Q6TopPairs::Read(block + 128, codes);
      CopyFlipped(block + 192, fields.sub_scale.data());
      fields.scale = Load<uint16_t>(block + 208);
      break;
    case WeightType::kIQ4_XS:
      fields.scale = Load<uint16_t>(block);
      ReadIq4SubScales(block + 2, fields.sub_scale.data());
      Plane<256, 4, 16>::Read(block + 8, codes);
      break;
    case WeightType::kMXFP4:
      fields.scale = Load<uint8_t>(block);
      SmallNibbles::Read(block + 1, codes);
      break;
    case WeightType::kF32:
    case WeightType::kF16:
    case WeightType::kBF16:
      break;
  }
}

void JoinBlock(WeightType type, const BlockFields& fields, std::byte* block) {
  const uint8_t* codes = fields.code.data();
  switch (type) {
    case WeightType::kQ4_0:
      Store(block, fields.scale);
      SmallNibbles::Write(codes, block + 2);
      break;
    case WeightType::kQ5_0:
      Store(block, fields.scale);
      WriteFiveBitCodes(codes, block + 2);
      break;
    case WeightType::kQ5_1:
      Store(block, fields.scale);
      Store(block + 2, fields.minimum);
      WriteFiveBitCodes(codes, block + 4);
      break;
    case WeightType::kQ4_K:
      WriteKHeader(fields, block);
      KNibbles::Write(codes, block + 16);
      break;
    case WeightType::kQ5_K:
      WriteKHeader(fields, block);
      KFifthBits::Write(codes, block + 16);
      KNibbles::Write(codes, block + 48);
      break;
    case WeightType::kQ6_K:
      Q6Nibbles::Write(codes, block);
      Q6TopPairs::Write(codes, block + 128);
      CopyFlipped(fields.sub_scale.data(), block + 192);
      Store(block + 208, fields.scale);
      break;
    default:
      break;
  }
}

}  // namespace lodger
