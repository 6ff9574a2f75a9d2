#include "runtime/self_test.h"

#include "backend/cpu/cpu.h"
#include "support/testing.h"

namespace lodger {
namespace {

double ErrorWith(const cpu::KernelSet& kernels) {
  return SelfTestError(*cpu::MakeCpuBackend({{"under test", nullptr, &kernels}, 2, std::nullopt}));
}

TEST(SelfTest, PassesSoundKernelsWithRoomToSpare) {
  EXPECT_LT(ErrorWith(*cpu::BestInstructionSet("").kernels), kSelfTestTolerance / 3);
}

TEST(SelfTest, FailsWhenAnyOneKindOfKernelDoesNothing) {
  const auto idle = [](const cpu::ProductArgs&) {};
  const cpu::KernelSet sound = *cpu::BestInstructionSet("").kernels;
  for (const WeightType type : {WeightType::kQ4_0, WeightType::kQ4_K, WeightType::kQ6_K, WeightType::kF16}) {
    for (int kind = 0; kind < 3; ++kind) {
      cpu::KernelSet broken = sound;
      cpu::MatrixKernels& matrix = broken.matrices[static_cast<size_t>(type)];
      (kind == 0 ? matrix.many : matrix.few[kind == 1 ? 2 : 0]) = idle;
      EXPECT_FALSE(ErrorWith(broken) <= kSelfTestTolerance) << FormatOf(type).name << " " << kind;
    }
  }
  cpu::KernelSet broken = sound;
  broken.rotate = [](const float* head, int size, const float*, int, float* out) { std::copy_n(head, size, out); };
  EXPECT_FALSE(ErrorWith(broken) <= kSelfTestTolerance);
}

}  // namespace
}  // namespace lodger
