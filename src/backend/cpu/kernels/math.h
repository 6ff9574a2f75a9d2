// Float functions whose every rounding is spelt out, so that each instruction set gives the same bits.
#pragma once

#include "backend/cpu/kernels/vector.h"

namespace lodger::cpu {
namespace {

inline constexpr float kInfinity = __builtin_inff();

// Adding this to a float below 2^22 rounds it to a whole number, and leaves that number in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr uint32_t kRounderBits = 0x4b400000;

inline constexpr auto kAdd = [](auto a, auto b) LODGER_LAMBDA { return a + b; };

#if !LODGER_BY_LANE
// A broadcast is a load here, and the operand that an FMA overwrites is a matter of choice.
LODGER_INLINE Floats FmaWith(Floats a, const float* values, int index, Floats c) {
  return Fma(a, Splat(values[index]), c);
}
LODGER_INLINE Floats LoadAgain(const Floats& value) { return value; }
LODGER_INLINE void HoldLoads() {}
LODGER_INLINE void HoldLoads(Floats& /*until*/) {}
#endif

// The lanes from `count` on are zero, and their memory is not read.
LODGER_INLINE Floats LoadFirst(const float* from, int count) {
  if (count >= kLanes) return Load<Floats>(from);
  float lanes[kLanes] = {};
  for (int i = 0; i < count; ++i) lanes[i] = from[i];
  return Load<Floats>(lanes);
}

LODGER_INLINE void StoreFirst(float* to, Floats value, int count) {
  if (count >= kLanes) return Store(to, value);
  for (int i = 0; i < count; ++i) to[i] = value[i];
}

// A sum over a row has 16 running totals, whatever the vector width, and they meet in this one order.
LODGER_INLINE float SumOfSixteen(Floats (&totals)[kParts]) {
  LODGER_UNROLL
  for (int distance = kParts / 2; distance > 0; distance /= 2) {
    LODGER_UNROLL
    for (int i = 0; i < distance; ++i) totals[i] += totals[i + distance];
  }
  return Fold(totals[0], kAdd)[0];
}

// Folds `size` floats of two rows into those totals.
template <class Step>
LODGER_INLINE float SumOver(const float* a, const float* b, int size, Step step) {
  Floats totals[kParts] = {};
  int i = 0;
  for (; i + kPanelRows <= size; i += kPanelRows) {
    LODGER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      totals[part] = step(Load<Floats>(a + i + part * kLanes), Load<Floats>(b + i + part * kLanes), totals[part]);
    }
  }
  if (i < size) {
    LODGER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const int at = i + part * kLanes;
      totals[part] = step(LoadFirst(a + at, size - at), LoadFirst(b + at, size - at), totals[part]);
    }
  }
  return SumOfSixteen(totals);
}

inline float DotOfRows(const float* a, const float* b, int size) {
  return SumOver(a, b, size, [](Floats x, Floats y, Floats total) LODGER_LAMBDA { return Fma(x, y, total); });
}

// For x up to 88. Exactly 0 below -87, and exactly 1 at 0.
LODGER_INLINE Floats Exp(Floats x) {
  const Floats rounded = Fma(x, Splat(1.44269504F), Splat(kRounder));
  const Floats twos = rounded - kRounder;
  const Floats rest = Fma(twos, Splat(-0x1.7f7d1cp-20F), Fma(twos, Splat(-0x1.62e4p-1F), x));
  Floats series = Fma(Splat(1.0F / 720), rest, Splat(1.0F / 120));
  series = Fma(series, rest, Splat(1.0F / 24));
  series = Fma(series, rest, Splat(1.0F / 6));
  series = Fma(series, rest, Splat(0.5F));
  series = Fma(series, rest, Splat(1));
  series = Fma(series, rest, Splat(1));
  const Floats result = series * As<Floats>((As<Words>(rounded) + 127) << 23);
  return x < -87.0F ? Floats{} : result;
}

// 32 floats as whole numbers from -127 to 127 and a scale.
struct Quantized {
  static constexpr int kVectors = kBlockColumns / kLanes;

  LODGER_INLINE explicit Quantized(const Floats (&x)[kVectors]) {
    // Compared as integers, a NaN is the largest magnitude, so it reaches the scale and the result.
    const auto larger = [](Ints a, Ints b) LODGER_LAMBDA { return a > b ? a : b; };
    Ints magnitude = {};
    LODGER_UNROLL
    for (const Floats part : x) magnitude = larger(magnitude, As<Ints>(part) & 0x7fffffff);
    const auto largest = As<float>(Fold(magnitude, larger)[0]);
    scale = largest * (1.0F / 127);
    const float inverse = largest > 0x1p-100F ? 127 / largest : 0;
    LODGER_UNROLL
    for (int i = 0; i < kVectors; ++i) levels[i] = As<Words>(x[i] * inverse + kRounder) - kRounderBits;
  }

  LODGER_INLINE void StoreLevels(void* to) const {
    LODGER_UNROLL
    for (int i = 0; i < kVectors; ++i) StoreBytes(static_cast<std::byte*>(to) + i * kLanes, levels[i]);
  }

  Words levels[kVectors];
  float scale;
};

}  // namespace
}  // namespace lodger::cpu
