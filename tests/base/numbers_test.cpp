#include <cmath>

#include "base/checked.h"
#include "base/exact_math.h"
#include "base/half.h"
#include "support/testing.h"

namespace lodger {
namespace {

TEST(Half, DecodesAsIeeeDefinesAndRoundsTiesToEven) {
  const auto value_of = [](int half) {
    const int exponent = half >> 10;
    return std::ldexp(static_cast<float>(half % 1024 + (exponent > 0 ? 1024 : 0)), std::max(exponent, 1) - 25);
  };
  for (uint16_t half = 0; half < 0x7c00; ++half) {
    ASSERT_EQ(HalfToFloat(half), value_of(half));
    ASSERT_EQ(FloatToHalf(-value_of(half)), half | 0x8000);
    const float tie = (value_of(half) + value_of(half + 1)) / 2;
    ASSERT_EQ(FloatToHalf(tie), half + half % 2);
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, 0.0F)), half);
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, INFINITY)), half + 1);
  }
  EXPECT_EQ(HalfToFloat(FloatToHalf(1e30F)), INFINITY);
  EXPECT_TRUE(std::isnan(HalfToFloat(FloatToHalf(NAN))));
}

TEST(ExactMath, AgreesWithTheSystemsLibrary) {
  std::mt19937 random(1);
  const auto within = [&](double size) { return std::uniform_real_distribution(-size, size)(random); };
  for (int i = 0; i < 20'000; ++i) {
    const double x = within(i % 2 == 0 ? 700 : 1);
    ASSERT_NEAR(exact::Exp(x) / std::exp(x), 1, 1e-15) << x;
    ASSERT_NEAR(exact::Log(std::exp(x)) / std::log(std::exp(x)), 1, 1e-15) << x;
    const double angle = within(i % 2 == 0 ? 1e7 : 7);
    ASSERT_NEAR(exact::SinCos(angle).sine, std::sin(angle), 1e-15) << angle;
    ASSERT_NEAR(exact::SinCos(angle).cosine, std::cos(angle), 1e-15) << angle;
    const double power = within(1);
    ASSERT_NEAR(exact::Pow(5e5, power) / std::pow(5e5, power), 1, 1e-14) << power;
  }
  EXPECT_EQ(exact::Exp(0), 1);
  EXPECT_EQ(exact::Exp(-INFINITY), 0);
}

TEST(Checked, NamesWhatOverflowed) {
  EXPECT_EQ(CheckedMultiply<uint64_t>(1ULL << 31, 1ULL << 32, "The size"), 1ULL << 63);
  EXPECT_ERROR(CheckedMultiply<uint64_t>(1ULL << 32, 1ULL << 32, "The size"), kBadModel, "The size");
  EXPECT_ERROR(CheckedAdd<int64_t>(INT64_MAX, 1, "The end"), kBadModel, "The end");
}

}  // namespace
}  // namespace lodger
