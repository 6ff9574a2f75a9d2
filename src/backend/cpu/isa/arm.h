// The primitives of the Arm instruction sets. LODGER_DOT_PRODUCT and LODGER_MATRIX_PRODUCT say what there is beyond
// Armv8.0.
#pragma once

#define LODGER_LANES 4
#define LODGER_BY_LANE 1
#define LODGER_JOINS_NIBBLES 1
#define LODGER_SIGNED_BYTES (!LODGER_MATRIX_PRODUCT)  // products of unsigned and signed bytes came with i8mm
#define LODGER_UNROLL_IF_FAST _Pragma("GCC unroll 8")

#include <arm_neon.h>

#include "backend/cpu/kernels/vector.h"

// An instruction's lane must be a literal. Only one branch is left once the caller's loop is unrolled.
#define LODGER_AT_LANE(lane, intrinsic, ...) \
  ((lane) == 0   ? intrinsic(__VA_ARGS__, 0) \
   : (lane) == 1 ? intrinsic(__VA_ARGS__, 1) \
   : (lane) == 2 ? intrinsic(__VA_ARGS__, 2) \
                 : intrinsic(__VA_ARGS__, 3))

namespace lodger::cpu {
namespace {

constexpr int kAccumulators = 24;
constexpr int kFewSums = 4;
constexpr int kFloatTileTokens = 8;

LODGER_INLINE float32x4_t Raw(Floats v) { return As<float32x4_t>(v); }
LODGER_INLINE int8x16_t Signed(Words v) { return As<int8x16_t>(v); }
LODGER_INLINE uint8x16_t Unsigned(Words v) { return As<uint8x16_t>(v); }

LODGER_INLINE Floats Fma(Floats a, Floats b, Floats c) { return As<Floats>(vfmaq_f32(Raw(c), Raw(a), Raw(b))); }

LODGER_INLINE Floats FmaWith(Floats a, const float* values, int index, Floats c) {
  const auto four = Load<float32x4_t>(values + index / 4 * 4);
  return As<Floats>(LODGER_AT_LANE(index % 4, vfmaq_laneq_f32, Raw(c), Raw(a), four));
}

// Not FMAX or FMAXNM, which treat NaN and the two zeros otherwise than the other sets do.
LODGER_INLINE Floats Max(Floats a, Floats b) { return a > b ? a : b; }
LODGER_INLINE Floats Min(Floats a, Floats b) { return a < b ? a : b; }

LODGER_INLINE Floats LoadHalves(const void* from) { return As<Floats>(vcvt_f32_f16(Load<float16x4_t>(from))); }
LODGER_INLINE Floats SplatHalf(uint16_t half) { return Splat(As<__fp16>(half)); }
LODGER_INLINE void StoreHalves(void* to, Floats x) { Store(to, vcvt_f16_f32(Raw(x))); }
LODGER_INLINE Words LoadHalfWords(const void* from) { return As<Words>(vmovl_u16(Load<uint16x4_t>(from))); }

LODGER_INLINE Words LoadBytes(const void* from) {
  const auto bytes = As<int8x8_t>(uint32x2_t{Load<uint32_t>(from), 0});
  return As<Words>(vmovl_s16(vget_low_s16(vmovl_s8(bytes))));
}

LODGER_INLINE Words LookUp(Words table, Words indices) {
  return As<Words>(vqtbl1q_u8(Unsigned(table), Unsigned(indices)));
}

LODGER_INLINE void StoreBytes(void* to, Words x) { Store(to, LookUp(x, SplatWord(0x0c080400))[0]); }

template <int kLowShift, int kHighShift>
LODGER_INLINE Words JoinNibbles(Words low, Words high) {
  if constexpr (kLowShift == 0 && kHighShift == 0) return As<Words>(vsliq_n_u8(Unsigned(low), Unsigned(high), 4));
  if constexpr (kLowShift == 0 && kHighShift == 4) {
    // Assembly, because Clang makes three instructions of the intrinsic when it knows the mask.
    asm("bif %0.16b, %1.16b, %2.16b" : "+w"(low) : "w"(high), "w"(SplatWord(0x0f0f0f0f)));
    return low;
  }
  if constexpr (kHighShift == 0) return As<Words>(vsliq_n_u8(vshrq_n_u8(Unsigned(low), 4), Unsigned(high), 4));
  return As<Words>(vsriq_n_u8(Unsigned(high), Unsigned(low), 4));
}

// These instructions overwrite an operand. A second load of it is free, where a copy would take an arithmetic port.
template <class Vector>
LODGER_INLINE Vector LoadAgain(const Vector& value) {
  return *static_cast<const volatile Vector*>(&value);
}

template <uint32_t kValue>
inline constexpr Words kInEachWord = {kValue, kValue, kValue, kValue};

LODGER_INLINE Words SplatWordAgain(const uint32_t& word) { return SplatWord(word); }
LODGER_INLINE void KeepInRegister(Words& /*value*/) {}

// Keeps the compiler from starting later loads early, or before a value is ready, which would spill.
LODGER_INLINE void HoldLoads() { asm volatile("" ::: "memory"); }
template <class Vector>
LODGER_INLINE void HoldLoads(Vector& until) {
  asm volatile("" : "+w"(until) : : "memory");
}

#if LODGER_MATRIX_PRODUCT
LODGER_INLINE Words MatrixProduct(Words sum, Words a, Words b) {
  return As<Words>(vusmmlaq_s32(As<int32x4_t>(sum), Unsigned(a), Signed(b)));
}
#endif

#if LODGER_DOT_PRODUCT
LODGER_INLINE Words DotProductWith(Words sum, Words a, const uint32_t* words, int index) {
  const auto four = Load<int8x16_t>(words + index / 4 * 4);
#if LODGER_SIGNED_BYTES
  return As<Words>(LODGER_AT_LANE(index % 4, vdotq_laneq_s32, As<int32x4_t>(sum), Signed(a), four));
#else
  return As<Words>(LODGER_AT_LANE(index % 4, vusdotq_laneq_s32, As<int32x4_t>(sum), Unsigned(a), four));
#endif
}
#else
LODGER_INLINE Words SplatOneOf(const uint32_t* words, int index) {
  auto four = Load<uint32x4_t>(words + index / 4 * 4);
  asm("" : "+w"(four));  // or each word gets a load of its own, and an addition for its address
  return As<Words>(LODGER_AT_LANE(index % 4, vdupq_laneq_u32, four));
}

// Assembly, because with the intrinsics Clang extracts each upper half first, and reorders the sums until they spill.
LODGER_INLINE void LongProducts(HalfWords (&products)[2], Words a, Words b) {
  asm("smull %0.8h, %1.8b, %2.8b" : "=w"(products[0]) : "w"(a), "w"(b));
  asm("smull2 %0.8h, %1.16b, %2.16b" : "=w"(products[1]) : "w"(a), "w"(b));
}
LODGER_INLINE void AddLongProducts(HalfWords (&sums)[2], Words a, Words b) {
  asm("smlal %0.8h, %1.8b, %2.8b" : "+w"(sums[0]) : "w"(a), "w"(b));
  asm("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(sums[1]) : "w"(a), "w"(b));
}

LODGER_INLINE HalfWords AddNeighbours(HalfWords a, HalfWords b) {
  return As<HalfWords>(vpaddq_u16(As<uint16x8_t>(a), As<uint16x8_t>(b)));
}
LODGER_INLINE Words AddNeighbours(Words a, Words b) {
  return As<Words>(vpaddq_u32(As<uint32x4_t>(a), As<uint32x4_t>(b)));
}
LODGER_INLINE Words AddHalves(Words x) { return As<Words>(vpaddlq_s16(As<int16x8_t>(x))); }
#endif

}  // namespace
}  // namespace lodger::cpu
