// What is remembered of a self-test, and of a process that died in one.
#include "placement/placed.h"
#include "platform/file.h"
#include "runtime/doctor_gpus.h"

namespace lodger::testing {
namespace {

class Verdicts : public Placed {
 protected:
  Verdicts() { machine_.system.self_test = true; }

  std::vector<std::string> Files(std::string_view suffix) const {
    std::vector<std::string> paths;
    for (const std::string& name : ListFolder(cache_ / "gpu")) {
      if (name.ends_with(suffix)) paths.push_back(cache_ / ("gpu/" + name));
    }
    return paths;
  }

  // Leaves the folder as the death of a process would: with a marker that nobody holds.
  void Die() const {
    const std::string marker = Files(".trying").at(0);
    std::filesystem::copy_file(marker, marker + ".trying");
    throw std::runtime_error("dead");
  }

  // Does what a warning says.
  static void Retry(const Placement& placement) {
    const std::string text = WarningsOf(placement);
    const size_t start = text.find("delete ") + 7;
    EXPECT_TRUE(RemoveFile(text.substr(start, text.find(".\n", start) - start))) << text;
  }

  bool Tests(const std::function<void()>& work) {
    faults_.compiles = 0;
    work();
    return faults_.compiles > 0;
  }
  bool PlacingTests() {
    return Tests([&] { EXPECT_TRUE(RunsOn(Place(), "cuda:0")); });
  }

  FakeGpu& fake_ = machine_.Add("cuda:0");
  Faults& faults_ = fake_.faults;
};

TEST_F(Verdicts, ADeviceIsTestedOnceForEachDriverAndAgainIfItsVerdictIsDamaged) {
  EXPECT_TRUE(PlacingTests());
  EXPECT_FALSE(PlacingTests());
  fake_.info.identity = "a newer driver";
  EXPECT_TRUE(PlacingTests());
  for (const std::string& path : Files(".verdict")) std::filesystem::resize_file(path, 20);
  EXPECT_TRUE(PlacingTests());
  EXPECT_FALSE(PlacingTests());
  EXPECT_TRUE(Files(".trying").empty());
}

TEST_F(Verdicts, AFailureIsKeptUntilItsFileIsDeleted) {
  faults_.wrong = true;
  EXPECT_TRUE(RunsOn(Place(), "cpu", "failed its self-test. Its results for products of float weights differ"));
  faults_.wrong = false;
  EXPECT_FALSE(Tests([&] { EXPECT_ERROR(Place("cuda"), kDevice, "failed its self-test"); }));
  Retry(Place());
  faults_.in_use = ErrorCode::kDevice;
  EXPECT_TRUE(RunsOn(Place(), "cpu", "failed its self-test. Injected."));
  faults_.in_use.reset();
  Retry(Place());
  EXPECT_TRUE(PlacingTests());
}

TEST_F(Verdicts, NothingIsHeldAgainstADeviceThatWasBusyOrWhoseTestWasCancelled) {
  faults_ = {.opening = ErrorCode::kDevice};
  EXPECT_TRUE(RunsOn(Place(), "cpu", "Injected."));
  faults_ = {.compiling = ErrorCode::kOutOfMemory};
  EXPECT_TRUE(RunsOn(Place(), "cpu", "Injected."));
  Progress cancelled;
  faults_ = {.before_compiling = [&] { cancelled.Cancel(); }};
  EXPECT_ERROR(Placement(options_, machine_.system, plan_, cancelled), kCancelled, "cancelled");
  faults_ = {};
  EXPECT_TRUE(PlacingTests());
}

TEST_F(Verdicts, ADriverThatCrashedInTheTestIsNotTriedAgain) {
  faults_.before_compiling = [&] { Die(); };
  EXPECT_THROW(Place(), std::runtime_error);
  EXPECT_TRUE(RunsOn(Place(), "cpu", "crashed, or was killed, during its self-test"));
  EXPECT_ERROR(Place("cuda:0"), kDevice, "crashed");
  EXPECT_TRUE(Files(".trying").empty());
  faults_ = {};
  Retry(Place());
  EXPECT_TRUE(PlacingTests());
}

TEST_F(Verdicts, AFailureAndACrashBothNamePlainerKernels) {
  fake_.plainer_kernels = "Choose others.";
  faults_.wrong = true;
  EXPECT_TRUE(RunsOn(Place(), "cpu", "may mend that. Choose others. To try it again, delete "));
  Retry(Place());
  faults_.before_compiling = [&] { Die(); };
  EXPECT_THROW(Place(), std::runtime_error);
  EXPECT_TRUE(RunsOn(Place(), "cpu", "during its self-test. Choose others. To try it again, delete "));
}

TEST_F(Verdicts, ATestThatIsUnderWayElsewhereIsNoCrash) {
  bool nested = false;
  faults_.before_compiling = [&] {
    if (std::exchange(nested, true)) return;
    EXPECT_EQ(Files(".trying").size(), 1);
    EXPECT_TRUE(RunsOn(Place(), "cuda:0"));
  };
  EXPECT_TRUE(PlacingTests());
  EXPECT_FALSE(PlacingTests());
}

TEST_F(Verdicts, ASearchThatCrashedIsNotRepeatedButOneThatHasWorkedGetsASecondChance) {
  const auto die_in_search = [&] {
    machine_.while_searching = [&] { Die(); };
    EXPECT_THROW(Place(), std::runtime_error);
    machine_.while_searching = {};
  };
  die_in_search();
  machine_.searches.clear();
  EXPECT_TRUE(RunsOn(Place(), "cpu", "while it was looking for CUDA devices"));
  EXPECT_ERROR(Place("cuda"), kUnsupported, "crashed");
  EXPECT_EQ(machine_.searches, std::vector<std::string>{"vulkan"});
  Retry(Place());
  EXPECT_TRUE(RunsOn(Place(), "cuda:0"));
  die_in_search();
  EXPECT_TRUE(RunsOn(Place(), "cuda:0"));
  die_in_search();
  die_in_search();
  EXPECT_TRUE(RunsOn(Place(), "cpu", "crashed"));
}

TEST_F(Verdicts, WithNoCacheEveryStartTests) {
  options_.device = {.cache = false};
  EXPECT_TRUE(PlacingTests() && PlacingTests());
  options_.device = {.cache_dir = cache_.Write("file", "")};
  EXPECT_TRUE(Tests([&] { EXPECT_TRUE(RunsOn(Place(), "cuda:0", "every start tests it")); }));
  faults_.wrong = true;
  EXPECT_TRUE(RunsOn(Place(), "cpu", "may mend that.\n"));
}

TEST_F(Verdicts, TheDoctorCallsOnlyARealGpusFailureAProblem) {
  fake_.refusal = "It is too old.";
  machine_.Add("vulkan:0", gpu::DeviceKind::kSoftware).faults.wrong = true;
  machine_.Add("vulkan:1").faults.wrong = true;
  machine_.Add("vulkan:2", gpu::DeviceKind::kIntegrated);
  GpuRoster roster(machine_.system, options_.device);
  Json::Array devices;
  Json::Array problems;
  EXPECT_EQ(ExamineGpus(roster, devices, problems), "vulkan:2");
  std::string summary;
  for (const Json& device : devices) {
    const Json* test = device.Find("self_test");
    summary += Concat(device.Find("name")->AsString(""), *device.Find("usable") == Json(true) ? " usable" : "",
                      test != nullptr ? " " + test->AsString("") : "", ", ");
  }
  EXPECT_EQ(summary, "vulkan, cuda, vulkan:0 failed, vulkan:1 failed, vulkan:2 usable passed, cuda:0 not run, ");
  ASSERT_EQ(problems.size(), 1);
  EXPECT_EQ(*problems[0].Find("what"), "The device vulkan:1 (Fake) is not used.");

  machine_.system.doctor_tests_software = false;
  const Faults& software = machine_.Add("vulkan:3", gpu::DeviceKind::kSoftware).faults;
  GpuRoster hasty(machine_.system, options_.device);
  ExamineGpus(hasty, devices = {}, problems);
  EXPECT_EQ(*devices.at(2).Find("self_test"), "failed");
  EXPECT_EQ(*devices.at(5).Find("self_test"), "skipped");
  EXPECT_EQ(software.compiles, 0);
}

}  // namespace
}  // namespace lodger::testing
