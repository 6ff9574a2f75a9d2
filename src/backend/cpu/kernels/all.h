// Gathers the kernels into a set. The including file has defined, for its instruction set:
//
//   LODGER_DOT_PRODUCT, kAccumulators, kFewSums, kQuantizedTileTokens, kFloatTileTokens, LODGER_UNROLL_IF_FAST
//   Fma, and Max and Min, which give their second argument if either is NaN
//   LoadHalves, SplatHalf, StoreHalves, LoadHalfWords (unsigned), LoadBytes (signed), StoreBytes (the low ones)
//   LookUp: each byte, below 16, picks a byte of the table
//   PairProducts (unsigned by signed bytes) and SignedPairProducts, summed in pairs into 16 bits; AddHalves widens them
//   DotProduct: adds four products of unsigned and signed bytes; DotProductWith spreads one of some words itself
//   SplatWordAgain, a broadcast that is not merged with an equal one, and KeepInRegister: hints that change no value
//
// and it may have set these:
//
//   LODGER_BY_LANE: products take a lane of a register, not a broadcast. The file then defines FmaWith too, and the
//     hints LoadAgain and HoldLoads.
//   LODGER_JOINS_NIBBLES: JoinNibbles makes each byte of one nibble from each of its arguments.
//   LODGER_SIGNED_BYTES: both bytes of a product are signed. With no dot product, LongProducts and AddLongProducts give
//     each product 16 bits of its own, SplatOneOf spreads their input, and AddNeighbours adds lanes in pairs.
//   LODGER_MATRIX_PRODUCT: MatrixProduct adds the products of 2 x 8 unsigned and 8 x 2 signed bytes.
//   LODGER_SHORT_PRODUCT: ShortProducts multiplies signed 16-bit numbers, and sums them in pairs into 32 bits.
//   LODGER_PREFETCH_IN_TILE: tiles prefetch between their blocks. Only x86 has been timed with that.
#pragma once

#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/float_product.h"
#include "backend/cpu/kernels/quantized_product.h"
#include "backend/cpu/kernels/recurrent.h"
#include "backend/cpu/kernels/rows.h"
#if LODGER_MATRIX_PRODUCT
#include "backend/cpu/kernels/paired_product.h"
#elif LODGER_SHORT_PRODUCT
#include "backend/cpu/kernels/chained_product.h"
#endif

namespace lodger::cpu {
namespace {

template <WeightType kType>
consteval MatrixKernels MatrixKernelsFor() {
  if constexpr (FormatOf(kType).is_float()) {
    return {PrepareFloats,
            sizeof(FloatInputBlock),
            {MultiplyFewFloats<kType, 1>, MultiplyFewFloats<kType, 2>, MultiplyFewFloats<kType, 4>,
             MultiplyFewFloats<kType, 8>},
            MultiplyMany<FloatStrip<kType>>,
            kFloatTileTokens};
#if LODGER_SHORT_PRODUCT
  } else if constexpr (IsChained(Unpacker<kType>::kArithmetic)) {
    return {PrepareChained<Unpacker<kType>::kArithmetic>,
            kChainedTokenBytes,
            {MultiplyFewQuantized<kType, 1>, MultiplyFewQuantized<kType, 2>, MultiplyFewQuantized<kType, 4, ChainBlock>,
             MultiplyFewQuantized<kType, 8, ChainBlock>},
            MultiplyMany<ChainedStrip<kType>>,
            kChainTokens};
#endif
  } else {
    constexpr Arithmetic kKind = Unpacker<kType>::kArithmetic;
#if LODGER_MATRIX_PRODUCT
    return {PreparePaired<kKind>,
            kPairedTokenBytes<kKind>,
            {MultiplyFewQuantized<kType, 1>, MultiplyFewPaired<kType, 2>, MultiplyFewPaired<kType, 4>,
             MultiplyFewPaired<kType, 8>},
            MultiplyMany<PairedStrip<kType>>,
            kQuantizedTileTokens};
#else
    return {PrepareQuantized<kKind>,
            sizeof(InputBlock<kKind>),
            {MultiplyFewQuantized<kType, 1>, MultiplyFewQuantized<kType, 2>, MultiplyFewQuantized<kType, 4>,
             MultiplyFewQuantized<kType, 8>},
            MultiplyMany<QuantizedStrip<kType>>,
            kQuantizedTileTokens};
#endif
  }
}

template <size_t... kType>
consteval KernelSet AllKernels(std::index_sequence<kType...> /*types*/) {
  return {{MatrixKernelsFor<static_cast<WeightType>(kType)>()...},
          {{StoreState<HalfCache>, AttendSpan<HalfCache>}, {StoreState<ByteCache>, AttendSpan<ByteCache>}},
          Finish,
          MergePartials,
          ConcludePartial,
          Rotate,
          Normalise,
          ActivateRow,
          MultiplyRows,
          AddRows,
          Accumulate,
          Convolve,
          Scan,
          DecodeHalf};
}

consteval KernelSet AllKernels() { return AllKernels(std::make_index_sequence<kWeightFormats.size()>()); }

}  // namespace
}  // namespace lodger::cpu
