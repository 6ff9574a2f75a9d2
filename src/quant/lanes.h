// 16-byte vectors for the codecs. The compiler maps them to SSE2, NEON or scalar code, with the same results.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace lodger::lanes {

static_assert(std::endian::native == std::endian::little, "GGUF's blocks are read in the machine's byte order.");

using Bytes = uint8_t __attribute__((vector_size(16)));
using Words = uint16_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(16)));

template <class T>
T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void Store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

inline Floats Splat(float value) { return Floats{value, value, value, value}; }

template <class T>
T Min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
T Max(T a, T b) {
  return a > b ? a : b;
}

// Orders as the magnitude does, with infinity and NaN above every number.
inline Ints MagnitudeBits(Floats value) { return std::bit_cast<Ints>(value) & 0x7fffffff; }
inline Floats Abs(Floats value) { return std::bit_cast<Floats>(MagnitudeBits(value)); }

// Beside this number a float's last bit is worth 1, so adding it rounds to an integer, which the low bits then hold.
inline constexpr float kRounder = 0x1.8p23F;

// To nearest, ties to even, for magnitudes below 2^22.
inline Floats Round(Floats value) { return value + kRounder - kRounder; }

// Each of these joins four lanes of `low` and of `high` into 32-bit lanes.
inline Ints JoinFirst(Words low, Words high) {
  return std::bit_cast<Ints>(__builtin_shufflevector(low, high, 0, 8, 1, 9, 2, 10, 3, 11));
}
inline Ints JoinLast(Words low, Words high) {
  return std::bit_cast<Ints>(__builtin_shufflevector(low, high, 4, 12, 5, 13, 6, 14, 7, 15));
}

}  // namespace lodger::lanes
