#include <gtest/gtest.h>

#include <cfenv>
#include <random>

#include "cuda/emulation/fenced_memory.h"
#include "cuda/emulation/ptx.h"

namespace lodger::emulation {
namespace {

#if defined(__SANITIZE_ADDRESS__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED __has_feature(address_sanitizer)
#else
#define SANITIZED false
#endif

template <class Kernel>
Fault Launch(Grid grid, Kernel kernel) {
  void* const parameters[] = {&kernel};
  grid.kernel = [](void* const* given) { (*static_cast<Kernel*>(given[0]))(); };
  grid.parameters = parameters;
  return Run(grid);
}

#define EXPECT_FAULT(launch, expected_kind, words)                                         \
  do {                                                                                     \
    const Fault fault = launch;                                                            \
    EXPECT_EQ(fault.kind, FaultKind::expected_kind) << fault.message;                      \
    EXPECT_NE(std::string(fault.message).find(words), std::string::npos) << fault.message; \
  } while (false)

TEST(Emulation, RunsEachThreadOnceInAnOrderThatTheSeedPicks) {
  const auto order = [](uint64_t seed) {
    std::vector<uint32_t> visits;
    visits.reserve(size_t{24} * 128);
    Launch({.blocks = {4, 3, 2}, .threads = 128, .seed = seed}, [&] {
      visits.push_back(((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x);
    });
    return visits;
  };
  EXPECT_EQ(order(1), order(1));
  EXPECT_NE(order(1), order(2));
  for (uint64_t seed = 0; seed < 8; ++seed) {
    std::vector<int> counts(size_t{24} * 128);
    for (const uint32_t visit : order(seed)) ++counts.at(visit);
    EXPECT_EQ(counts, std::vector<int>(counts.size(), 1));
  }
}

TEST(Emulation, AMissingBarrierGivesWrongResultsWithEverySeed) {
  const auto mistakes = [](uint64_t seed, int missing) {
    int wrong = 0;
    Launch({.threads = 128, .seed = seed}, [&] {
      LODGER_STATIC_SHARED(unsigned, words, 128);
      for (unsigned round = 0; round < 2; ++round) {
        words[threadIdx.x] = round * 1000 + threadIdx.x;
        if (missing != 1) __syncthreads();
        wrong += words[threadIdx.x ^ 32] != round * 1000 + (threadIdx.x ^ 32);
        if (missing != 2) __syncthreads();
      }
    });
    return wrong;
  };
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(mistakes(seed, 0), 0);
    EXPECT_GT(mistakes(seed, 1), 0);
    EXPECT_GT(mistakes(seed, 2), 0);
  }
}

TEST(Emulation, ThreadsThatDoNotWaitTogetherAreAFault) {
  const auto skipped_from = [](unsigned first) {
    return Launch({.threads = 128}, [&] {
      if (threadIdx.x < first) __syncthreads();
    });
  };
  EXPECT_FAULT(skipped_from(127), kDivergence, "the kernel's end");
  EXPECT_FAULT(skipped_from(96), kDivergence, "__syncthreads (emulation_test.cpp:");
  const auto two_barriers = [] {
    if (threadIdx.x < 64) __syncthreads();
    if (threadIdx.x >= 64) __syncthreads();
  };
  EXPECT_FAULT(Launch({.threads = 128}, two_barriers), kDivergence, "__syncthreads");
  EXPECT_FAULT(Launch({}, [] { return threadIdx.x % 2 ? __shfl_xor_sync(~0U, 1U, 2) : 0; }), kDivergence, "shfl");
  EXPECT_FAULT(skipped_from(128), kNone, "");
}

TEST(Emulation, EachBlockFindsNaNInSharedMemory) {
  int found = 0;
  Launch({.blocks = {3, 1, 1}, .dynamic_shared_bytes = 128}, [&] {
    LODGER_STATIC_SHARED(float, values, 32);
    unsigned& word = cuda::ptx::DynamicShared()[threadIdx.x];
    found += std::isnan(values[threadIdx.x]) && std::isnan(cuda::ptx::CvtF32F16(word >> 16)) &&
             std::isnan(BrainToFloat(word));
    values[threadIdx.x] = 0;
    word = 0;
  });
  EXPECT_EQ(found, 3 * 32);
}

TEST(Emulation, AnAccessOutOfBoundsIsAFault) {
  const FencedMemory memory(400);
  const auto store = [&](unsigned index) {
    return Launch({}, [&] { reinterpret_cast<unsigned*>(memory.data())[index] = 0; });
  };
  EXPECT_FAULT(store(99), kNone, "");
  for (const unsigned index : {100U, 1U << 20, ~0U}) EXPECT_FAULT(store(index), kIllegalAddress, "outside");
  const auto past_shared = [] { cuda::ptx::DynamicShared()[threadIdx.x + 1] = 0; };
  EXPECT_FAULT(Launch({.dynamic_shared_bytes = 128}, past_shared), kIllegalAddress, "thread 31 of block (0, 0, 0)");
}

TEST(Emulation, AMisalignedVectorIsAFault) {
  const FencedMemory memory(64);
  const auto load = [&](size_t offset) {
    return Launch({}, [&] { return __ldg(reinterpret_cast<const uint4*>(memory.data() + offset)).x; });
  };
  EXPECT_FAULT(load(16), kNone, "");
  if (SANITIZED) {
    EXPECT_DEATH(load(8), "misaligned address");
  } else {
    EXPECT_FAULT(load(8), kMisalignedAddress, "misaligned");
  }
}

TEST(Emulation, AKernelIgnoresAndKeepsTheCallersRounding) {
  const volatile float tiny = 0x1p-30F;
  volatile float inside = 0;
  std::fesetround(FE_UPWARD);
  Launch({}, [&] { inside = 1 + tiny; });
  const volatile float after = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(inside == 1 && after > 1);
}

TEST(Emulation, ShufflesStayWithinAWarp) {
  int right = 0;
  Launch({.threads = 128}, [&] {
    for (unsigned mask = 0; mask < 32; ++mask) {
      const bool same = __shfl_xor_sync(~0U, threadIdx.x, mask) == (threadIdx.x ^ mask);
      right += same;
    }
  });
  EXPECT_EQ(right, 128 * 32);
}

TEST(Emulation, LdMatrixSpreadsEachRowOverFourLanes) {
  unsigned got[32][4] = {};
  Launch({}, [&] {
    LODGER_STATIC_SHARED(unsigned, words, 128);
    for (unsigned i = threadIdx.x; i < 128; i += 32) words[i] = i;
    __syncthreads();
    cuda::ptx::LdMatrixX4(got[threadIdx.x], words + 4 * threadIdx.x);
  });
  // With the rows in order, a matrix is 32 words, of which each lane gets one.
  for (unsigned word = 0; word < 128; ++word) EXPECT_EQ(got[word % 32][word / 32], word);
  const uint4 global = {};
  EXPECT_FAULT(Launch({}, [&] { cuda::ptx::LdMatrixX4(got[0], &global); }), kIllegalAddress, "outside shared memory");
}

TEST(Emulation, ScalarInstructions) {
  EXPECT_EQ(__dp4a(0x01ff7f80, 0x0203047f, 10), 10 + 1 * 2 - 1 * 3 + 127 * 4 - 128 * 127);
  EXPECT_EQ(__dp4a(INT32_MIN + 0x808080, INT32_MIN + 0x808080, -1), 4 * 128 * 128 - 1);
  EXPECT_EQ(cuda::ptx::Prmt(0x33221100, 0x77665544, 0xffff0527), 0x00552277U);
  EXPECT_EQ(cuda::ptx::Prmt(0x0000807f, 0xf0000000, 0x1f98), 0x80ffff00U);
  EXPECT_EQ(cuda::ptx::CvtRnF16F32(1 + 0x1p-11F), 0x3c00);
  EXPECT_EQ(cuda::ptx::CvtRnF16F32(1 + 0x3p-11F), 0x3c02);
  EXPECT_EQ(cuda::ptx::CvtRnF16F32(-65520), 0xfc00);
  EXPECT_EQ(cuda::ptx::CvtF32F16(1), 0x1p-24F);
  unsigned word = 5;
  EXPECT_EQ(atomicAdd(&word, 2), 5U);
  EXPECT_EQ(word, 7U);
}

// The emulation follows the manual's formulas, and this their geometry. A register holds a tile of 8 rows of 16 bytes,
// whose words the lanes take in reading order. The tiles of A go down and then across, and B is held transposed.
template <class Sum, class Instruction>
void ExpectProduct(int architecture, int rows, int depth, Instruction instruction) {
  constexpr int kPerWord = std::is_integral_v<Sum> ? 4 : 2;
  std::mt19937 random(rows + depth);
  int a[16][32], b[8][32], c[16][8];
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 32; ++k) {
      for (int* cell : {&a[row][k], &b[row % 8][k], &c[row][k % 8]}) *cell = static_cast<int8_t>(random());
    }
  }
  const auto word = [](const int (*matrix)[32], int down, int across) {
    const int* first = &matrix[8 * down + threadIdx.x / 4][(4 * across + threadIdx.x % 4) * kPerWord];
    unsigned packed = 0;
    for (int i = 0; i < kPerWord; ++i) {
      packed |= (kPerWord == 4 ? first[i] & 0xffU : FloatToHalf(static_cast<float>(first[i]))) << (32 / kPerWord * i);
    }
    return packed;
  };
  Sum d[16][8] = {};
  const auto kernel = [&] {
    const unsigned row = threadIdx.x / 4, column = threadIdx.x % 4 * 2;
    const unsigned of_a[] = {word(a, 0, 0), word(a, 1, 0), word(a, 0, 1), word(a, 1, 1)};
    const unsigned of_b[] = {word(b, 0, 0), word(b, 0, 1)};
    Sum sums[4];
    for (int i = 0; i < 4; ++i) sums[i] = static_cast<Sum>(c[row + (i < 2 ? 0 : 8)][column + i % 2]);
    instruction(sums, of_a, of_b);
    for (int i = 0; i < 4; ++i) d[row + i / 2 * 8][column + i % 2] = sums[i];
  };
  EXPECT_FAULT(Launch({.architecture = architecture - 5}, kernel), kIllegalInstruction, "architecture");
  EXPECT_FAULT(Launch({.architecture = architecture}, kernel), kNone, "");
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < 8; ++column) {
      int expected = c[row][column];
      for (int k = 0; k < depth; ++k) expected += a[row][k] * b[column][k];
      ASSERT_EQ(d[row][column], static_cast<Sum>(expected))
          << "m" << rows << "k" << depth << " at " << row << ", " << column;
    }
  }
}

TEST(Emulation, TensorCoresMultiplyMatricesLaidOutAsInTheManual) {
  using namespace cuda::ptx;
  ExpectProduct<int>(75, 8, 16, [](auto& d, auto a, auto b) { MmaM8N8K16S8(d[0], d[1], a[0], b[0]); });
  ExpectProduct<int>(80, 16, 16, [](auto& d, auto a, auto b) { MmaM16N8K16S8(d, a[0], a[1], b[0]); });
  ExpectProduct<int>(80, 16, 32, [](auto& d, auto a, auto b) { MmaM16N8K32S8(d, a[0], a[1], a[2], a[3], b[0], b[1]); });
  ExpectProduct<float>(75, 16, 8, [](auto& d, auto a, auto b) { MmaM16N8K8F16(d, a[0], a[1], b[0]); });
  ExpectProduct<float>(80, 16, 16,
                       [](auto& d, auto a, auto b) { MmaM16N8K16F16(d, a[0], a[1], a[2], a[3], b[0], b[1]); });
}

}  // namespace
}  // namespace lodger::emulation
