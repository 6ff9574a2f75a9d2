// Which device a model gets, how much of it, and what is said when it does not.
#include "placement/placed.h"

namespace lodger::testing {
namespace {

using Choice = Placed;
using Names = std::vector<std::string>;

TEST_F(Choice, PrefersDiscreteThenCudaThenLargerAndNeverSoftware) {
  using enum gpu::DeviceKind;
  EXPECT_TRUE(RunsOn(Place(), "cpu"));
  machine_.Add("vulkan:0", kSoftware, 64);
  EXPECT_TRUE(RunsOn(Place(), "cpu"));
  EXPECT_TRUE(RunsOn(Place("vulkan"), "vulkan:0"));
  const std::vector<std::tuple<std::string, gpu::DeviceKind, int>> ever_better = {
      {"vulkan:1", kOther, 32},   {"vulkan:2", kIntegrated, 32}, {"cuda:0", kIntegrated, 16},
      {"vulkan:3", kDiscrete, 4}, {"vulkan:4", kDiscrete, 8},    {"cuda:1", kDiscrete, 2}};
  for (const auto& [name, kind, gigabytes] : ever_better) {
    machine_.Add(name, kind, gigabytes);
    EXPECT_TRUE(RunsOn(Place(), name));
  }
  EXPECT_TRUE(RunsOn(Place("vulkan"), "vulkan:4"));
  EXPECT_TRUE(RunsOn(Place("cuda:0"), "cuda:0"));
}

TEST_F(Choice, LoadsNoDriverThatItDoesNotNeed) {
  machine_.system.self_test = true;
  machine_.system.may_have_gpu = false;
  EXPECT_TRUE(RunsOn(Place(), "cpu"));
  EXPECT_EQ(std::exchange(machine_.searches, {}), Names{"cuda"});
  EXPECT_TRUE(std::filesystem::is_empty(cache_.path()));

  machine_.system.self_test = false;
  machine_.system.may_have_gpu = true;
  machine_.Add("cuda:0");
  machine_.Add("vulkan:0");
  EXPECT_TRUE(RunsOn(Place(), "cuda:0"));
  EXPECT_EQ(std::exchange(machine_.searches, {}), Names{"cuda"});
  EXPECT_TRUE(RunsOn(Place("cpu"), "cpu"));
  EXPECT_TRUE(RunsOn(Place("reference"), "reference"));
  options_.device.gpu_memory = 0;
  EXPECT_TRUE(RunsOn(Place(), "cpu"));
  options_.device.gpu_memory.reset();
  machine_.system.why_off = "This is Android.";
  EXPECT_TRUE(RunsOn(Place(), "cpu"));
  EXPECT_EQ(machine_.searches, Names{});
  EXPECT_TRUE(RunsOn(Place("vulkan"), "vulkan:0"));
}

TEST_F(Choice, LeavesAnInheritedDriverAloneUnlessItIsNamed) {
  machine_.Add("vulkan:0");
  options_.device.inherits_vulkan = true;
  EXPECT_TRUE(RunsOn(Place(), "cpu", "was forked"));
  EXPECT_EQ(machine_.searches, Names{});
  EXPECT_TRUE(RunsOn(Place("vulkan"), "vulkan:0"));
}

TEST_F(Choice, NamesWhatIsMissingOrRefused) {
  EXPECT_ERROR(Place("cuda"), kUnsupported, "There is no driver.");
  machine_.Add("cuda:0").refusal = "It is too old.";
  EXPECT_ERROR(Place("cuda"), kUnsupported, "It is too old.");
  EXPECT_ERROR(Place("cuda:1"), kUnsupported, "CUDA finds only cuda:0 (Fake).");
  EXPECT_TRUE(RunsOn(Place(), "cpu", "runs on cpu, not on cuda:0 (Fake). It is too old."));
  machine_.Add("vulkan:0", gpu::DeviceKind::kSoftware);
  machine_.Add("vulkan:1").refusal = "So is this.";
  EXPECT_ERROR(Place("vulkan"), kUnsupported, "So is this.");
  machine_.Add("vulkan:2");
  EXPECT_TRUE(RunsOn(Place(), "vulkan:2"));
}

TEST_F(Choice, GoesOnToTheNextDeviceAndSaysWhyUnlessOneIsNamed) {
  machine_.Add("cuda:0").faults.opening = ErrorCode::kDevice;
  FakeGpu& second = machine_.Add("vulkan:0");
  EXPECT_TRUE(RunsOn(Place(), "vulkan:0", "not on cuda:0 (Fake). Injected."));
  EXPECT_ERROR(Place("cuda"), kDevice, "cannot run on cuda:0 (Fake). Injected.");
  second.info.max_buffer_bytes = 1024;
  EXPECT_TRUE(RunsOn(Place(), "cpu", "not on vulkan:0"));
  EXPECT_ERROR(Place("vulkan"), kUnsupported, "cannot run on vulkan:0");
}

TEST_F(Choice, FallsBackWhenLoadingFailsButNotWhenItIsCancelled) {
  Faults& faults = machine_.Add("cuda:0").faults;
  for (const ErrorCode code : {ErrorCode::kOutOfMemory, ErrorCode::kDevice}) {
    for (const auto stage : {&Faults::compiling, &Faults::in_use}) {
      faults = {};
      faults.*stage = code;
      const Compiled compiled = Place().Compile(plan_, progress_);
      EXPECT_TRUE(RunsOn(compiled.placement, "cpu", "not on cuda:0 (Fake). Loading it there failed. Injected."));
      EXPECT_EQ(compiled.placement.state_limit_bytes(), Place("cpu").state_limit_bytes());
      EXPECT_TRUE(Throws([&] { Place("cuda").Compile(plan_, progress_); }, code, "cannot run on cuda:0"));
    }
  }
  faults = {.compiling = ErrorCode::kCancelled};
  EXPECT_ERROR(Place().Compile(plan_, progress_), kCancelled, "Injected");
}

uint64_t Figure(const Placement& placement, const Plan& plan, std::string_view key) {
  return placement.DescribeMemory(plan).Find(key)->AsInteger(key);
}

TEST_F(Choice, LeavesTheHostItsMemoryWhenAModelIsLargerThanThat) {
  FakeGpu& integrated = machine_.Add("vulkan:0", gpu::DeviceKind::kIntegrated);
  const uint64_t whole = Figure(Place(), plan_, "gpu_bytes");
  integrated.free_bytes = whole * 5 / 4;  // less than the whole, after the margin
  options_.available_memory = 2 * whole;
  EXPECT_TRUE(RunsOn(Place(), "vulkan:0+cpu", "CPU runs"));
  options_.available_memory = whole - 1;
  EXPECT_TRUE(RunsOn(Place(), "cpu", "shares the system's memory"));
  EXPECT_TRUE(RunsOn(Place("vulkan"), "vulkan:0+cpu", "CPU runs"));
}

TEST_F(Choice, GivesTheGpuTheMostLayersThatFitToTheByte) {
  Faults& faults = machine_.Add("cuda:0").faults;
  uint64_t needed = Figure(Place(), plan_, "gpu_bytes");
  for (int layers = 4; layers > 0; --layers) {
    options_.device.gpu_memory = needed;
    const Placement placement = Place();
    EXPECT_EQ(placement.gpu_layers(), layers);
    EXPECT_TRUE(layers == 4 ? RunsOn(placement, "cuda:0")
                            : RunsOn(placement, "cuda:0+cpu", Concat("CPU runs ", 4 - layers, " of its 4 layers")));
    EXPECT_EQ(placement.state_limit_bytes(), StateBudget(plan_).BytesFor(1024));
    faults.reserved = {};
    placement.Compile(plan_, progress_);
    EXPECT_EQ(faults.reserved, (BlockCounts{1024 / kPageTokens, 0, 0}));
    options_.device.gpu_memory = needed - 1;
    if (layers > 1) needed = Figure(Place(), plan_, "gpu_bytes");
  }
  EXPECT_TRUE(RunsOn(Place(), "cpu", "if the CPU runs most of it"));
  EXPECT_ERROR(Place("cuda"), kOutOfMemory, "gpu_memory");
}

// With the real back end, which refuses to pass its limit.
TEST_F(Choice, PlansNoLessThanTheBackEndTakes) {
  machine_.Add("cuda:0");
  machine_.system.make_backend = gpu::MakeGpuBackend;
  options_.device.gpu_memory = Figure(Place(), plan_, "gpu_bytes") - 1;
  options_.device.gpu_memory = Figure(Place(), plan_, "gpu_bytes");
  const Compiled compiled = Place("cuda").Compile(plan_, progress_);
  const uint64_t allocations = compiled.executable->Counts().value().allocations;
  for (int32_t page = 0; page < 1024 / kPageTokens; ++page) compiled.executable->AllocateBlock(StateKind::kFull, page);
  EXPECT_EQ(compiled.executable->Counts().value().allocations, allocations);
  EXPECT_ERROR(compiled.executable->AllocateBlock(StateKind::kFull, 1024 / kPageTokens), kOutOfMemory, "no room");
}

TEST_F(Choice, LeavesAMarginOfTheDriversBudgetAndNamesAContextThatFits) {
  FakeGpu& fake = machine_.Add("cuda:0");
  fake.free_bytes = 6'000'000'000;
  EXPECT_NEAR(Figure(Place(), plan_, "gpu_budget_bytes"), 5.55e9, 0.05e9);
  const uint64_t needed = Figure(Place(), plan_, "gpu_bytes");
  fake.free_bytes = needed;
  EXPECT_NE(Place().DeviceName(), "cuda:0");
  fake.free_bytes = 6'000'000'000;
  options_.device.gpu_memory = needed - 1;
  EXPECT_TRUE(RunsOn(Place(), "cuda:0+cpu", "With a context of 960 tokens it fits whole."));
  options_.state_memory = StateBudget(plan_).BytesFor(960);
  EXPECT_TRUE(RunsOn(Place(), "cuda:0"));
}

TEST_F(Choice, FitsTheStateToTheDevice) {
  machine_.Add("cuda:0");
  const uint64_t one = StateBudget(plan_).BytesFor(1024);
  options_.device.gpu_memory = Figure(Place(), plan_, "gpu_bytes") + 9 * one;
  EXPECT_EQ(Place().state_limit_bytes(), 5 * one);
  options_.state_memory = 7 * one;
  EXPECT_TRUE(RunsOn(Place(), "cuda:0"));
  EXPECT_EQ(Place().state_limit_bytes(), 7 * one);
  options_.state_memory = 11 * one;
  EXPECT_TRUE(RunsOn(Place(), "cuda:0", "state_memory"));
  EXPECT_EQ(Place().state_limit_bytes(), 10 * one);
}

TEST_F(Choice, HoldsOnlyTheHostsShareToTheHostsMemory) {
  FakeGpu& fake = machine_.Add("cuda:0");
  options_.available_memory = 1000;
  options_.memory_binds = true;
  const auto verdict = [&] { return Place().DescribeMemory(plan_).Find("verdict")->AsString(""); };
  EXPECT_EQ(verdict(), "fits");
  EXPECT_TRUE(RunsOn(Place().Compile(plan_, progress_).placement, "cuda:0"));
  fake.faults.compiling = ErrorCode::kDevice;
  EXPECT_ERROR(Place().Compile(plan_, progress_), kOutOfMemory, "needs at least");
  fake.info.kind = gpu::DeviceKind::kIntegrated;
  EXPECT_EQ(verdict(), "too_large");
}

TEST_F(Choice, PutsACompanionInWhatIsLeftOrElseOnTheCpu) {
  machine_.Add("cuda:0");
  machine_.Add("cuda:1");
  const auto companion = [&](const std::string& device) {
    return Placement({Place(device).ForCompanion()}, machine_.system, plan_, progress_);
  };
  EXPECT_TRUE(RunsOn(companion("cuda:1"), "cuda:1"));
  EXPECT_TRUE(RunsOn(companion("cpu"), "cpu"));
  options_.device.gpu_memory = Figure(Place(), plan_, "gpu_bytes");
  EXPECT_TRUE(RunsOn(companion("cuda:1"), "cpu", "not on cuda:1"));
}

}  // namespace
}  // namespace lodger::testing
