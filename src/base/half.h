// 16-bit floats. The conversions do not depend on the thread's denormal mode.
#pragma once

#include <bit>
#include <cstdint>

namespace lodger {

constexpr float HalfToFloat(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t rest = half & 0x7fffU;
  if (rest < 0x400) return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F));
  const uint32_t exponent_shift = rest >= 0x7c00 ? 224 : 112;
  return std::bit_cast<float>(sign | ((rest << 13) + (exponent_shift << 23)));
}

// Rounds to nearest, ties to even.
constexpr uint16_t FloatToHalf(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000U;
  const uint32_t rest = std::bit_cast<uint32_t>(value) & 0x7fffffffU;
  if (rest >= 0x47800000) return static_cast<uint16_t>(sign | (rest > 0x7f800000 ? 0x7e00U : 0x7c00U));
  // Beside 0.5 a float's last bit is worth 2^-24, a subnormal half's, so the addition does the rounding.
  if (rest < 0x38800000) {
    return static_cast<uint16_t>(sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5F) - 0x3f000000U));
  }
  return static_cast<uint16_t>(sign | (rest - (112U << 23) + 0xfffU + (rest >> 13 & 1U)) >> 13);
}

constexpr float BrainToFloat(uint16_t brain) { return std::bit_cast<float>(uint32_t{brain} << 16); }

}  // namespace lodger
