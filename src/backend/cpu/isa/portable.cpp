// The kernels for any CPU, on the compiler's generic vectors. These primitives define the bits.
#define LODGER_LANES 4
#define LODGER_DOT_PRODUCT 0
#define LODGER_UNROLL_IF_FAST _Pragma("GCC unroll 1")

#include "backend/cpu/kernels/vector.h"
#include "base/half.h"

namespace lodger::cpu {
namespace {

constexpr int kAccumulators = 8;
constexpr int kFewSums = 1;
constexpr int kQuantizedTileTokens = 2;
constexpr int kFloatTileTokens = 2;

#ifdef __FP_FAST_FMAF
LODGER_INLINE Floats Fma(Floats a, Floats b, Floats c) {
  for (int i = 0; i < kLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}
#else
// The product is exact in a double. The sum is rounded to odd there, after which rounding it to a float gives what one
// rounding would have (Boldo and Melquiond).
[[gnu::noinline]] Floats Fma(Floats a, Floats b, Floats c) {
  using Doubles = double __attribute__((vector_size(kVectorBytes)));
  using Longs = uint64_t __attribute__((vector_size(kVectorBytes)));
  const auto pair = [&](int i) LODGER_LAMBDA {
    const Doubles product = Doubles{a[i], a[i + 1]} * Doubles{b[i], b[i + 1]};
    const Doubles addend = {c[i], c[i + 1]};
    const Doubles sum = product + addend;
    const Doubles reached = sum - product;
    const Doubles error = (product - (sum - reached)) + (addend - reached);
    const Longs inexact = As<Longs>(error * error > 0) >> 63;
    const Longs overshot = (As<Longs>(error) ^ As<Longs>(sum)) >> 63 & inexact;
    return As<Doubles>((As<Longs>(sum) - overshot) | inexact);
  };
  const Doubles low = pair(0);
  const Doubles high = pair(2);
  return Floats{static_cast<float>(low[0]), static_cast<float>(low[1]), static_cast<float>(high[0]),
                static_cast<float>(high[1])};
}
#endif

LODGER_INLINE Floats Max(Floats a, Floats b) { return a > b ? a : b; }
LODGER_INLINE Floats Min(Floats a, Floats b) { return a < b ? a : b; }

template <class Element>
LODGER_INLINE Words LoadWidened(const void* from) {
  const auto at = [&](int i) LODGER_LAMBDA {
    return static_cast<uint32_t>(Load<Element>(static_cast<const std::byte*>(from) + i * sizeof(Element)));
  };
  return Words{at(0), at(1), at(2), at(3)};
}

LODGER_INLINE Words LoadHalfWords(const void* from) { return LoadWidened<uint16_t>(from); }
LODGER_INLINE Words LoadBytes(const void* from) { return LoadWidened<int8_t>(from); }
LODGER_INLINE Floats SplatHalf(uint16_t half) { return Splat(HalfToFloat(half)); }

[[gnu::noinline]] Floats LoadHalves(const void* from) {
  const Words halves = LoadHalfWords(from);
  const Ints rest = As<Ints>(halves & 0x7fff);
  const Ints normal = (rest << 13) + (112 << 23) + ((rest >= 0x7c00) & 112 << 23);
  const Ints magnitude = rest < 0x400 ? As<Ints>(ToFloats(As<Words>(rest)) * 0x1p-24F) : normal;
  return As<Floats>(As<Words>(magnitude) | (halves & 0x8000) << 16);
}

void StoreHalves(void* to, Floats x) {
  for (int i = 0; i < kLanes; ++i) Store(static_cast<std::byte*>(to) + 2 * i, FloatToHalf(x[i]));
}

LODGER_INLINE void StoreBytes(void* to, Words x) {
  for (int i = 0; i < kLanes; ++i) static_cast<std::byte*>(to)[i] = static_cast<std::byte>(x[i]);
}

[[gnu::noinline]] Words LookUp(Words table, Words indices) {
  auto bytes = As<Bytes>(indices);
  for (int i = 0; i < kVectorBytes; ++i) bytes[i] = As<Bytes>(table)[bytes[i]];
  return As<Words>(bytes);
}

LODGER_INLINE HalfWords EvenSigned(Words x) { return As<HalfWords>(As<Shorts>(As<HalfWords>(x) << 8) >> 8); }
LODGER_INLINE HalfWords OddSigned(Words x) { return As<HalfWords>(As<Shorts>(x) >> 8); }

LODGER_INLINE Words PairProducts(Words a, Words b) {
  return As<Words>((As<HalfWords>(a) & 0xff) * EvenSigned(b) + (As<HalfWords>(a) >> 8) * OddSigned(b));
}

LODGER_INLINE Words SignedPairProducts(Words a, Words b) {
  return As<Words>(EvenSigned(a) * EvenSigned(b) + OddSigned(a) * OddSigned(b));
}

LODGER_INLINE Words AddHalves(Words x) { return As<Words>((As<Ints>(x << 16) >> 16) + (As<Ints>(x) >> 16)); }

LODGER_INLINE Words SplatWordAgain(const uint32_t& word) { return SplatWord(word); }
LODGER_INLINE void KeepInRegister(Words& /*value*/) {}

}  // namespace
}  // namespace lodger::cpu

#include "backend/cpu/kernels/all.h"

namespace lodger::cpu {
extern const KernelSet kPortableKernels = AllKernels();
}  // namespace lodger::cpu
