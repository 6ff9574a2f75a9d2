// The quantised products for a CPU that multiplies 2 rows by 2 tokens, 8 columns deep, in one instruction.
//
// The formula is that of quantized_product.h. A vector of sums holds row 0 for tokens a and b, then row 1 for both.
// Steps, floors and the input's scales are repeated to match, so totals are sorted by token only when they leave.
#pragma once

#include "backend/cpu/kernels/quantized_product.h"

namespace lodger::cpu {
namespace {

inline constexpr int kLinePairs = kBlockLines / 2;

// A pair is this line and the next but one: those lie at the same bits of their packed lines.
constexpr int FirstLineOf(int pair) { return pair / 2 * 4 + pair % 2; }

// The lanes of a and b in turn: the first half of them, or the second.
template <class Vector>
LODGER_INLINE Vector Zip(Vector a, Vector b, int half) {
  return half == 0 ? __builtin_shufflevector(a, b, 0, 4, 1, 5) : __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

LODGER_INLINE Floats Twice(Floats rows, int half) { return Zip(rows, rows, half); }

// Turns the totals of two tokens into those of the first two rows and of the last two.
LODGER_INLINE void SortByRow(Floats& a, Floats& b) {
  const Floats first = Zip(a, b, 0);
  b = Zip(a, b, 1);
  a = first;
}

LODGER_INLINE void SortByToken(Floats& a, Floats& b) {
  const Floats first = __builtin_shufflevector(a, b, 0, 2, 4, 6);
  b = __builtin_shufflevector(a, b, 1, 3, 5, 7);
  a = first;
}

// 32 columns of two tokens.
template <Arithmetic kKind>
struct PairBlock {
  static constexpr int kTokens = 2;
  static constexpr int kFloats = sizeof(InputBlock<kKind>::scale_then_sums) / sizeof(float);
  Words levels[kLinePairs];  // a pair of lines for one token, then for the other
  Words start[kKind.groups];
  Floats scale_then_sums[kFloats];
};

template <Arithmetic kKind>
inline constexpr size_t kPairedTokenBytes = sizeof(PairBlock<kKind>) / 2;

// A token that is alone in its tile keeps the plain blocks, which are smaller.
template <Arithmetic kKind>
void PreparePaired(const float* x, int columns, std::byte* blocks, size_t stride, int slot) {
  static_assert(sizeof(InputBlock<kKind>) <= kPairedTokenBytes<kKind>);
  if (stride == kPairedTokenBytes<kKind>)
    return PrepareQuantized<kKind>(x, columns, blocks, sizeof(InputBlock<kKind>), 0);

  const int side = slot % 2;
  const auto put_twice = [side](void* vector, auto value) LODGER_LAMBDA {
    for (int lane = side; lane < kLanes; lane += 2) Store(static_cast<std::byte*>(vector) + 4 * lane, value);
  };
  blocks -= side * kPairedTokenBytes<kKind>;
  for (int column = 0; column < columns; column += kBlockColumns, blocks += stride) {
    InputBlock<kKind> block;
    PrepareBlock(x + column, block);
    auto& both = *reinterpret_cast<PairBlock<kKind>*>(blocks);
    LODGER_UNROLL
    for (int pair = 0; pair < kLinePairs; ++pair) {
      const uint32_t* lines = block.levels + FirstLineOf(pair);
      Store(reinterpret_cast<std::byte*>(&both.levels[pair]) + 8 * side, lines[0] | uint64_t{lines[2]} << 32);
    }
    for (int g = 0; g < kKind.groups; ++g) put_twice(&both.start[g], block.start[g]);
    for (int i = 0; i < both.kFloats; ++i) put_twice(&both.scale_then_sums[i], block.scale_then_sums[i]);
  }
}

// ---- Few tokens ----

// Two of a vector's rows, for a pair of lines.
template <WeightType kType, int kPair>
LODGER_INLINE Words ReadRowPair(const std::byte* codes, int part, int half) {
  using Weights = Unpacker<kType>;
  constexpr int kLine = FirstLineOf(kPair);
  if constexpr (Weights::kFormat.code_bits == 4) {
    // Zipping before unpacking serves two pairs at once. The array never reaches memory.
    constexpr int kAt = kLine / 2 * kLineBytes;
    const std::byte* lines = codes + kAt + kVectorBytes * part;
    std::byte zipped[Weights::kUnit.block_bytes];
    Store(zipped + kAt, Zip(Load<Words>(lines), Load<Words>(lines + kLineBytes), half));
    return Weights::template ReadBytes<kLine>(zipped, 0);
  } else {
    return Zip(Weights::template ReadBytes<kLine>(codes, part), Weights::template ReadBytes<kLine + 2>(codes, part),
               half);
  }
}

template <WeightType kType, int kTokens>
LODGER_INLINE void MultiplyBlock(const std::byte* codes, int part, const typename Unpacker<kType>::Scales* scales,
                                 int block, const PairBlock<Unpacker<kType>::kArithmetic>* x, float* totals) {
  using Weights = Unpacker<kType>;
  static constexpr Arithmetic kKind = Weights::kArithmetic;
  constexpr int kGroupPairs = kLinePairs / kKind.groups;
  constexpr int kVectors = kAbreast<kTokens>;
  using Sum = GroupSum<kKind>;
  asm volatile("" : "+r"(x));  // or the input is loaded ahead of the loop over panels, and spilt
  Repeat<kKind.groups>([&](auto group) LODGER_LAMBDA {
    constexpr int kGroup = decltype(group)::value;
    Words sums[kVectors][kTokens];  // for each pair of tokens, both pairs of rows
    LODGER_UNROLL
    for (int i = 0; i < kVectors * kTokens; ++i) {
      sums[i / kTokens][i % kTokens] = LoadAgain(x[i % kTokens / 2].start[kGroup]);
    }
    Repeat<kGroupPairs>([&](auto index) LODGER_LAMBDA {
      constexpr int kPair = kGroup * kGroupPairs + decltype(index)::value;
      if constexpr (kPair == kLinePairs / 2) HoldLoads();
      LODGER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Words rows[2] = {ReadRowPair<kType, kPair>(codes, part + v, 0),
                               ReadRowPair<kType, kPair>(codes, part + v, 1)};
        LODGER_UNROLL
        for (int i = 0; i < kTokens; ++i) sums[v][i] = MatrixProduct(sums[v][i], rows[i % 2], x[i / 2].levels[kPair]);
      }
    });
    const int index = block * kKind.groups + kGroup;
    Floats results[kVectors][kTokens];
    const auto total_at = [&](int v, int i) LODGER_LAMBDA { return totals + i * kPanelRows + (part + v) * kLanes; };
    LODGER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      LODGER_UNROLL
      for (int i = 0; i < kTokens; ++i) {
        const Floats* factors = x[i / 2].scale_then_sums;
        const Floats step = Twice(scales[v].step[index], i % 2);
        results[v][i] =
            Fma(Sum::Scaled(sums[v][i], step, Sum::Correction(step)), factors[0], Load<Floats>(total_at(v, i)));
        if constexpr (kKind.has_floor) {
          results[v][i] = Fma(Twice(scales[v].floor[index], i % 2), factors[1 + kGroup], results[v][i]);
        }
      }
    }
    LODGER_UNROLL
    for (int i = 0; i < kVectors * kTokens; ++i)
      Store(total_at(i / kTokens, i % kTokens), results[i / kTokens][i % kTokens]);
  });
}

template <WeightType kType, int kTokens>
void MultiplyFewPaired(const ProductArgs& args) {
  MultiplyFewQuantized<kType, kTokens, PairBlock<Unpacker<kType>::kArithmetic>>(args);
  float* totals = args.totals;
  for (int pairs = args.panels.count * kTokens / 2; pairs > 0; --pairs, totals += 2 * kPanelRows) {
    for (int row = 0; row < kPanelRows; row += kLanes) {
      auto a = Load<Floats>(totals + row);
      auto b = Load<Floats>(totals + kPanelRows + row);
      SortByToken(a, b);
      Store(totals + row, a);
      Store(totals + kPanelRows + row, b);
    }
  }
}

// ---- Many tokens ----

inline constexpr int kStripRowPairs = kLanes;  // in two vectors

template <Arithmetic kKind>
struct PairedStripBlock {
  Words operand[kLinePairs][kStripRowPairs];
  Floats step[kKind.groups][kStripRowPairs];
  Floats correction[kKind.groups][kStripRowPairs];
  Floats floor[kKind.groups][kStripRowPairs];
};

// Sums and totals take 24 of the 32 registers, so the tile holds the compiler to the order that is written here.
inline constexpr int kTokenPairs = kQuantizedTileTokens / 2;
using TileSums = Words[kStripRowPairs][kTokenPairs];
using TileTotals = Floats[kQuantizedTileTokens][2];

// Weights are loaded a step before their use, for the cores that run in order.
template <Arithmetic kKind>
LODGER_INLINE void SumGroup(const PairedStripBlock<kKind>& w, const PairBlock<kKind>* x, int group, TileSums& sums) {
  constexpr int kGroupPairs = kLinePairs / kKind.groups;
  const int first = group * kGroupPairs;
  const int last = first + kGroupPairs - 1;
  Words rows = w.operand[first][0];
  Words levels[kTokenPairs];
  LODGER_UNROLL
  for (int t = 0; t < kTokenPairs; ++t) {
    levels[t] = x[t].levels[first];
    LODGER_UNROLL
    for (int r = 0; r < kStripRowPairs; ++r) sums[r][t] = LoadAgain(x[t].start[group]);
  }
  LODGER_UNROLL
  for (int i = 0; i < kGroupPairs * kStripRowPairs; ++i) {
    const int pair = first + i / kStripRowPairs;
    const int r = i % kStripRowPairs;
    const bool last_rows = r + 1 == kStripRowPairs;
    const Words next_rows = last_rows ? w.operand[Least(pair + 1, last)][0] : w.operand[pair][r + 1];
    LODGER_UNROLL
    for (int t = 0; t < kTokenPairs; ++t) sums[r][t] = MatrixProduct(sums[r][t], rows, levels[t]);
    LODGER_UNROLL
    for (int t = 0; t < kTokenPairs; ++t) HoldLoads(sums[r][t]);
    if (pair < last && last_rows) {
      LODGER_UNROLL
      for (int t = 0; t < kTokenPairs; ++t) levels[t] = x[t].levels[pair + 1];
    }
    rows = next_rows;
  }
}

// Adds rows[r] * the input's factor to every total.
template <Arithmetic kKind, class Rows>
LODGER_INLINE void AddToTile(Rows rows, const PairBlock<kKind>* x, int factor, TileTotals& totals) {
  LODGER_UNROLL
  for (int i = 0; i < kStripRowPairs * kTokenPairs; ++i) {
    const int r = i / kTokenPairs;
    const int t = i % kTokenPairs;
    Floats& total = totals[2 * t + r % 2][r / 2];
    total = Fma(rows(r, t), x[t].scale_then_sums[factor], total);
  }
  HoldLoadsForTile(totals);
}

template <Arithmetic kKind>
[[gnu::noinline]] void MultiplyPairedTile(const PairedStripBlock<kKind>* w, const PairBlock<kKind>* x, int blocks,
                                          bool first, float* left, float* right, NextStrip& ahead) {
  TileTotals totals;
  LoadTileTotals(totals, first, left, right);
  LODGER_UNROLL
  for (int i = 0; i < kQuantizedTileTokens; ++i) SortByRow(totals[i / 2 * 2][i % 2], totals[i / 2 * 2 + 1][i % 2]);
  for (const PairedStripBlock<kKind>* end = w + blocks; w != end; ++w, x += kTokenPairs) {
    ahead.BeforeBlock();
    LODGER_UNROLL
    for (int g = 0; g < kKind.groups; ++g) {
      TileSums sums;
      SumGroup(*w, x, g, sums);
      Floats scaled[kStripRowPairs][kTokenPairs];
      LODGER_UNROLL
      for (int r = 0; r < kStripRowPairs; ++r) {
        LODGER_UNROLL
        for (int t = 0; t < kTokenPairs; ++t) {
          scaled[r][t] = GroupSum<kKind>::Scaled(sums[r][t], w->step[g][r], LoadAgain(w->correction[g][r]));
        }
        LODGER_UNROLL
        for (Floats& value : scaled[r]) HoldLoads(value);
      }
      AddToTile([&](int r, int t) LODGER_LAMBDA { return scaled[r][t]; }, x, 0, totals);
      if constexpr (kKind.has_floor)
        AddToTile([&](int r, int) LODGER_LAMBDA { return w->floor[g][r]; }, x, 1 + g, totals);
    }
  }
  LODGER_UNROLL
  for (int i = 0; i < kQuantizedTileTokens; ++i) SortByToken(totals[i / 2 * 2][i % 2], totals[i / 2 * 2 + 1][i % 2]);
  StoreTileTotals(totals, left, right);
}

template <WeightType kType>
struct PairedStrip : QuantizedStrip<kType> {
  using Plain = QuantizedStrip<kType>;
  using Plain::kKind;
  using Input = PairBlock<kKind>;
  using Block = PairedStripBlock<kKind>;
  static constexpr auto kMultiplyTile = MultiplyPairedTile<kKind>;

  LODGER_INLINE static void UnpackUnit(const std::byte* unit, int part, Block* out, int side) {
    typename Plain::Weights::Scales scales;
    Plain::Weights::ReadScales(unit, part, scales);
    for (int block = 0; block < Plain::kUnitBlocks; ++block, ++out) {
      StripBlock<kKind> plain;
      Plain::UnpackBlock(unit, part, scales, block, plain, 0);
      LODGER_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int r = 2 * side + half;
        LODGER_UNROLL
        for (int pair = 0; pair < kLinePairs; ++pair) {
          out->operand[pair][r] =
              Zip(plain.operand[FirstLineOf(pair)][0], plain.operand[FirstLineOf(pair) + 2][0], half);
        }
        LODGER_UNROLL
        for (int g = 0; g < kKind.groups; ++g) {
          out->step[g][r] = Twice(plain.step[g][0], half);
          out->correction[g][r] = Twice(plain.correction[g][0], half);
          if constexpr (kKind.has_floor) out->floor[g][r] = Twice(plain.floor[g][0], half);
        }
      }
    }
  }
};

}  // namespace
}  // namespace lodger::cpu
