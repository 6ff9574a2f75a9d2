// The ways from a group of quantised weights and int8 inputs to its exact dot product, and on into a total.
#pragma once

#include "backend/cpu/kernels/math.h"
#include "backend/cpu/kernels/unpack.h"

namespace lodger::cpu {
namespace {

inline constexpr bool kHasDotProduct = LODGER_DOT_PRODUCT;

// 32 columns of one token.
template <Arithmetic kKind>
struct InputBlock {
  static constexpr int kTokens = 1;
  uint32_t levels[kBlockLines];  // four int8 each
  uint32_t start[kKind.groups];  // what a group's running sum begins with; it cancels the weights' bias
  float scale_then_sums[1 + (kKind.has_floor ? kKind.groups : 0)];
};

// Three ways to the same integer:
// - With a four-byte dot product, the sum starts at kRounderBits, so that it reads as a float with no conversion.
// - Otherwise narrow levels are summed in the two 16-bit halves of a lane for a whole group, and widened once. Each
//   half starts with its share of the bias, so wrapping on the way is harmless, and the true sum fits.
// - Levels of a full byte would overflow that, so they are made signed and widened after every two products.
//
// Where products take only signed bytes, narrow levels serve as they are, and a full byte is made signed. A strip then
// holds the true levels, so that the sums of every token start alike.
template <Arithmetic kKind>
struct GroupSum {
  using Input = InputBlock<kKind>;
  static constexpr bool kSigned = (!kHasDotProduct || LODGER_SIGNED_BYTES) && kKind.bias == 128;

  // From the sums of the input's levels in the low and in the high two bytes of each word.
  LODGER_INLINE static uint32_t Start(uint32_t low, uint32_t high) {
    constexpr auto kCancel = static_cast<uint32_t>(kSigned ? 0 : -kKind.bias);
    if constexpr (kHasDotProduct) return kRounderBits + kCancel * (low + high);
    return (kCancel * low & 0xffff) | kCancel * high << 16;
  }

  LODGER_INLINE static Words Operand(Words bytes) { return kSigned ? bytes ^ 0x80808080 : bytes; }
  LODGER_INLINE static Words StripOperand(Words bytes) {
    return LODGER_SIGNED_BYTES ? As<Words>(As<Bytes>(bytes) - uint8_t{kKind.bias}) : Operand(bytes);
  }

  // Steps have at most 19 significant bits, so this is exact, and Scaled rounds just once.
  LODGER_INLINE static Floats Correction(Floats step) { return step * -kRounder; }

#if LODGER_DOT_PRODUCT
  using Running = Words;
  LODGER_INLINE static Running Begin(const uint32_t& start) { return SplatWord(start); }
  LODGER_INLINE static Running BeginInStrip([[maybe_unused]] const uint32_t& start) {
#if LODGER_SIGNED_BYTES
    // A strip has no bias to cancel.
    return LoadAgain(kInEachWord<kRounderBits>);
#else
    return SplatWordAgain(start);
#endif
  }
  LODGER_INLINE static void Add(Running& sum, Words operand, const Input& x, int line) {
    sum = DotProductWith(sum, operand, x.levels, line);
  }
  LODGER_INLINE static Floats Scaled(Running sum, Floats step, Floats correction) {
    return Fma(As<Floats>(sum), step, correction);
  }
#elif LODGER_SIGNED_BYTES
  // Every product has 16 bits of its own, so a vector's rows take two, which meet at the end.
  struct Running {
    const uint32_t* start = nullptr;
    HalfWords narrow[2] = {};
    Words wide[2] = {};
    Words waiting = {};  // full bytes go in two lines at a time, so their narrow sums need no registers in between
  };
  LODGER_INLINE static Running Begin(const uint32_t& start) { return {.start = &start}; }
  LODGER_INLINE static Running BeginInStrip(const uint32_t& /*start*/) { return {}; }
  LODGER_INLINE static void Add(Running& sum, Words operand, const Input& x, int line) {
    const Words levels = SplatOneOf(x.levels, line);
    if constexpr (!kSigned) {
      if (line % (kBlockLines / kKind.groups) == 0) return LongProducts(sum.narrow, operand, levels);
      AddLongProducts(sum.narrow, operand, levels);
    } else if (line % 2 == 0) {
      sum.waiting = operand;
    } else {
      HalfWords two[2];
      LongProducts(two, sum.waiting, SplatOneOf(x.levels, line - 1));
      AddLongProducts(two, operand, levels);
      sum.wide[0] += AddHalves(As<Words>(two[0]));
      sum.wide[1] += AddHalves(As<Words>(two[1]));
    }
  }
  LODGER_INLINE static Floats Scaled(const Running& sum, Floats step, Floats /*correction*/) {
    if constexpr (kSigned) return ToFloats(AddNeighbours(sum.wide[0], sum.wide[1])) * step;
    HalfWords halves = AddNeighbours(sum.narrow[0], sum.narrow[1]);
    if (kKind.bias != 0 && sum.start != nullptr) halves += As<HalfWords>(SplatWord(*sum.start));
    return ToFloats(AddHalves(As<Words>(halves))) * step;
  }
#else
  using Running = Words;
  static constexpr bool kStartsAtZero = kSigned || kKind.bias == 0;
  LODGER_INLINE static Running Begin(const uint32_t& start) { return kStartsAtZero ? Words{} : SplatWord(start); }
  LODGER_INLINE static Running BeginInStrip(const uint32_t& start) {
    return kStartsAtZero ? Words{} : SplatWordAgain(start);
  }
  LODGER_INLINE static void Add(Running& sum, Words operand, const Input& x, int line) {
    const Words levels = SplatWord(x.levels[line]);
    if constexpr (kSigned) {
      sum += AddHalves(SignedPairProducts(operand, levels));
    } else {
      sum = As<Words>(As<HalfWords>(sum) + As<HalfWords>(PairProducts(operand, levels)));
    }
    KeepInRegister(sum);
  }
  LODGER_INLINE static Floats Scaled(Running sum, Floats step, Floats /*correction*/) {
    return ToFloats(kSigned ? sum : AddHalves(sum)) * step;
  }
#endif

  // Both of a strip's vectors, which share one broadcast where there is any.
  LODGER_INLINE static void AddBoth(Running (&sums)[2], const Words (&operands)[2], const Input& x, int line) {
#if LODGER_DOT_PRODUCT && !LODGER_BY_LANE
    const Words levels = SplatWord(x.levels[line]);
    sums[0] = DotProduct(sums[0], operands[0], levels);
    sums[1] = DotProduct(sums[1], operands[1], levels);
#else
    Add(sums[0], operands[0], x, line);
    Add(sums[1], operands[1], x, line);
#endif
  }

  LODGER_INLINE static Floats Accumulate(Floats total, Floats scaled, Floats floor, const Input& x, int group) {
    total = Fma(scaled, Splat(x.scale_then_sums[0]), total);
    if constexpr (kKind.has_floor) total = Fma(floor, Splat(x.scale_then_sums[1 + group]), total);
    return total;
  }
};

}  // namespace
}  // namespace lodger::cpu
