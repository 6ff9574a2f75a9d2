// The stand-in refuses what NVIDIA's documentation forbids. Otherwise the tests that use it would prove little.
#include <dlfcn.h>

#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <iterator>
#include <thread>

#include "cuda/stand_in_fixture.h"

namespace lodger::testing {
namespace {

#define EXPECT_MISUSE(call, code) \
  ++misuses_;                     \
  EXPECT_EQ(call, CUDA_ERROR_##code)

std::string CubinOf(const std::string& kernel) {
  std::ifstream file(CUDA_IMAGES "/" + kernel + "-75.image", std::ios::binary);
  EXPECT_TRUE(file.is_open()) << "LODGER_CUDA_TARGETS must have 75";
  return {std::istreambuf_iterator<char>(file), {}};
}

class StandIn : public WithStandIn {
 protected:
  static constexpr size_t kBytes = 1024;

  void Start() {
    EXPECT_CUDA(cuInit(0));
    EXPECT_CUDA(cuCtxCreate(&context_, 0, 0));
    EXPECT_CUDA(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    EXPECT_CUDA(cuMemAlloc(&device_, kBytes));
    EXPECT_CUDA(cuMemHostAlloc(reinterpret_cast<void**>(&host_), kBytes, 0));
    EXPECT_CUDA(cuGraphCreate(&graph_, 0));
  }

  CUresult AddCopy(bool upload, size_t host_word, size_t bytes = 4, bool follows = true) {
    CUDA_MEMCPY3D copy = {.srcMemoryType = upload ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                          .srcHost = host_ + host_word,
                          .srcDevice = device_,
                          .dstMemoryType = upload ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                          .dstHost = host_ + host_word,
                          .dstDevice = device_,
                          .WidthInBytes = bytes,
                          .Height = 1,
                          .Depth = 1};
    CUgraphNode before = last_;
    return cuGraphAddMemcpyNode(&last_, graph_, &before, follows && before ? 1 : 0, &copy, context_);
  }

  // Elementwise, with every buffer in the one allocation.
  CUDA_KERNEL_NODE_PARAMS KernelNode() {
    CUmodule module = nullptr;
    CUDA_KERNEL_NODE_PARAMS node = {nullptr, 1, 1, 1, 128, 1, 1, 0, parameters_.data()};
    EXPECT_CUDA(cuModuleLoadData(&module, CubinOf("Elementwise").data()));
    EXPECT_CUDA(cuModuleGetFunction(&node.func, module, "LodgerElementwise"));
    return node;
  }

  CUresult AddKernel(const CUDA_KERNEL_NODE_PARAMS& node) {
    return cuGraphAddKernelNode(&last_, graph_, nullptr, 0, &node);
  }

  void Submit() {
    CUgraphExec executable = nullptr;
    EXPECT_CUDA(cuGraphInstantiate(&executable, graph_, 0));
    EXPECT_CUDA(cuGraphLaunch(executable, stream_));
    EXPECT_CUDA(cuGraphExecDestroy(executable));
  }

  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUdeviceptr device_ = 0;
  uint32_t* host_ = nullptr;
  CUgraph graph_ = nullptr;
  CUgraphNode last_ = nullptr;
  std::array<uint32_t, 32> arguments_ = {};
  std::array<void*, 5> parameters_ = {&device_, &device_, &device_, &device_, arguments_.data()};
};

TEST_F(StandIn, ExportsOnlyTheCurrentVersionOfASymbol) {
  for (const std::string name : {"cuMemAlloc", "cuCtxCreate", "cuCtxPushCurrent", "cuGraphAddKernelNode"}) {
    EXPECT_EQ(dlsym(RTLD_DEFAULT, name.c_str()), nullptr);
    EXPECT_NE(dlsym(RTLD_DEFAULT, (name + "_v2").c_str()), nullptr);
  }
}

TEST_F(StandIn, NeedsInitialisingAndAContextOnEachThread) {
  int count = 0;
  EXPECT_MISUSE(cuDeviceGetCount(&count), NOT_INITIALIZED);
  Start();
  std::thread([&] { EXPECT_MISUSE(cuMemFree(device_), INVALID_CONTEXT); }).join();
  CUcontext other = nullptr;
  EXPECT_CUDA(cuCtxCreate(&other, 0, 0));
  EXPECT_MISUSE(cuStreamSynchronize(stream_), INVALID_CONTEXT);
  EXPECT_CUDA(cuCtxPushCurrent(context_));
  EXPECT_CUDA(cuStreamSynchronize(stream_));
  EXPECT_CUDA(cuCtxDestroy(other));
  EXPECT_CUDA(cuCtxPopCurrent(nullptr));
  EXPECT_MISUSE(cuMemFree(device_), CONTEXT_IS_DESTROYED);
}

TEST_F(StandIn, CountsWhatIsLeftAndRefusesStaleHandles) {
  Set("MEMORY", 2 * kBytes);
  Start();
  CUdeviceptr more = 0;
  EXPECT_EQ(cuMemAlloc(&more, kBytes + 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(Counts().live_objects, 5);
  EXPECT_EQ(Counts().device_bytes, int64_t{kBytes});
  EXPECT_CUDA(cuMemFree(device_));
  EXPECT_MISUSE(cuMemFree(device_), INVALID_VALUE);
  EXPECT_CUDA(cuCtxDestroy(context_));
  EXPECT_EQ(Counts().swept_objects, 2);
  EXPECT_EQ(Counts().live_objects, 1);  // a graph has no context
}

TEST_F(StandIn, TheHostCannotUseADevicePointer) {
  Start();
  EXPECT_DEATH(*reinterpret_cast<volatile int*>(device_) = 1, "");
  EXPECT_MISUSE(AddCopy(true, 1, kBytes), INVALID_VALUE);
  const CUDA_KERNEL_NODE_PARAMS node = KernelNode();
  void* ordinary = arguments_.data();
  parameters_[1] = static_cast<void*>(&ordinary);
  EXPECT_MISUSE(AddKernel(node), INVALID_VALUE);
}

TEST_F(StandIn, WorksOnlyWhenItIsWaitedFor) {
  Start();
  EXPECT_CUDA(AddCopy(false, 2));
  EXPECT_CUDA(AddCopy(true, 0));
  EXPECT_CUDA(AddCopy(false, 1));
  host_[0] = 7;
  host_[1] = host_[2] = 0;
  Submit();
  CUevent event = nullptr;
  EXPECT_CUDA(cuEventCreate(&event, 0));
  EXPECT_CUDA(cuEventRecord(event, stream_));
  Submit();
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(host_[1], 0U);
  host_[0] = 8;
  EXPECT_CUDA(cuEventSynchronize(event));
  EXPECT_EQ(host_[1], 8U);
  EXPECT_TRUE(std::isnan(std::bit_cast<float>(host_[2]))) << "fresh memory, and the second launch has not run";
  EXPECT_CUDA(cuStreamSynchronize(stream_));
  EXPECT_EQ(host_[2], 8U);
}

TEST_F(StandIn, AMissingDependencyShows) {
  Start();
  host_[0] = 7;
  EXPECT_CUDA(AddCopy(true, 0));
  EXPECT_CUDA(AddCopy(false, 1, 4, false));
  Submit();
  EXPECT_CUDA(cuStreamSynchronize(stream_));
  EXPECT_NE(host_[1], 7U);
}

TEST_F(StandIn, FreeingWhatWorkStillNeedsFailsThatWork) {
  Start();
  EXPECT_CUDA(AddCopy(true, 0));
  Submit();
  EXPECT_CUDA(cuMemFreeHost(host_));
  EXPECT_MISUSE(cuStreamSynchronize(stream_), ILLEGAL_ADDRESS);
}

TEST_F(StandIn, AStrayKernelFailsAllLaterWork) {
  Start();
  arguments_.fill(1U << 20);
  arguments_[9] = 0;  // outputs_only, so the count of rows is read from within the buffer
  EXPECT_CUDA(AddKernel(KernelNode()));
  Submit();
  EXPECT_MISUSE(cuStreamSynchronize(stream_), ILLEGAL_ADDRESS);
  EXPECT_EQ(cuMemAlloc(&device_, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_CUDA(cuCtxDestroy(context_));
  EXPECT_EQ(cuCtxCreate(&context_, 0, 0), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(StandIn, KeepsToTheLimitsOfALaunch) {
  using Node = CUDA_KERNEL_NODE_PARAMS;
  Start();
  const Node usual = KernelNode();
  // The cubin's own bound on a block is 128.
  for (const auto& [member, most] : {std::pair<unsigned Node::*, unsigned>{&Node::gridDimX, INT32_MAX},
                                     {&Node::gridDimY, 65535},
                                     {&Node::gridDimZ, 65535},
                                     {&Node::blockDimX, 128},
                                     {&Node::sharedMemBytes, 48 << 10}}) {
    Node node = usual;
    node.*member = most;
    EXPECT_CUDA(AddKernel(node));
    node.*member += member == &Node::blockDimX ? 32 : 1;
    EXPECT_MISUSE(AddKernel(node), INVALID_VALUE);
  }
  Node node = usual;
  node.gridDimX = 0;
  EXPECT_MISUSE(AddKernel(node), INVALID_VALUE);
  // A kernel's own shared memory counts too.
  node = usual;
  node.sharedMemBytes = 48 << 10;
  CUmodule module = nullptr;
  EXPECT_CUDA(cuModuleLoadData(&module, CubinOf("Norm").data()));
  EXPECT_CUDA(cuModuleGetFunction(&node.func, module, "LodgerNorm"));
  EXPECT_MISUSE(AddKernel(node), INVALID_VALUE);
}

TEST_F(StandIn, LoadsOnlyAnImageThatSuitsTheGpuAndTheDriver) {
  Start();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  const auto load = [&](const std::string& image) { return cuModuleLoadData(&module, image.c_str()); };
  EXPECT_MISUSE(load("not an image"), INVALID_IMAGE);
  EXPECT_CUDA(load(CubinOf("Norm")));
  EXPECT_MISUSE(cuModuleGetFunction(&function, module, "LodgerBest"), NOT_FOUND);
  const std::string ptx = ".version 8.8\n.target sm_80\n.visible .entry LodgerNorm(.param .u64 a)\n{}";
  EXPECT_EQ(load(ptx), CUDA_ERROR_INVALID_PTX);
  for (const int capability : {70, 80}) {
    Set("CAPABILITY", capability);
    EXPECT_EQ(load(CubinOf("Norm")), CUDA_ERROR_NO_BINARY_FOR_GPU);
  }
  Set("DRIVER", 12080);
  EXPECT_EQ(load(ptx), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  Set("DRIVER", 12090);
  EXPECT_CUDA(load(ptx));
  EXPECT_MISUSE(cuModuleGetFunction(&function, module, "LodgerNorm"), INVALID_IMAGE);  // it has other parameters
}

TEST_F(StandIn, AnAllocationOnAnyThreadRuinsACaptureUnlessItsModeIsRelaxed) {
  Start();
  for (const CUstreamCaptureMode mode : {CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_GLOBAL}) {
    const bool ruins = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    misuses_ += ruins;
    EXPECT_CUDA(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    std::thread([&] {
      CUstreamCaptureMode swapped = mode;
      EXPECT_CUDA(cuCtxPushCurrent(context_));
      EXPECT_CUDA(cuThreadExchangeStreamCaptureMode(&swapped));
      EXPECT_EQ(cuMemAlloc(&device_, 4), ruins ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS);
    }).join();
    EXPECT_EQ(cuStreamEndCapture(stream_, &graph_), ruins ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
  }
}

TEST_F(StandIn, AMisuseFailsTheProcessEvenIfItsErrorIsDropped) {
  EXPECT_EXIT((cuMemFree(1), std::exit(0)), ::testing::ExitedWithCode(70), "cuda stand-in: cuMemFree_v2: ");
}

}  // namespace
}  // namespace lodger::testing
