// What NVIDIA's compiler gives every kernel, under its names.
#pragma once

#include <emmintrin.h>

#include <cmath>

#include "cuda/emulation/warp_instructions.h"

#define EMULATED [[gnu::always_inline]] inline
#define CALL_SITE ::lodger::emulation::Site site = ::lodger::emulation::Site::Here()

// NOLINTBEGIN(readability-identifier-naming)
#define threadIdx (::lodger::emulation::place.thread)
#define blockIdx (::lodger::emulation::place.block)
#define blockDim (::lodger::emulation::place.threads)
#define gridDim (::lodger::emulation::place.blocks)

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

EMULATED unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
EMULATED float __uint_as_float(unsigned word) { return __builtin_bit_cast(float, word); }
EMULATED float rsqrtf(float value) { return 1 / std::sqrt(value); }

// The product is exact in a double. MinGW's own fma has misrounded.
EMULATED float __fmaf_rn(float a, float b, float c) { return static_cast<float>(double{a} * b + c); }

EMULATED int __dp4a(int a, int b, int sum) {
  const auto widened = [](int word) {
    const __m128i bytes = _mm_cvtsi32_si128(word);
    return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
  };
  const uint64_t pairs = _mm_cvtsi128_si64(_mm_madd_epi16(widened(a), widened(b)));
  return static_cast<int>(static_cast<unsigned>(sum) + static_cast<unsigned>(pairs + (pairs >> 32)));
}

// One thread runs at a time and nothing is cached, so a missing fence or a stale line goes unseen.
EMULATED void __threadfence() {}

EMULATED unsigned atomicAdd(unsigned* word, unsigned value) { return (*word += value) - value; }

template <class T>
EMULATED T __ldg(const T* from) {
  return *from;
}
EMULATED float __ldcg(const float* from) { return *from; }
EMULATED void __stcg(float* to, float value) { *to = value; }

EMULATED void __syncthreads(CALL_SITE) { lodger::emulation::SyncBlock(site); }

[[gnu::noinline]] inline unsigned __shfl_xor_sync(unsigned members, unsigned value, unsigned mask, CALL_SITE) {
  lodger::emulation::Registers& own = *lodger::emulation::registers;
  own.in[0] = value;
  own.in[1] = mask;
  Execute(lodger::emulation::kShuffleXor, members, site);
  return own.out[0];
}
EMULATED float __shfl_xor_sync(unsigned members, float value, unsigned mask, CALL_SITE) {
  return __uint_as_float(__shfl_xor_sync(members, __float_as_uint(value), mask, site));
}
// NOLINTEND(readability-identifier-naming)
