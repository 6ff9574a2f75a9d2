#include "cuda/emulation/warp_instructions.h"

#include <bit>

#include "base/half.h"

namespace lodger::emulation {
namespace {

void ShuffleXor(Registers* lanes) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    lanes[lane].out[0] = lanes[(lane ^ lanes[lane].in[1]) % kWarpSize].in[0];
  }
}

// Lanes 8i to 8i + 7 give the rows of matrix i, and each four consecutive lanes receive one row of every matrix.
void LoadMatrices(Registers* lanes) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    for (uint32_t i = 0; i < 4; ++i) lanes[lane].out[i] = lanes[8 * i + lane / 4].in[lane % 4];
  }
}

struct Cell {
  int row;
  int column;
};

// Each shape follows its section "Matrix Fragments for mma.SHAPE" of the manual, which gives the cell of a lane's
// element i by the lane's group, which is its number over 4, and by the remainder.

struct Bytes {
  using Element = int16_t;
  using Sum = int32_t;
  static constexpr int kPerRegister = 4;
  static Element At(const uint32_t* words, int i) { return static_cast<int8_t>(words[i / 4] >> (i % 4 * 8)); }
  static uint32_t Add(uint32_t c, Sum sum) { return c + sum; }  // it wraps, without .satfinite
};

struct Halves {
  using Element = float;
  using Sum = float;
  static constexpr int kPerRegister = 2;
  static Element At(const uint32_t* words, int i) { return HalfToFloat(words[i / 2] >> (i % 2 * 16) & 0xffff); }
  static uint32_t Add(uint32_t c, Sum sum) { return std::bit_cast<uint32_t>(std::bit_cast<float>(c) + sum); }
};

struct M8N8K16S8 : Bytes {
  static constexpr int kM = 8, kK = 16;
  static Cell A(int group, int t, int i) { return {group, t * 4 + i}; }
  static Cell B(int group, int t, int i) { return {t * 4 + i, group}; }
};

struct M16N8K16S8 : Bytes {
  static constexpr int kM = 16, kK = 16;
  static Cell A(int group, int t, int i) { return {i < 4 ? group : group + 8, t * 4 + (i & 3)}; }
  static Cell B(int group, int t, int i) { return {t * 4 + i, group}; }
};

struct M16N8K32S8 : Bytes {
  static constexpr int kM = 16, kK = 32;
  static Cell A(int group, int t, int i) {
    return {i < 4 || (i >= 8 && i < 12) ? group : group + 8, t * 4 + (i & 3) + (i < 8 ? 0 : 16)};
  }
  static Cell B(int group, int t, int i) { return {t * 4 + (i & 3) + (i < 4 ? 0 : 16), group}; }
};

struct M16N8K8F16 : Halves {
  static constexpr int kM = 16, kK = 8;
  static Cell A(int group, int t, int i) { return {i < 2 ? group : group + 8, t * 2 + (i & 1)}; }
  static Cell B(int group, int t, int i) { return {t * 2 + i, group}; }
};

struct M16N8K16F16 : Halves {
  static constexpr int kM = 16, kK = 16;
  static Cell A(int group, int t, int i) {
    return {i < 2 || (i >= 4 && i < 6) ? group : group + 8, t * 2 + (i & 1) + (i < 4 ? 0 : 8)};
  }
  static Cell B(int group, int t, int i) { return {t * 2 + (i & 1) + (i < 2 ? 0 : 8), group}; }
};

// The same for every shape; those of 8 rows have only two elements.
Cell Accumulator(int group, int t, int i) { return {i < 2 ? group : group + 8, t * 2 + (i & 1)}; }

template <class Shape>
void Mma(Registers* lanes) {
  constexpr int kN = 8;
  constexpr int kOfA = Shape::kM * Shape::kK / kWarpSize;
  constexpr int kOfB = Shape::kK * kN / kWarpSize;
  constexpr int kOfC = Shape::kM * kN / kWarpSize;
  typename Shape::Element a[Shape::kM][Shape::kK];
  typename Shape::Element b[Shape::kK][kN];
  for (int lane = 0; lane < 32; ++lane) {
    const uint32_t* in = lanes[lane].in;
#pragma GCC unroll 16
    for (int i = 0; i < kOfA; ++i) {
      const Cell cell = Shape::A(lane / 4, lane % 4, i);
      a[cell.row][cell.column] = Shape::At(in, i);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kOfB; ++i) {
      const Cell cell = Shape::B(lane / 4, lane % 4, i);
      b[cell.row][cell.column] = Shape::At(in + kOfA / Shape::kPerRegister, i);
    }
  }
  typename Shape::Sum product[Shape::kM][kN] = {};
  for (int row = 0; row < Shape::kM; ++row) {
    for (int k = 0; k < Shape::kK; ++k) {
      for (int column = 0; column < kN; ++column) {
        product[row][column] += static_cast<typename Shape::Element>(a[row][k] * b[k][column]);
      }
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    const uint32_t* c = lanes[lane].in + (kOfA + kOfB) / Shape::kPerRegister;
    for (int i = 0; i < kOfC; ++i) {
      const Cell cell = Accumulator(lane / 4, lane % 4, i);
      lanes[lane].out[i] = Shape::Add(c[i], product[cell.row][cell.column]);
    }
  }
}

}  // namespace

const WarpInstruction kShuffleXor = {"shfl.bfly", 30, ShuffleXor};
const WarpInstruction kLoadMatrices = {"ldmatrix", 75, LoadMatrices};
const WarpInstruction kMmaM8N8K16S8 = {"mma.m8n8k16.s8", 75, Mma<M8N8K16S8>};
const WarpInstruction kMmaM16N8K16S8 = {"mma.m16n8k16.s8", 80, Mma<M16N8K16S8>};
const WarpInstruction kMmaM16N8K32S8 = {"mma.m16n8k32.s8", 80, Mma<M16N8K32S8>};
const WarpInstruction kMmaM16N8K8F16 = {"mma.m16n8k8.f16", 75, Mma<M16N8K8F16>};
const WarpInstruction kMmaM16N8K16F16 = {"mma.m16n8k16.f16", 80, Mma<M16N8K16F16>};

}  // namespace lodger::emulation
