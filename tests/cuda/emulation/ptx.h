// Takes the place of src/backend/cuda/kernels/ptx.h.
#pragma once

#include "base/half.h"
#include "cuda/emulation/builtins.h"

#define LODGER_INLINE inline
#define LODGER_ENTRY(threads, least_groups) inline
#define LODGER_GRID_CONSTANT
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them.
#define LODGER_STATIC_SHARED(type, name, count) \
  static char name##_key;                       \
  auto& name = *static_cast<type(*)[count]>(::lodger::emulation::SharedArray(&name##_key, sizeof(type[count])))
// NOLINTEND(bugprone-macro-parentheses)
#define UNROLL
#define NO_UNROLL

namespace lodger::cuda::ptx {

inline unsigned* DynamicShared() { return static_cast<unsigned*>(emulation::DynamicSharedArray()); }

inline float CvtF32F16(unsigned short half) { return HalfToFloat(half); }
inline unsigned short CvtRnF16F32(float value) { return FloatToHalf(value); }

// Three bits of each selector pick one of the eight bytes, and the fourth fills the byte with its sign.
inline unsigned Prmt(unsigned a, unsigned b, unsigned selectors) {
  const uint64_t bytes = uint64_t{b} << 32 | a;
  const auto picked = [=](unsigned place) {
    const unsigned selector = selectors >> (4 * place);
    const unsigned byte = bytes >> (selector % 8 * 8) & 0xff;
    return (selector & 8 ? (byte >> 7) * 0xff : byte) << (8 * place);
  };
  return picked(0) | picked(1) | picked(2) | picked(3);
}

// The sanitizers have nothing to find here, and would take most of a tile's time.
template <class... Words>
[[gnu::noinline, gnu::no_sanitize("address", "undefined")]] const uint32_t* OnWarp(
    const emulation::WarpInstruction& instruction, emulation::Site site, Words... words) {
  emulation::Registers& own = *emulation::registers;
  uint32_t* in = own.in;
  ((*in++ = __builtin_bit_cast(uint32_t, words)), ...);
  Execute(instruction, UINT32_MAX, site);
  return own.out;
}

template <class Sum, class... Words>
EMULATED void Accumulate(const emulation::WarpInstruction& instruction, emulation::Site site, Sum (&d)[4],
                         Words... words) {
  __builtin_memcpy(d, OnWarp(instruction, site, words..., d[0], d[1], d[2], d[3]), sizeof d);
}

inline void LdMatrixX4(unsigned (&r)[4], const void* row, CALL_SITE) {
  emulation::RequireShared(row);
  const uint4 words = *static_cast<const uint4*>(row);
  __builtin_memcpy(r, OnWarp(emulation::kLoadMatrices, site, words.x, words.y, words.z, words.w), sizeof r);
}

inline void MmaM8N8K16S8(int& d0, int& d1, unsigned a, unsigned b, CALL_SITE) {
  const uint32_t* out = OnWarp(emulation::kMmaM8N8K16S8, site, a, b, d0, d1);
  d0 = static_cast<int>(out[0]);
  d1 = static_cast<int>(out[1]);
}

inline void MmaM16N8K16S8(int (&d)[4], unsigned a0, unsigned a1, unsigned b, CALL_SITE) {
  Accumulate(emulation::kMmaM16N8K16S8, site, d, a0, a1, b);
}

inline void MmaM16N8K32S8(int (&d)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1,
                          CALL_SITE) {
  Accumulate(emulation::kMmaM16N8K32S8, site, d, a0, a1, a2, a3, b0, b1);
}

inline void MmaM16N8K8F16(float (&d)[4], unsigned a0, unsigned a1, unsigned b, CALL_SITE) {
  Accumulate(emulation::kMmaM16N8K8F16, site, d, a0, a1, b);
}

inline void MmaM16N8K16F16(float (&d)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1,
                           CALL_SITE) {
  Accumulate(emulation::kMmaM16N8K16F16, site, d, a0, a1, a2, a3, b0, b1);
}

}  // namespace lodger::cuda::ptx
