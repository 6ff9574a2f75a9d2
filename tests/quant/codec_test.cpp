#include "quant/codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "base/half.h"
#include "base/json.h"
#include "platform/file.h"
#include "support/testing.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace lodger {
namespace {

using enum WeightType;

constexpr size_t kWeights = 65536;
constexpr std::array kEncodedBlocks = {kQ8_0, kQ4_0, kQ5_0, kQ5_1, kQ4_K, kQ5_K, kQ6_K};
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// These three match tools/fixtures/quant.py.
std::vector<std::byte> SeededBytes(size_t count) {
  std::vector<std::byte> bytes(count);
  uint64_t state = 1;
  for (std::byte& byte : bytes) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    byte = static_cast<std::byte>(state >> 56);
  }
  return bytes;
}

std::vector<float> SeededWeights(size_t count = kWeights) {
  const std::vector<std::byte> bytes = SeededBytes(4 * count);
  std::vector<float> weights(count);
  for (size_t i = 0; i < count; ++i) {
    const auto at = [&](size_t j) { return static_cast<int>(bytes[4 * i + j]); };
    weights[i] = static_cast<float>((at(0) + at(1) + at(2) - 382) * (at(3) < 4 ? 700 : 100 + at(3))) * 0x1p-19F;
  }
  return weights;
}

std::string Digest(const std::vector<float>& weights) {
  uint64_t value = 14695981039346656037U;
  for (const float weight : weights) {
    value = (value ^ (std::isnan(weight) ? 0x7fc00000 : std::bit_cast<uint32_t>(weight))) * 1099511628211U;
    value ^= value >> 32;
  }
  return std::to_string(value);
}

Json Expected(WeightType type, std::string_view key) {
  const Json formats = Json::Parse(ReadFile(testing::FixturePath("quant/formats.json"), 1 << 20), "formats.json");
  return *formats.Find(FormatOf(type).name)->Find(key);
}

std::vector<WeightType> AllTypes() {
  std::vector<WeightType> types(kWeightFormats.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = static_cast<WeightType>(i);
  return types;
}

std::vector<std::byte> Encode(WeightType type, std::span<const float> weights) {
  std::vector<std::byte> row(RowBytes(type, weights.size()));
  EncodeRow(type, weights, row.data());
  return row;
}

// Reads from an odd address.
std::vector<float> Decode(WeightType type, std::vector<std::byte> row) {
  std::vector<float> weights(row.size() / FormatOf(type).block_bytes * FormatOf(type).block_weights);
  row.insert(row.begin(), std::byte{});
  DecodeRow(type, row.data() + 1, weights);
  return weights;
}

std::vector<float> RoundTrip(WeightType type, std::span<const float> weights) {
  return Decode(type, Encode(type, weights));
}

TEST(Codec, DecodesEveryFormatBitForBitAsGgufDoes) {
  for (const WeightType type : AllTypes()) {
    const WeightFormat& format = FormatOf(type);
    SCOPED_TRACE(format.name);
    EXPECT_EQ(WeightTypeOfGgufId(Expected(type, "id").AsInteger("id")), type);
    EXPECT_EQ(format.block_weights, Expected(type, "block_weights").AsInteger("size"));
    EXPECT_EQ(format.block_bytes, Expected(type, "block_bytes").AsInteger("size"));
    EXPECT_EQ(Digest(Decode(type, SeededBytes(RowBytes(type, kWeights)))), Expected(type, "decoded").AsString("hash"));
  }
}

TEST(Codec, FieldsFillTheirBitsAndNoMore) {
  for (const WeightType type : AllTypes()) {
    const WeightFormat& format = FormatOf(type);
    if (format.is_float()) continue;
    const std::vector<std::byte> row = SeededBytes(RowBytes(type, 4096));
    std::array<int, 3> used{};
    for (size_t at = 0; at < row.size(); at += format.block_bytes) {
      BlockFields fields{};
      fields.code.fill(0xff);
      SplitBlock(type, &row[at], fields);
      for (int i = 0; i < format.block_weights; ++i) used[0] |= fields.code[i];
      for (const uint8_t value : fields.sub_scale) used[1] |= value;
      for (const uint8_t value : fields.sub_minimum) used[2] |= value;
    }
    const int sub_mask = (1 << format.sub_bits) - 1;
    EXPECT_EQ(used, (std::array{(1 << format.code_bits) - 1, sub_mask, format.has_minimum ? sub_mask : 0}))
        << format.name;
  }
}

TEST(Codec, DecodesEveryHalfInRowsOfAnyLength) {
  std::vector<uint16_t> halves(65536);
  std::vector<float> expected(halves.size());
  for (size_t i = 0; i < halves.size(); ++i) expected[i] = HalfToFloat(halves[i] = i);
  for (const size_t length : {1, 13, 65536}) {
    std::vector<float> weights(halves.size());
    for (size_t i = 0; i < halves.size(); i += length) {
      DecodeRow(kF16, std::as_bytes(std::span(halves)).data() + 2 * i,
                std::span(weights).subspan(i, std::min(length, halves.size() - i)));
    }
    EXPECT_EQ(Digest(weights), Digest(expected)) << length;
  }
}

TEST(Codec, RoundsFloatsAsGgufDoes) {
  for (const WeightType type : {kF32, kF16, kBF16}) {
    EXPECT_EQ(Digest(RoundTrip(type, SeededWeights())), Expected(type, "round_trip").AsString("hash"));
    const std::vector<float> odd = RoundTrip(type, std::array{std::bit_cast<float>(0x7f800001), -kInfinity});
    EXPECT_TRUE(std::isnan(odd[0]));
    EXPECT_EQ(odd[1], -kInfinity);
  }
}

TEST(Codec, EncodesWithLessErrorThanLlamaCpp) {
  const std::vector<float> weights = SeededWeights();
  for (const WeightType type : kEncodedBlocks) {
    const std::vector<float> decoded = RoundTrip(type, weights);
    double error = 0;
    double weighted_error = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      const double miss = double{decoded[i]} - weights[i];
      error += miss * miss;
      weighted_error += miss * miss * weights[i] * weights[i];
    }
    const double margin = type == WeightType::kQ8_0 ? 0.9 : 1;  // plain rounding would tie
    EXPECT_LT(error, margin * Expected(type, "peer_error").AsNumber("error")) << FormatOf(type).name;
    EXPECT_LT(weighted_error, Expected(type, "peer_weighted_error").AsNumber("error")) << FormatOf(type).name;
  }
}

TEST(Codec, EncodesEachBlockRegardlessOfItsNeighbours) {
  for (const WeightType type : kEncodedBlocks) {
    const size_t block = FormatOf(type).block_weights;
    const std::vector<float> weights = SeededWeights(19 * block);
    std::vector<std::byte> singly(RowBytes(type, weights.size()), std::byte{0x5a});
    for (size_t i = 0; i < weights.size(); i += block) {
      EncodeRow(type, std::span(weights).subspan(i, block), &singly[RowBytes(type, i)]);
    }
    EXPECT_TRUE(Encode(type, weights) == singly) << FormatOf(type).name;
  }
}

TEST(Codec, StaysCloseOnAwkwardBlocksOfEveryMagnitude) {
  const std::vector<float> noise = SeededWeights(256);
  const auto shapes = [&](size_t i) {
    return std::array{noise[i],          1.0F, -1.0F, 1 + noise[i] / 64, -1 - noise[i] / 64, i == 77 ? 1.0F : 0,
                      i % 2 ? 1.0F : -1, 0.0F};
  };
  for (const WeightType type : kEncodedBlocks) {
    for (size_t shape = 0; shape < shapes(0).size(); ++shape) {
      for (int exponent = -149; exponent <= 15; exponent += exponent < -35 ? 19 : 1) {
        std::vector<float> weights(noise.size());
        float largest = 0;
        for (size_t i = 0; i < weights.size(); ++i) {
          weights[i] = std::ldexp(shapes(i)[shape], exponent);
          largest = std::max(largest, std::fabs(weights[i]));
        }
        // One step of a grid from -largest to largest, and what the smallest half can leave of the levels' span.
        const auto levels = static_cast<float>(1 << FormatOf(type).code_bits);
        const float bound = largest == 0 ? 0 : 2 * largest / levels + levels * 0x1p-25F;
        const std::vector<float> decoded = RoundTrip(type, weights);
        size_t close = 0;
        for (size_t i = 0; i < weights.size(); ++i) close += std::fabs(decoded[i] - weights[i]) <= bound;
        ASSERT_EQ(close, weights.size()) << FormatOf(type).name << ", shape " << shape << ", 2^" << exponent;
      }
    }
  }
}

TEST(Codec, AnUnfitWeightTurnsItsBlockAndNoOtherIntoNan) {
  for (const WeightType type : kEncodedBlocks) {
    const size_t block = FormatOf(type).block_weights;
    const std::vector<float> sound = SeededWeights(3 * block);
    std::vector<float> expected = RoundTrip(type, sound);
    std::fill_n(&expected[block], block, kNan);
    EXPECT_TRUE(IsFiniteRow(type, Encode(type, sound).data(), sound.size()));
    for (const float unfit : {kNan, -kNan, kInfinity, -kInfinity, 3e38F, -1e20F, 5e8F}) {
      for (size_t i = block; i < 2 * block; i += block / 32 | 1) {
        std::vector<float> weights = sound;
        weights[i] = unfit;
        const std::vector<std::byte> row = Encode(type, weights);
        ASSERT_EQ(Digest(Decode(type, row)), Digest(expected)) << FormatOf(type).name << ", " << unfit << " at " << i;
        ASSERT_FALSE(IsFiniteRow(type, row.data(), weights.size()));
      }
    }
  }
}

TEST(Codec, FormatsWithoutAnEncoderGiveNothingFinite) {
  for (const WeightType type : {kQ4_1, kQ2_K, kQ3_K, kIQ4_NL, kIQ4_XS, kMXFP4}) {
    EXPECT_FALSE(CanEncode(type));
    const std::vector<float> decoded = RoundTrip(type, SeededWeights(256));
    EXPECT_TRUE(std::none_of(decoded.begin(), decoded.end(), [](float weight) { return std::isfinite(weight); }));
  }
}

#ifdef __SSE__
TEST(Codec, EncodingIgnoresTheThreadsDenormalMode) {
  std::vector<float> weights = SeededWeights(160 * 256);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::ldexp(weights[i], -static_cast<int>(i / 256));
  for (const WeightType type : kEncodedBlocks) {
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);  // subnormal inputs and results become zero
    const std::vector<std::byte> flushed = Encode(type, weights);
    _mm_setcsr(mode);
    EXPECT_TRUE(Encode(type, weights) == flushed) << FormatOf(type).name;
  }
}
#endif

}  // namespace
}  // namespace lodger
