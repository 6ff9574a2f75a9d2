#include <thread>

#include "platform/file.h"
#include "vulkan/rig.h"

namespace lodger::testing {
namespace {

std::vector<float> Counting() {
  std::vector<float> floats(256);
  std::iota(floats.begin(), floats.end(), 0.0F);
  return floats;
}

// Triples the 32 floats from 32 on, by way of every order of kernel and copy, and reads some of them back.
std::unique_ptr<gpu::Program> RecordTripling(gpu::Device& device, const Rig& rig) {
  const auto add = [&](uint32_t source, uint32_t addend, uint32_t result) {
    return rig.Launch(
        gpu::Kernel::kElementwise,
        gpu::ElementwiseArguments{.source = source, .factor = 1, .addend = addend, .result = result, .features = 32});
  };
  const std::vector<gpu::Command> commands = {add(32, 32, 64),       add(64, 32, 96),  rig.Move(96, 128, 32),
                                              rig.Move(128, 32, 32), add(64, 64, 128), rig.ReadBack(33, 30)};
  return device.Record(commands);
}

// Gives what has become of the number 62 after three rounds.
float TripleThrice(gpu::Device& device) {
  const Rig rig(device, 1, Counting());
  const auto first = RecordTripling(device, rig);
  const auto second = RecordTripling(device, rig);
  first->Submit();
  second->Submit();
  first->Wait();
  second->Wait();
  first->Submit();
  first->Wait();
  return rig.Result(62);
}
constexpr float kTripledThrice = 62 * 27;

template <class Call>
std::optional<ErrorCode> CodeThrownBy(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

using Surveys = BehindStandIn;

TEST_F(Surveys, DescribeADeviceWithoutOpeningIt) {
  const gpu::FoundDevice found = First();
  EXPECT_EQ(found.refusal, "");
  EXPECT_EQ(found.info.name, "vulkan:0");
  EXPECT_EQ(found.info.kind, gpu::DeviceKind::kSoftware);
  EXPECT_TRUE(found.info.driver.starts_with("llvmpipe Mesa 26.2")) << found.info.driver;
  EXPECT_EQ(found.info.uuid.size(), 32);
  EXPECT_NE(found.info.identity.find(found.info.uuid), std::string::npos);
  EXPECT_EQ(found.info.max_buffer_bytes, 128 << 20);
  EXPECT_EQ(counts_.devices_opened, 0);
  settings_.driver_version = 7;
  EXPECT_NE(First().info.identity, found.info.identity);
}

TEST_F(Surveys, SayWhyThereIsNoDevice) {
  settings_.devices = "0";
  EXPECT_TRUE(vulkan::FindVulkanDevices().absence.starts_with("No Vulkan driver finds a GPU. Install"));
  settings_.loader_api = "1.0";
  EXPECT_TRUE(vulkan::FindVulkanDevices().absence.starts_with("This system has Vulkan 1.0, and Lodger needs 1.1."));
}

TEST_F(Surveys, RefuseAnOldDriverAndASmallDevice) {
  settings_.shared_bytes = 16384;
  EXPECT_EQ(First().refusal, "It offers 16,384 bytes of shared memory, and Lodger's kernels need 32,768.");
  settings_.api = "1.0";
  EXPECT_ERROR(First().open({}), kDevice, "Its driver has Vulkan 1.0, and Lodger needs 1.1.");
  EXPECT_EQ(counts_.devices_opened, 0);
}

using Devices = BehindStandIn;

TEST_F(Devices, UseNoMoreFeaturesThanTheVariableAllows) {
  std::string identity;
  size_t features = 0;
  for (const char* cap : {"portable", "subgroups", "dot", "matrices"}) {
    setenv("LODGER_VULKAN", cap, 1);
    const auto device = First().open({});
    EXPECT_EQ(device->info().features.size(), features++);
    EXPECT_NE(std::exchange(identity, device->info().identity), device->info().identity);
    EXPECT_EQ(TripleThrice(*device), kTripledThrice);
  }
  setenv("LODGER_VULKAN", "fast", 1);
  EXPECT_ERROR(First(), kInvalidArgument, "portable, subgroups, dot, matrices");
}

TEST_F(Devices, OfferOnlyTheLevelsBelowTheirOwnAsPlainerKernels) {
  EXPECT_TRUE(First().plainer_kernels.ends_with("LODGER_VULKAN to dot, or else to subgroups, or else to portable."));
  setenv("LODGER_VULKAN", "subgroups", 1);
  EXPECT_TRUE(First().plainer_kernels.ends_with("LODGER_VULKAN to portable."));
  setenv("LODGER_VULKAN", "portable", 1);
  EXPECT_EQ(First().plainer_kernels, "");
}

TEST_F(Devices, OfVulkanOnePointOneHaveTheFeaturesAsExtensions) {
  settings_.api = "1.1";
  const auto device = First().open({});
  EXPECT_EQ(device->info().features.size(), 3);
  EXPECT_EQ(TripleThrice(*device), kTripledThrice);
}

TEST_F(Devices, WorkSideBySideOnThreads) {
  const gpu::FoundDevice found = First();
  const std::jthread other([&] { EXPECT_EQ(TripleThrice(*found.open({})), kTripledThrice); });
  EXPECT_EQ(TripleThrice(*First().open({})), kTripledThrice);
}

TEST_F(Devices, PutNoBarrierBetweenUnrelatedCopies) {
  const auto device = First().open({});
  const Rig rig(*device, 1, Counting());
  counts_.barriers = 0;
  const std::vector<gpu::Command> commands = {rig.Move(0, 8, 8), rig.Move(0, 16, 8), rig.Move(0, 0, 0),
                                              rig.Move(40, 7, 1), rig.ReadBack(0, 24)};
  const auto program = device->Record(commands);
  EXPECT_EQ(counts_.barriers, 4);  // at the start, before each of the last two, and for the host
  program->Submit();
  program->Wait();
  EXPECT_EQ(rig.Result(7), 40);
  EXPECT_EQ(rig.Result(23), 7);
}

TEST_F(Devices, CountOnlyACardsOwnMemory) {
  settings_.kinds = "discrete";
  settings_.memory = 1 << 20;
  const auto device = First().open({});
  const auto upload = device->Allocate(2 << 20, gpu::Memory::kUpload);
  const auto held = device->Allocate(768 << 10, gpu::Memory::kDevice);
  EXPECT_EQ(held->host(), nullptr);
  EXPECT_EQ(device->FreeBytes(), 256 << 10);
  EXPECT_ERROR(device->Allocate(300'000, gpu::Memory::kDevice), kOutOfMemory, "to hold another 300,000 bytes");
  EXPECT_ERROR(device->Allocate(SIZE_MAX, gpu::Memory::kUpload), kOutOfMemory, "in one buffer");
  EXPECT_EQ(TripleThrice(*device), kTripledThrice);
}

// Each call that can fail does so in turn, from opening the device to the last wait.
TEST_F(Devices, LeaveNothingBehindWhicheverCallFails) {
  settings_.kinds = "discrete";
  const gpu::FoundDevice found = First();
  TripleThrice(*found.open({}));
  const uint64_t calls = counts_.calls;
  ASSERT_GT(calls, 60);
  for (const VkResult failure : {VK_ERROR_OUT_OF_DEVICE_MEMORY, VK_ERROR_DEVICE_LOST}) {
    settings_.failure = failure;
    uint64_t unnoticed = 0;
    for (settings_.fail_call = 1; settings_.fail_call <= calls; ++settings_.fail_call) {
      SCOPED_TRACE(settings_.fail_call);
      counts_.calls = 0;
      std::unique_ptr<gpu::Device> device;
      const std::optional<ErrorCode> code = CodeThrownBy([&] {
        device = found.open({});
        EXPECT_EQ(TripleThrice(*device), kTripledThrice);
      });
      if (failure == VK_ERROR_DEVICE_LOST) {
        EXPECT_EQ(code, ErrorCode::kDevice);
        if (device) {
          EXPECT_ERROR(device->Allocate(4, gpu::Memory::kDevice), kDevice, "was lost");
        }
      } else if (!code) {
        ++unnoticed;
      } else {
        EXPECT_EQ(code, ErrorCode::kOutOfMemory);
        if (device) {
          EXPECT_EQ(TripleThrice(*device), kTripledThrice);
        }
      }
      device.reset();
      ASSERT_EQ(counts_.live_objects, 1);  // the instance
    }
    EXPECT_LE(unnoticed, 1);  // the wait in a destructor
  }
}

class PipelineFiles : public BehindStandIn {
 protected:
  // Gives how much of the file reached the driver.
  uint64_t Start() {
    EXPECT_EQ(TripleThrice(*First().open(folder_ / "cache")), kTripledThrice);
    return counts_.cache_bytes_given;
  }
  std::vector<std::string> Names() const { return ListFolder(folder_ / "cache"); }

  ScratchFolder folder_;
};

TEST_F(PipelineFiles, AreWrittenOnceAndThenRead) {
  EXPECT_EQ(Start(), 0);
  const std::string path = folder_ / ("cache/" + Names().at(0));
  const FileStatus written = *StatusOf(path);
  EXPECT_EQ(Start(), written.size - 32);
  EXPECT_EQ(StatusOf(path)->changed_ns, written.changed_ns);
}

TEST_F(PipelineFiles, NeverReachTheDriverDamagedOrOutdated) {
  Start();
  const std::string name = "cache/" + Names().at(0);
  const std::string whole = ReadFile(folder_ / name, 1 << 20);
  std::string flipped = whole;
  flipped.back() ^= 1;
  for (const std::string& damaged : {std::string(), whole.substr(0, whole.size() - 1), flipped, whole + "x"}) {
    folder_.Write(name, damaged);
    EXPECT_EQ(Start(), 0);
    EXPECT_EQ(ReadFile(folder_ / name, 1 << 20), whole);
  }
  std::filesystem::resize_file(folder_ / name, uint64_t{1} << 30);
  EXPECT_EQ(Start(), 0);

  const std::string abandoned = folder_.Write(name + ".1.partial", "x");
  std::filesystem::last_write_time(abandoned, std::filesystem::last_write_time(abandoned) - std::chrono::hours(2));
  settings_.driver_version = 7;
  EXPECT_EQ(Start(), 0);
  EXPECT_GT(Start(), 0);
  EXPECT_EQ(Names().size(), 1);
}

TEST_F(PipelineFiles, AreDoneWithoutWhereTheFolderCannotBeMade) {
  folder_.Write("cache", "a file");
  EXPECT_EQ(Start(), 0);
}

}  // namespace
}  // namespace lodger::testing
