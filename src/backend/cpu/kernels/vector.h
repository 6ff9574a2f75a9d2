// Vector types, for the width that the including file has set in LODGER_LANES.
//
// The headers of this folder are the one source of every instruction set's kernels. Each file in ../isa defines a few
// primitives and then includes them. All of it has internal linkage and calls no shared inline function, or the linker
// could keep an AVX copy of that function for everybody; hence C arrays and builtins in place of the standard library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "backend/cpu/kernel_set.h"

// What only some instruction sets have; all.h says what each means.
#ifndef LODGER_BY_LANE
#define LODGER_BY_LANE 0
#define LODGER_JOINS_NIBBLES 0
#define LODGER_SIGNED_BYTES 0
#define LODGER_MATRIX_PRODUCT 0
#endif
#ifndef LODGER_SHORT_PRODUCT
#define LODGER_SHORT_PRODUCT 0
#endif
#ifndef LODGER_PREFETCH_IN_TILE
#define LODGER_PREFETCH_IN_TILE 0
#endif

#define LODGER_INLINE [[gnu::always_inline]] inline
#define LODGER_LAMBDA __attribute__((always_inline))
#define LODGER_UNROLL _Pragma("GCC unroll 16")

namespace lodger::cpu {
namespace {

inline constexpr int kLanes = LODGER_LANES;
inline constexpr int kParts = kPanelRows / kLanes;  // vectors across a panel
inline constexpr int kVectorBytes = 4 * kLanes;

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int32_t __attribute__((vector_size(kVectorBytes)));
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));
using Shorts = int16_t __attribute__((vector_size(kVectorBytes)));
using HalfWords = uint16_t __attribute__((vector_size(kVectorBytes)));
using Bytes = uint8_t __attribute__((vector_size(kVectorBytes)));

template <class To, class From>
LODGER_INLINE To As(From value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
LODGER_INLINE T Load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
LODGER_INLINE void Store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

LODGER_INLINE Floats Splat(float value) { return value - Floats{}; }
LODGER_INLINE Words SplatWord(uint32_t value) { return value + Words{}; }
LODGER_INLINE Floats ToFloats(Words whole) { return __builtin_convertvector(As<Ints>(whole), Floats); }

LODGER_INLINE constexpr int Least(int a, int b) { return a < b ? a : b; }
LODGER_INLINE constexpr int Most(int a, int b) { return a > b ? a : b; }

template <int kValue>
struct Constant {
  static constexpr int value = kValue;  // NOLINT(readability-identifier-naming): as std::integral_constant has it
};

// Calls body(Constant<0>()) to body(Constant<kCount - 1>()).
template <int kCount, class Body>
LODGER_INLINE void Repeat(Body body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>)
      LODGER_LAMBDA { (body(Constant<kIndex>()), ...); }(std::make_integer_sequence<int, kCount>());
}

// Lane i takes the value of lane i ^ kDistance.
template <int kDistance, class Vector>
LODGER_INLINE Vector Exchange(Vector v) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) LODGER_LAMBDA {
#ifdef __clang__
    return __builtin_shufflevector(v, v, (kLane ^ kDistance)...);
#else
    return __builtin_shuffle(v, Ints{(kLane ^ kDistance)...});
#endif
  }(std::make_integer_sequence<int, kLanes>());
}

// Combines each lane with the one kFrom away, then half as far, and so on down to kTo.
template <int kTo = 1, int kFrom = kLanes / 2, class Vector, class Combine>
LODGER_INLINE Vector Fold(Vector v, Combine combine) {
  if constexpr (kFrom < kTo) {
    return v;
  } else {
    return Fold<kTo, kFrom / 2>(combine(v, Exchange<kFrom>(v)), combine);
  }
}

}  // namespace
}  // namespace lodger::cpu
