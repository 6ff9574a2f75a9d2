// The primitives of the x86 instruction sets, at 8 or 16 lanes. LODGER_DOT_PRODUCT says whether there is a dot product.
//
// With LODGER_EMULATED, SIMDe computes the intrinsics on AVX2, so that tests can run kernels that the CPU lacks.
#pragma once

#define LODGER_UNROLL_IF_FAST _Pragma("GCC unroll 8")
#define LODGER_PREFETCH_IN_TILE 1

#include <immintrin.h>

#ifdef LODGER_EMULATED
#define SIMDE_ENABLE_NATIVE_ALIASES
#define __mmask64 __mmask64  // NOLINT(readability-identifier-naming): or SIMDe defines it again, and Clang objects
#include <simde/x86/avx512.h>
#endif

#include "backend/cpu/kernels/vector.h"

#if LODGER_LANES == 16
#define LODGER_MM(name) _mm512_##name
#else
#define LODGER_MM(name) _mm256_##name
#endif

namespace lodger::cpu {
namespace {

#if LODGER_LANES == 16
using Register = __m512i;
using HalfRegister = __m256i;
using FloatRegister = __m512;
#else
using Register = __m256i;
using HalfRegister = __m128i;
using FloatRegister = __m256;
#endif

template <class Vector>
LODGER_INLINE Register Raw(Vector v) {
  return As<Register>(v);
}
LODGER_INLINE FloatRegister Raw(Floats v) { return As<FloatRegister>(v); }

LODGER_INLINE Floats Fma(Floats a, Floats b, Floats c) {
  return As<Floats>(LODGER_MM(fmadd_ps)(Raw(a), Raw(b), Raw(c)));
}
LODGER_INLINE Floats Max(Floats a, Floats b) { return As<Floats>(LODGER_MM(max_ps)(Raw(a), Raw(b))); }
LODGER_INLINE Floats Min(Floats a, Floats b) { return As<Floats>(LODGER_MM(min_ps)(Raw(a), Raw(b))); }

LODGER_INLINE Floats LoadHalves(const void* from) { return As<Floats>(LODGER_MM(cvtph_ps)(Load<HalfRegister>(from))); }

LODGER_INLINE Floats SplatHalf(uint16_t half) { return Splat(_mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(half)))); }

LODGER_INLINE void StoreHalves(void* to, Floats x) {
  LODGER_UNROLL
  for (int i = 0; i < kLanes; i += 8) {
    const auto eight = Load<__m256>(reinterpret_cast<const std::byte*>(&x) + 4 * i);
    Store(static_cast<std::byte*>(to) + 2 * i, _mm256_cvtps_ph(eight, _MM_FROUND_TO_NEAREST_INT));
  }
}

#if LODGER_LANES == 16 && defined(LODGER_EMULATED)
// SIMDe lacks these three conversions.
using Narrow = int8_t __attribute__((vector_size(kLanes)));
using Middle = uint16_t __attribute__((vector_size(2 * kLanes)));
LODGER_INLINE Words LoadHalfWords(const void* from) { return __builtin_convertvector(Load<Middle>(from), Words); }
LODGER_INLINE Words LoadBytes(const void* from) { return __builtin_convertvector(Load<Narrow>(from), Words); }
LODGER_INLINE void StoreBytes(void* to, Words x) { Store(to, __builtin_convertvector(x, Narrow)); }
#else
LODGER_INLINE Words LoadHalfWords(const void* from) {
  return As<Words>(LODGER_MM(cvtepu16_epi32)(Load<HalfRegister>(from)));
}
#if LODGER_LANES == 16
LODGER_INLINE Words LoadBytes(const void* from) { return As<Words>(_mm512_cvtepi8_epi32(Load<__m128i>(from))); }
LODGER_INLINE void StoreBytes(void* to, Words x) { Store(to, _mm512_cvtepi32_epi8(Raw(x))); }
#else
LODGER_INLINE Words LoadBytes(const void* from) {
  return As<Words>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
}
LODGER_INLINE void StoreBytes(void* to, Words x) {
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(Raw(x)), _mm256_extracti128_si256(Raw(x), 1));
  Store(to, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}
#endif
#endif

LODGER_INLINE Words LookUp(Words table, Words indices) {
  return As<Words>(LODGER_MM(shuffle_epi8)(Raw(table), Raw(indices)));
}

#ifdef LODGER_EMULATED
[[gnu::noinline]] inline Words DotProduct(Words sum, Words a, Words b) {
  return As<Words>(LODGER_MM(dpbusd_epi32)(Raw(sum), Raw(a), Raw(b)));
}
LODGER_INLINE Words SplatWordAgain(const uint32_t& word) { return SplatWord(word); }
LODGER_INLINE void KeepInRegister(Words& /*value*/) {}
#else
// Assembly, because with the intrinsic GCC copies each sum to another register and back.
#if LODGER_DOT_PRODUCT
LODGER_INLINE Words DotProduct(Words sum, Words a, Words b) {
#if LODGER_LANES == 16
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
  return sum;
}
#endif

// A second load is free, where a copy would take an arithmetic port at times.
LODGER_INLINE Words SplatWordAgain(const uint32_t& word) {
  Words words;
  asm volatile("vpbroadcastd %1, %0" : "=v"(words) : "m"(word));
  return words;
}

// Keeps the compiler from reordering a chain of sums, which would spill them.
LODGER_INLINE void KeepInRegister(Words& value) { asm("" : "+v"(value)); }
#endif

#if LODGER_DOT_PRODUCT
LODGER_INLINE Words DotProductWith(Words sum, Words a, const uint32_t* words, int index) {
#if LODGER_LANES == 16 && !defined(LODGER_EMULATED)
  asm("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(a), "m"(words[index]));
  return sum;
#else
  return DotProduct(sum, a, SplatWord(words[index]));
#endif
}
#else
LODGER_INLINE Words PairProducts(Words a, Words b) { return As<Words>(_mm256_maddubs_epi16(Raw(a), Raw(b))); }
LODGER_INLINE Words SignedPairProducts(Words a, Words b) {
  return As<Words>(_mm256_maddubs_epi16(_mm256_abs_epi8(Raw(a)), _mm256_sign_epi8(Raw(b), Raw(a))));
}
LODGER_INLINE Words ShortProducts(Words a, Words b) { return As<Words>(_mm256_madd_epi16(Raw(a), Raw(b))); }
LODGER_INLINE Words AddHalves(Words x) { return ShortProducts(x, SplatWord(0x00010001)); }
#endif

}  // namespace
}  // namespace lodger::cpu
