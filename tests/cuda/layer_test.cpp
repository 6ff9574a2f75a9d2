// The CUDA back end as an application meets it, and as the driver counts it.
#include <cstdlib>
#include <thread>

#include "cuda/stand_in_fixture.h"
// This comes last, for the reason that it gives.
#include "capi/client.h"

namespace lodger::testing {
namespace {

constexpr int kLayers = 2;  // of the tiny model

class Cuda : public WithStandIn {
 protected:
  Model Load(std::string_view device = "cuda") const {
    return Open(path_, Concat(R"("speculate": "off", "threads": 1, "device": ")", device, "\""));
  }

  static std::vector<int32_t> Greedy(const Model& model, int tokens = 3) {
    return Complete(model, Concat(R"("temperature": 0, "max_tokens": )", tokens)).tokens;
  }

  static void ExpectNothingLeft() {
    EXPECT_EQ(Counts().live_objects, 0);
    EXPECT_EQ(Counts().device_bytes, 0);
  }

  // With no cache for its verdict, the self-test is most of the time and of the allocations of every load.
  static void SkipSelfTest() { setenv("LODGER_SELF_TEST", "off", 1); }
  ~Cuda() override { unsetenv("LODGER_SELF_TEST"); }

  void RunOutOfMemoryAtEvery(int64_t stride) const {
    Greedy(Load());
    const int64_t allocations = Counts().allocations;
    ASSERT_GT(allocations, 10);
    for (int64_t turn = 1; turn <= allocations && !HasFailure(); turn += stride) {
      SCOPED_TRACE(turn);
      Set("FAIL_ALLOCATION", turn);
      {
        std::optional<Model> model;
        try {
          model = Load();
          EXPECT_EQ(Greedy(*model), expected_);
        } catch (const v1::Error& error) {
          EXPECT_EQ(error.code(), LODGER_ERROR_OUT_OF_MEMORY) << error.what();
          EXPECT_NE(std::string_view(error.what()).find("cuda:0"), std::string_view::npos) << error.what();
          if (model) {
            EXPECT_EQ(Greedy(*model), expected_) << "after " << error.what();
          }
        }
      }
      ExpectNothingLeft();
    }
    EXPECT_EQ(Counts().swept_objects, 0);
  }

  ScratchFolder folder_;
  std::string path_ = WriteTinyModel(folder_, {.half = true});
  std::vector<int32_t> expected_ = Greedy(Load("cpu"));
};

TEST_F(Cuda, TheCpuNeverCallsTheDriver) {
  StandInRestart();
  Greedy(Load("cpu"));
  EXPECT_EQ(Counts().calls, 0);
}

TEST_F(Cuda, EachTokenIsOneGraphLaunchAndNoAllocation) {
  const Model model = Load();
  char letter = 'A';
  for (const std::string_view sampling : {R"("temperature": 0)", R"("temperature": 1, "logprobs": true)"}) {
    // The prompts differ from their first token on, so none is reused.
    const auto cost = [&](int tokens) {
      const StandInCounts before = Counts();
      Complete(model, Concat(sampling, R"(, "prompt": ")", std::string(2, ++letter), R"(", "max_tokens": )", tokens));
      const StandInCounts after = Counts();
      return StandInCounts{.allocations = after.allocations - before.allocations,
                           .graph_launches = after.graph_launches - before.graph_launches,
                           .kernels = after.kernels - before.kernels};
    };
    cost(30);
    cost(30);
    const StandInCounts few = cost(10);
    const StandInCounts more = cost(30);
    EXPECT_EQ(more.graph_launches - few.graph_launches, 20) << sampling;
    EXPECT_EQ(more.allocations, few.allocations) << sampling;
    // Beside the layers there are the logits, and two kernels that pick the best.
    EXPECT_LE(more.kernels - few.kernels, 20 * (8 * kLayers + 3)) << sampling;
  }
}

TEST_F(Cuda, AHundredLoadsLeaveNothingOnTheDevice) {
  SkipSelfTest();
  int64_t peak_bytes = 0;
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    {
      const Model model = Load();
      EXPECT_EQ(Greedy(model, 1)[0], expected_[0]);
      EXPECT_GT(Counts().device_bytes, 0);
    }
    ExpectNothingLeft();
    if (round == 0) peak_bytes = Counts().peak_device_bytes;
  }
  EXPECT_EQ(Counts().peak_device_bytes, peak_bytes);
  EXPECT_EQ(Counts().swept_objects, 0);
}

TEST_F(Cuda, RunningOutOfMemoryAtAnyAllocationIsAnErrorThatLeavesNothing) {
  SkipSelfTest();
  RunOutOfMemoryAtEvery(1);
}

// Its trials repeat the allocations above some hundreds of times, so these are a sample.
TEST_F(Cuda, RunningOutOfMemoryInTheSelfTestIsThatErrorToo) { RunOutOfMemoryAtEvery(23); }

TEST_F(Cuda, AFailedLaunchIsAnErrorAndTheCpuStillWorks) {
  Greedy(Load());
  const int64_t launches = Counts().graph_launches;
  ASSERT_GE(launches, 3);
  for (int64_t turn = 1; turn <= launches && !HasFailure(); ++turn) {
    SCOPED_TRACE(turn);
    StandInRestart();
    Set("FAIL_LAUNCH", turn);
    EXPECT_REFUSED(Greedy(Load()), DEVICE, "CUDA_ERROR_LAUNCH_FAILED");
    EXPECT_REFUSED(Greedy(Load()), DEVICE, "Start the program again");
    ExpectNothingLeft();
    EXPECT_EQ(Counts().misuses, 0);
  }
  EXPECT_EQ(Greedy(Load("cpu")), expected_);
}

TEST_F(Cuda, AModelWhoseDeviceHasFailedKeepsSayingSo) {
  const Model model = Load();
  Set("FAIL_LAUNCH", 2);
  for (int again = 0; again < 2; ++again) EXPECT_REFUSED(Greedy(model), DEVICE, "cuda:0");
}

TEST_F(Cuda, AnyCallThatFailsIsAnErrorThatLeavesNothing) {
  for (const char* call : {"cuInit",
                           "cuDeviceGetCount",
                           "cuDeviceGet",
                           "cuDeviceTotalMem",
                           "cuDeviceGetAttribute",
                           "cuCtxCreate",
                           "cuCtxPushCurrent",
                           "cuStreamCreate",
                           "cuMemAlloc",
                           "cuMemHostAlloc",
                           "cuModuleLoadData",
                           "cuModuleGetFunction",
                           "cuGraphCreate",
                           "cuGraphAddKernelNode",
                           "cuGraphAddMemcpyNode",
                           "cuGraphInstantiateWithFlags",
                           "cuGraphUpload",
                           "cuGraphLaunch",
                           "cuEventCreate",
                           "cuEventRecord"}) {
    SCOPED_TRACE(call);
    StandInSet("FAIL_CALL", Concat(call, ":1:", int{CUDA_ERROR_UNKNOWN}).c_str());
    try {
      Greedy(Load());
      ADD_FAILURE() << "the error was dropped";
    } catch (const v1::Error& error) {
      EXPECT_NE(std::string_view(error.what()).find("CUDA_ERROR_UNKNOWN"), std::string_view::npos) << error.what();
    }
    ExpectNothingLeft();
  }
}

TEST_F(Cuda, TheHostsContextsAndItsCaptureAreLeftAsFound) {
  CUcontext primary = nullptr, own = nullptr;
  CUstream stream = nullptr;
  EXPECT_CUDA(cuInit(0));
  EXPECT_CUDA(cuDevicePrimaryCtxRetain(&primary, 0));
  EXPECT_CUDA(cuCtxPushCurrent(primary));
  EXPECT_CUDA(cuCtxCreate(&own, 0, 0));
  EXPECT_CUDA(cuStreamCreate(&stream, 0));
  EXPECT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  const auto expect_as_found = [&] {
    CUcontext current = nullptr;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    EXPECT_CUDA(cuCtxGetCurrent(&current));
    EXPECT_CUDA(cuThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(current, own);
    EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  };
  {
    const Model model = Load();
    expect_as_found();
    EXPECT_EQ(Greedy(model), expected_);
    expect_as_found();
  }
  expect_as_found();
  StandInSet("FAIL_CALL", "cuStreamCreate:1:2");
  EXPECT_REFUSED(Greedy(Load()), OUT_OF_MEMORY, "cuda:0");
  expect_as_found();

  CUgraph graph = nullptr;
  EXPECT_CUDA(cuStreamEndCapture(stream, &graph));
  EXPECT_CUDA(cuGraphDestroy(graph));
  EXPECT_CUDA(cuStreamDestroy(stream));
  EXPECT_CUDA(cuCtxDestroy(own));
  CUcontext popped = nullptr;
  EXPECT_CUDA(cuCtxPopCurrent(&popped));
  EXPECT_EQ(popped, primary);
  EXPECT_CUDA(cuDevicePrimaryCtxRelease(0));
  ExpectNothingLeft();
}

TEST_F(Cuda, ModelsOnTwoGpusWorkAtOnceAndEndOnAnotherThread) {
  Set("DEVICES", 2);
  std::optional<Model> models[2];
  const auto use = [&](int number) {
    models[number] = Load(Concat("cuda:", number));
    EXPECT_EQ(Greedy(*models[number]), expected_);
  };
  std::thread second(use, 1);
  use(0);
  second.join();
  for (auto& model : models) model.reset();
  ExpectNothingLeft();
}

}  // namespace
}  // namespace lodger::testing
