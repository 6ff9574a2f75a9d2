// What a GPU's self-test reaches, and what it catches.
#include <set>

#include "backend/gpu_self_test.h"
#include "placement/fake_gpus.h"

namespace lodger::testing {
namespace {

TrialResult TrialsWith(const cpu::KernelSet& kernels) {
  Progress progress;
  return RunGpuTrials(*Cpu(1, {"under test", nullptr, &kernels}), progress);
}

TEST(GpuTrials, LaunchEveryKernelAndMultiplyEveryFormat) {
  FakeMachine machine;
  const FakeGpu& fake = machine.Add("vulkan:0");
  std::vector<gpu::Launch> launches;
  const auto backend = gpu::MakeGpuBackend({fake.info, [&] { return std::make_unique<InertDevice>(fake, &launches); }});
  Progress progress;
  for (const GpuTrial& trial : MakeGpuTrials()) OutputsOf(trial, *backend, progress);
#define LODGER_KERNEL(name, file, arguments, variant) \
  EXPECT_GT(std::ranges::count(launches, gpu::Kernel::k##name, &gpu::Launch::kernel), 0) << #name;
#include "backend/gpu/kernels/list.h"
#undef LODGER_KERNEL

  using enum gpu::Kernel;
  for (const auto& kernels : {std::set{kQuantisedStaged, kFloatStaged}, std::set{kQuantisedTile, kFloatTile}}) {
    std::set<uint32_t> formats;
    for (const gpu::Launch& launch : launches) {
      if (kernels.contains(launch.kernel)) formats.insert(launch.formats.begin(), launch.formats.end());
    }
    formats.erase(0);
    EXPECT_EQ(formats.size(), kWeightFormats.size());
  }
}

TEST(GpuTrials, HaveWeightsWhoseScalesAreAllSubnormal) {
  std::set<WeightType> types;
  for (const GpuTrial& trial : MakeGpuTrials()) {
    if (trial.name.find("small scales") == std::string::npos) continue;
    for (const auto& [name, tensor] : trial.tensors) {
      const WeightFormat& format = FormatOf(tensor.type);
      for (size_t at = 0; !format.is_float() && at < tensor.stored.size(); at += format.block_bytes) {
        BlockFields fields{};
        SplitBlock(tensor.type, &tensor.stored[at], fields);
        ASSERT_TRUE(fields.scale > 0 && fields.scale < 0x400) << format.name;
        types.insert(tensor.type);
      }
    }
  }
  EXPECT_EQ(types.size(), 3);
}

TEST(GpuTrials, PassSoundKernelsWithRoomToSpare) {
  const TrialResult result = TrialsWith(*cpu::BestInstructionSet("").kernels);
  EXPECT_LT(result.error, kGpuTolerance / 3) << result.trial;
}

TEST(GpuTrials, FailWhenAnyOneFormatsProductDoesNothing) {
  const auto idle = [](const cpu::ProductArgs&) {};
  for (const WeightType type : AllWeightTypes()) {
    cpu::KernelSet broken = *cpu::BestInstructionSet("").kernels;
    broken.matrices[static_cast<size_t>(type)].many = idle;
    const TrialResult result = TrialsWith(broken);
    EXPECT_FALSE(result.passed()) << FormatOf(type).name;
    EXPECT_EQ(result.trial, FormatOf(type).is_float() ? "products of float weights" : "products of quantised weights");
  }
}

TEST(GpuTrials, FailWhenKeysAreNotTurned) {
  cpu::KernelSet broken = *cpu::BestInstructionSet("").kernels;
  broken.rotate = [](const float* head, int size, const float*, int, float* out) { std::copy_n(head, size, out); };
  const TrialResult result = TrialsWith(broken);
  EXPECT_FALSE(result.passed());
  EXPECT_EQ(result.trial, "attention");
}

}  // namespace
}  // namespace lodger::testing
