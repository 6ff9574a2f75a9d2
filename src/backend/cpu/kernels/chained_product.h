// The products of full-byte weights and four or more tokens, for a CPU that has no dot product of bytes.
//
// The formula is that of quantized_product.h. Two products of full bytes fill 16 bits, so there each line costs a token
// two multiplications: one for the products, and one to widen them. Here 16-bit numbers are multiplied straight into
// 32 bits, and the spare bits carry a second token. Four tokens form a chain of three links,
//
//   link[j] = level of token j + 256 * level of token j + 1
//
// whose dot products with a row are s[j] = d[j] + 256 * d[j + 1], where d are the tokens' own. Then
//
//   s[0] - 2^8 * s[1] + 2^16 * s[2] = d[0] + 2^24 * d[3]
//
// and since a block's |d| is below 2^19, the low 24 bits are d[0], and the others follow one by one.
#pragma once

#include "backend/cpu/kernels/quantized_product.h"

namespace lodger::cpu {
namespace {

inline constexpr int kChainTokens = 4;
inline constexpr int kLinks = kChainTokens - 1;
static_assert(kLanes == kBlockLines && kQuantizedTileTokens == kChainTokens);

constexpr bool IsChained(Arithmetic kind) { return kind.bias == 128 && kind.groups == 1 && !kind.has_floor; }

// A word's four bytes as 16-bit numbers: the first and the third, and the second and the fourth.
struct EvenAndOdd {
  Words even;
  Words odd;
};

LODGER_INLINE Words AddShorts(Words a, Words b) { return As<Words>(As<HalfWords>(a) + As<HalfWords>(b)); }

LODGER_INLINE EvenAndOdd WidenUnsigned(Words bytes) {
  return {bytes & 0x00ff00ff, As<Words>(As<HalfWords>(bytes) >> 8)};
}

LODGER_INLINE EvenAndOdd WidenSigned(Words bytes) {
  return {As<Words>(As<Shorts>(As<HalfWords>(bytes) << 8) >> 8), As<Words>(As<Shorts>(bytes) >> 8)};
}

// 32 columns of four tokens.
struct ChainBlock {
  static constexpr int kTokens = kChainTokens;
  struct Link {
    uint32_t even[kBlockLines];
    uint32_t odd[kBlockLines];
    uint32_t start;           // cancels the weights' bias
    uint32_t start_in_strip;  // cancels the link's products with itself
  };
  Link links[kLinks];
  float scales[kChainTokens];
  uint32_t padding[2];
};

inline constexpr size_t kChainedTokenBytes = sizeof(ChainBlock) / kChainTokens;
static_assert(kChainedTokenBytes % sizeof(float) == 0, "another input may follow any number of tokens");

LODGER_INLINE void SetLink(ChainBlock::Link& link, EvenAndOdd levels) {
  Store(link.even, levels.even);
  Store(link.odd, levels.odd);
  link.start = Fold(AddHalves(levels.even) + AddHalves(levels.odd), kAdd)[0] * static_cast<uint32_t>(-128);
  link.start_in_strip = -Fold(ShortProducts(levels.even, levels.odd), kAdd)[0];
}

// A tile of one or two tokens keeps the plain blocks. In a chain, the tokens that have not come yet count as zeros.
template <Arithmetic kKind>
void PrepareChained(const float* x, int columns, std::byte* blocks, size_t stride, int slot) {
  using Plain = InputBlock<kKind>;
  static_assert(sizeof(Plain) <= kChainedTokenBytes);
  if (stride < sizeof(ChainBlock)) {
    blocks -= slot * (kChainedTokenBytes - sizeof(Plain));
    return PrepareQuantized<kKind>(x, columns, blocks, stride / kChainedTokenBytes * sizeof(Plain), slot);
  }

  const int place = slot % kChainTokens;
  blocks -= place * kChainedTokenBytes;
  for (int column = 0; column < columns; column += kBlockColumns, blocks += stride) {
    Plain plain;
    PrepareBlock(x + column, plain);
    // The levels of an input that is not finite could be -128, which would overflow into a neighbour.
    const float scale = plain.scale_then_sums[0];
    const EvenAndOdd levels = WidenSigned(__builtin_isfinite(scale) ? Load<Words>(plain.levels) : Words{});
    auto& chain = *reinterpret_cast<ChainBlock*>(blocks);
    if (place == 0) {
      chain = {};
    } else {
      const auto on_top = [](const uint32_t* earlier, Words own) LODGER_LAMBDA {
        return AddShorts(Load<Words>(earlier), As<Words>(As<HalfWords>(own) << 8));
      };
      ChainBlock::Link& link = chain.links[place - 1];
      SetLink(link, {on_top(link.even, levels.even), on_top(link.odd, levels.odd)});
    }
    if (place < kLinks) SetLink(chain.links[place], levels);
    chain.scales[place] = scale;
  }
}

// Calls add(token, scaled) with each token's own dot product times the step.
template <class Add>
LODGER_INLINE void Unchain(const Words (&sums)[kLinks], Floats step, Add add) {
  const auto drop_byte = [](Words value) LODGER_LAMBDA { return As<Words>(As<Ints>(value) >> 8); };
  Words own = drop_byte((sums[0] - ((sums[1] - (sums[2] << 8)) << 8)) << 8);
  LODGER_UNROLL
  for (int token = 0; token < kChainTokens; ++token) {
    add(token, ToFloats(own) * step);
    if (token < kLinks) own = drop_byte(sums[token] - own);
  }
}

// ---- Few tokens ----

template <WeightType kType, int kTokens>
LODGER_INLINE void MultiplyBlock(const std::byte* codes, int part, const typename Unpacker<kType>::Scales* scales,
                                 int block, const ChainBlock* x, float* totals) {
  constexpr int kChains = kTokens / kChainTokens;
  constexpr int kVectors = kAbreast<kTokens>;
  asm volatile("" : "+r"(x));  // or GCC works out each level's address ahead of the loop over panels, and spills them
  Words sums[kChains][kVectors][kLinks];
  const auto each_link = [&](auto visit) LODGER_LAMBDA {
    LODGER_UNROLL
    for (int i = 0; i < kChains * kLinks * kVectors; ++i) {
      const int chain = i / (kLinks * kVectors);
      const int link = i / kVectors % kLinks;
      visit(sums[chain][i % kVectors][link], x[chain].links[link], i % kVectors);
    }
  };
  each_link([](Words& sum, const ChainBlock::Link& link, int) LODGER_LAMBDA { sum = SplatWord(link.start); });
  Repeat<kBlockLines>([&](auto line) LODGER_LAMBDA {
    constexpr int kLine = decltype(line)::value;
    EvenAndOdd weights[kVectors];
    LODGER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] = WidenUnsigned(Unpacker<kType>::template ReadBytes<kLine>(codes, part + v));
    }
    each_link([&](Words& sum, const ChainBlock::Link& link, int v) LODGER_LAMBDA {
      sum += ShortProducts(weights[v].even, SplatWord(link.even[kLine]));
      KeepInRegister(sum);
      sum += ShortProducts(weights[v].odd, SplatWord(link.odd[kLine]));
      KeepInRegister(sum);
    });
  });
  LODGER_UNROLL
  for (int i = 0; i < kChains * kVectors; ++i) {
    const int chain = i / kVectors;
    const int v = i % kVectors;
    Unchain(sums[chain][v], scales[v].step[block], [&](int token, Floats scaled) LODGER_LAMBDA {
      float* total = totals + (chain * kChainTokens + token) * kPanelRows + (part + v) * kLanes;
      Store(total, Fma(scaled, Splat(x[chain].scales[token]), Load<Floats>(total)));
    });
  }
}

// ---- Many tokens ----
//
// Winograd's inner product halves the multiplications again, for additions, which more of a core's units can do:
//
//   w0 * x0 + w1 * x1 = (w0 + x1) * (w1 + x0) - w0 * w1 - x0 * x1
//
// The last two terms belong to the row alone and to the link alone, so they are worked out once. A weight plus a link
// just fits in 16 bits. The products may wrap, which the subtractions undo.

struct ChainedStripBlock {
  EvenAndOdd weights[kBlockLines][2];
  Words own_products[2];
  Floats step[2];
};

[[gnu::noinline]] inline void MultiplyChainedTile(const ChainedStripBlock* w, const ChainBlock* x, int blocks,
                                                  bool first, float* left, float* right, NextStrip& ahead) {
  Floats totals[kChainTokens][2];
  LoadTileTotals(totals, first, left, right);
  for (const ChainedStripBlock* end = w + blocks; w != end; ++w, ++x) {
    ahead.BeforeBlock();
    Words sums[2][kLinks];
    LODGER_UNROLL
    for (int i = 0; i < 2 * kLinks; ++i) {
      sums[i % 2][i / 2] = SplatWord(x->links[i / 2].start_in_strip) - w->own_products[i % 2];
    }
    LODGER_UNROLL
    for (int line = 0; line < kBlockLines; ++line) {
      EvenAndOdd weights[2] = {w->weights[line][0], w->weights[line][1]};
      LODGER_UNROLL
      for (EvenAndOdd& vector : weights) {
        KeepInRegister(vector.even);
        KeepInRegister(vector.odd);
      }
      LODGER_UNROLL
      for (int i = 0; i < 2 * kLinks; ++i) {
        const ChainBlock::Link& link = x->links[i / 2];
        Words& sum = sums[i % 2][i / 2];
        sum += ShortProducts(AddShorts(weights[i % 2].even, SplatWord(link.odd[line])),
                             AddShorts(weights[i % 2].odd, SplatWord(link.even[line])));
        KeepInRegister(sum);
      }
    }
    LODGER_UNROLL
    for (int v = 0; v < 2; ++v) {
      Unchain(sums[v], w->step[v], [&](int token, Floats scaled) LODGER_LAMBDA {
        totals[token][v] = Fma(scaled, Splat(x->scales[token]), totals[token][v]);
      });
    }
  }
  StoreTileTotals(totals, left, right);
}

template <WeightType kType>
struct ChainedStrip : QuantizedStrip<kType> {
  using Plain = QuantizedStrip<kType>;
  using Input = ChainBlock;
  using Block = ChainedStripBlock;
  static constexpr auto kMultiplyTile = MultiplyChainedTile;

  LODGER_INLINE static void UnpackUnit(const std::byte* unit, int part, Block* out, int side) {
    typename Plain::Weights::Scales scales;
    Plain::Weights::ReadScales(unit, part, scales);
    for (int block = 0; block < Plain::kUnitBlocks; ++block, ++out) {
      typename Plain::Block plain;
      Plain::UnpackBlock(unit, part, scales, block, plain, 0);
      Words own_products = {};
      LODGER_UNROLL
      for (int line = 0; line < kBlockLines; ++line) {
        const EvenAndOdd weights = WidenSigned(plain.operand[line][0]);
        own_products += ShortProducts(weights.even, weights.odd);
        out->weights[line][side].even = weights.even;
        out->weights[line][side].odd = weights.odd;
      }
      out->own_products[side] = own_products;
      out->step[side] = plain.step[0][0];
    }
  }
};

}  // namespace
}  // namespace lodger::cpu
