// The language of docs/gpu-kernels.md, in CUDA. ptx.h comes before it.
#pragma once

#define FUNCTION LODGER_INLINE
#define PURE LODGER_INLINE constexpr
#define CONSTANT static constexpr
#define INOUT(type) type&

// A member cannot be shared, but it can point to a function's array that is.
#define SHARED(type, name, count)                 \
  static LODGER_INLINE type* StorageOf_##name() { \
    LODGER_STATIC_SHARED(type, storage, count);   \
    return storage;                               \
  }                                               \
  type* const name = StorageOf_##name()

#define LODGER_FORMAT_CASE(format, statement) \
  case format: {                              \
    constexpr uint kFormat = format;          \
    statement;                                \
  } break;
#define WITH_FORMAT(list, value, statement) \
  switch (value) { list(LODGER_FORMAT_CASE, statement) }

#define LODGER_PASTE(a, b) a##b
#define LODGER_JOIN(a, b) LODGER_PASTE(a, b)

namespace lodger::cuda::kernels {

using uint = unsigned;

#include "backend/gpu/kernels/arguments.h"

CONSTANT uint kLanes = 32u;

struct alignas(8) uvec2 {
  uvec2() = default;
  FUNCTION uvec2(uint a, uint b) : x(a), y(b) {}
  FUNCTION explicit uvec2(uint all) : uvec2(all, all) {}
  uint x, y;
};

template <class T>
struct alignas(16) Four {
  Four() = default;
  FUNCTION Four(T a, T b, T c, T d) : x(a), y(b), z(c), w(d) {}
  FUNCTION explicit Four(T all) : Four(all, all, all, all) {}
  T x, y, z, w;
};
using uvec4 = Four<uint>;
using vec4 = Four<float>;

FUNCTION vec4 operator+(vec4 a, vec4 b) { return vec4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
FUNCTION vec4 operator-(vec4 a, vec4 b) { return vec4(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w); }
FUNCTION vec4 operator*(vec4 a, vec4 b) { return vec4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w); }
FUNCTION vec4 operator+(vec4 a, float b) { return a + vec4(b); }
FUNCTION vec4 operator-(vec4 a, float b) { return a - vec4(b); }
FUNCTION vec4 operator*(vec4 a, float b) { return a * vec4(b); }
template <class T>
FUNCTION void operator+=(vec4& a, T b) {
  a = a + b;
}
template <class T>
FUNCTION void operator*=(vec4& a, T b) {
  a = a * b;
}

FUNCTION uint min(uint a, uint b) { return a < b ? a : b; }
FUNCTION uint max(uint a, uint b) { return a > b ? a : b; }
FUNCTION int min(int a, int b) { return a < b ? a : b; }
FUNCTION int max(int a, int b) { return a > b ? a : b; }
FUNCTION float min(float a, float b) { return fminf(a, b); }
FUNCTION float max(float a, float b) { return fmaxf(a, b); }
FUNCTION vec4 max(vec4 a, vec4 b) { return vec4(max(a.x, b.x), max(a.y, b.y), max(a.z, b.z), max(a.w, b.w)); }
template <class T>
FUNCTION T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}
FUNCTION float abs(float x) { return fabsf(x); }
FUNCTION float exp(float x) { return expf(x); }
FUNCTION float log(float x) { return logf(x); }
FUNCTION float sqrt(float x) { return sqrtf(x); }
FUNCTION float inversesqrt(float x) { return rsqrtf(x); }
FUNCTION float roundEven(float x) { return rintf(x); }
FUNCTION float dot(vec4 a, vec4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
FUNCTION uint floatBitsToUint(float x) { return __float_as_uint(x); }
FUNCTION float uintBitsToFloat(uint word) { return __uint_as_float(word); }

FUNCTION uint Thread() { return threadIdx.x; }
FUNCTION uint GroupX() { return blockIdx.x; }
FUNCTION uint GroupY() { return blockIdx.y; }
FUNCTION uint GroupZ() { return blockIdx.z; }
FUNCTION uint GroupsX() { return gridDim.x; }
FUNCTION void Barrier() { __syncthreads(); }
FUNCTION void Fence() { __threadfence(); }
FUNCTION float Shuffle(float value, uint mask) { return __shfl_xor_sync(0xffffffffu, value, int(mask)); }

FUNCTION int Dot4(uint a, uint b, int sum) { return __dp4a(int(a), int(b), sum); }

// A permutation picks among eight bytes, by nibbles. So each half of the table is asked, and a code's top bit chooses.
FUNCTION uint LookUp(uvec4 table, uint codes) {
  const uint nibbles = ptx::Prmt(codes | codes >> 4u, 0u, 0x20u);
  const uint within = nibbles & 0x7777u;
  return ptx::Prmt(ptx::Prmt(table.x, table.y, within), ptx::Prmt(table.z, table.w, within),
                   0x3210u | (nibbles >> 1u & 0x4444u));
}

FUNCTION float LowHalf(uint word) { return ptx::CvtF32F16(static_cast<unsigned short>(word)); }
FUNCTION float HighHalf(uint word) { return LowHalf(word >> 16u); }
FUNCTION uint PackHalves(float low, float high) {
  return uint(ptx::CvtRnF16F32(low)) | uint(ptx::CvtRnF16F32(high)) << 16u;
}

// An array that no thread of the launch writes. Its loads need no order among the stores, so they can start early.
template <class T, class Native = T>
struct ReadOnly {
  FUNCTION T operator[](uint index) const {
    const Native value = __ldg(static_cast<const Native*>(start) + index);
    if constexpr (sizeof(T) == 16) {
      return T(value.x, value.y, value.z, value.w);
    } else if constexpr (sizeof(T) == 8) {
      return T(value.x, value.y);
    } else {
      return value;
    }
  }
  const void* start;
};

// What a kernel's functions see. They are members of a structure that derives from this one, and are all inlined, so
// it never exists in memory.
template <class Arguments>
struct Frame {
  FUNCTION uvec4 StagedQuad(uint word) const { return *reinterpret_cast<const uvec4*>(staged + word); }
  FUNCTION uint AtomicAdd(uint index, uint value) const { return atomicAdd(arena_words + index, value); }
  // These pass by the multiprocessor's own cache.
  FUNCTION void Publish(uint index, float value) const { __stcg(arena + index, value); }
  FUNCTION float Observe(uint index) const { return __ldcg(arena + index); }

  const Arguments& args;
  const ReadOnly<uint> batch;
  uint* const arena_words;
  const ReadOnly<float> constants;
  uint* const state_words;

  float* const arena = reinterpret_cast<float*>(arena_words);
  vec4* const arena_vectors = reinterpret_cast<vec4*>(arena_words);
  uvec4* const arena_quads = reinterpret_cast<uvec4*>(arena_words);
  const ReadOnly<vec4, float4> constant_vectors{constants.start};
  const ReadOnly<uint> weight_words{state_words};
  const ReadOnly<uvec2, uint2> weight_pairs{state_words};
  const ReadOnly<uvec4, uint4> weight_quads{state_words};
  float* const state = reinterpret_cast<float*>(state_words);
  uvec2* const state_pairs = reinterpret_cast<uvec2*>(state_words);
  uvec4* const state_quads = reinterpret_cast<uvec4*>(state_words);
  uint* const staged = ptx::DynamicShared();
};

}  // namespace lodger::cuda::kernels
