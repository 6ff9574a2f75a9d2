// Gathers the kernels into a set. The including file has defined, for its instruction set:
//
//   LODGER_DOT_PRODUCT, kAccumulators, kQuantizedTileTokens, kFloatTileTokens, LODGER_UNROLL_IF_FAST
//   Fma, and Max and Min, which give their second argument if either is NaN
//   LoadHalves, SplatHalf, StoreHalves, LoadHalfWords (unsigned), LoadBytes (signed), StoreBytes (the low ones)
//   LookUp: each byte, below 16, picks a byte of the table
//   PairProducts (unsigned by signed bytes) and SignedPairProducts, summed in pairs into 16 bits; AddHalves widens them
//   DotProduct: adds four products of unsigned and signed bytes; DotProductWith spreads its last argument itself
//   SplatWordAgain, a broadcast that is not merged with an equal one, and KeepInRegister: hints that change no value
#pragma once

#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/float_product.h"
#include "backend/cpu/kernels/quantized_product.h"
#include "backend/cpu/kernels/rows.h"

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
  } else {
    constexpr Arithmetic kKind = Unpacker<kType>::kArithmetic;
    return {PrepareQuantized<kKind>,
            sizeof(InputBlock<kKind>),
            {MultiplyFewQuantized<kType, 1>, MultiplyFewQuantized<kType, 2>, MultiplyFewQuantized<kType, 4>,
             MultiplyFewQuantized<kType, 8>},
            MultiplyMany<QuantizedStrip<kType>>,
            kQuantizedTileTokens};
  }
}

template <size_t... kType>
consteval KernelSet AllKernels(std::index_sequence<kType...> /*types*/) {
  return {{MatrixKernelsFor<static_cast<WeightType>(kType)>()...},
          {{StoreState<HalfCache>, AttendSpan<HalfCache>}, {StoreState<ByteCache>, AttendSpan<ByteCache>}},
          Finish,
          MergePartials,
          ConcludePartial,
          RmsNorm,
          Rotate,
          Elementwise,
          DecodeHalf};
}

consteval KernelSet AllKernels() { return AllKernels(std::make_index_sequence<kWeightFormats.size()>()); }

}  // namespace
}  // namespace lodger::cpu
