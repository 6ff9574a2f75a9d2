#include "backend/cuda/program.h"

#include <algorithm>
#include <array>
#include <thread>

#include "backend/cuda/buffer.h"
#include "backend/gpu/terms.h"

namespace lodger::cuda {
namespace {

constexpr std::string_view kRecording = "recording a graph";

// Waking from sleep is put at a tenth of a millisecond, which matters only to waits about as short as this.
constexpr std::chrono::milliseconds kLongestSpin(2);

// A copy is one row, and the driver limits a row to 2 GiB.
constexpr size_t kLongestRow = size_t{1} << 30;

const Buffer& Own(const gpu::Buffer* buffer) { return static_cast<const Buffer&>(*buffer); }

// A graph in which each node follows the one before. The context must be current.
class Chain {
 public:
  Chain(const Context& context, Modules& modules) : context_(context), driver_(context.driver()), modules_(modules) {
    context_.Check(driver_.create_graph(&graph_, 0), kRecording);
  }
  ~Chain() { driver_.destroy_graph(graph_); }
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;

  void operator()(const gpu::Launch& launch) {
    std::array<CUdeviceptr, 4> addresses{};
    std::ranges::transform(launch.buffers, addresses.begin(), [](auto* buffer) { return Own(buffer).address(); });
    // The driver copies as much of each as the kernel declares.
    auto arguments = launch.arguments;
    std::array<void*, 5> parameters = {&addresses[0], &addresses[1], &addresses[2], &addresses[3], arguments.data()};

    CUDA_KERNEL_NODE_PARAMS node{};
    node.func = modules_.Function(launch.kernel);
    node.gridDimX = launch.groups[0];
    node.gridDimY = launch.groups[1];
    node.gridDimZ = launch.groups[2];
    node.blockDimX = gpu::kThreads;
    node.blockDimY = 1;
    node.blockDimZ = 1;
    node.sharedMemBytes = 4 * launch.staged_words;
    node.kernelParams = parameters.data();
    Append(driver_.add_kernel_node, &node);
  }

  void operator()(const gpu::Copy& copy) {
    for (size_t done = 0; done < copy.bytes; done += kLongestRow) {
      CUDA_MEMCPY3D node{};
      Locate(Own(copy.from), copy.from_offset + done, node.srcMemoryType, node.srcHost, node.srcDevice);
      Locate(Own(copy.to), copy.to_offset + done, node.dstMemoryType, node.dstHost, node.dstDevice);
      node.WidthInBytes = node.srcPitch = node.dstPitch = std::min(copy.bytes - done, kLongestRow);
      node.Height = node.srcHeight = node.dstHeight = 1;
      node.Depth = 1;
      Append(driver_.add_copy_node, &node, context_.handle());
    }
  }

  // Null if there is no node.
  CUgraphExec Instantiate() const {
    CUgraphExec instance = nullptr;
    if (last_ != nullptr) context_.Check(driver_.instantiate_graph(&instance, graph_, 0), kRecording);
    return instance;
  }

 private:
  template <class Pointer>
  static void Locate(const Buffer& buffer, size_t offset, CUmemorytype& type, Pointer& host, CUdeviceptr& device) {
    if (buffer.host() != nullptr) {
      type = CU_MEMORYTYPE_HOST;
      host = buffer.host() + offset;
    } else {
      type = CU_MEMORYTYPE_DEVICE;
      device = buffer.address() + offset;
    }
  }

  template <class Add, class... Details>
  void Append(Add add, Details... details) {
    const size_t earlier = last_ == nullptr ? 0 : 1;
    CUgraphNode node = nullptr;
    context_.Check(add(&node, graph_, earlier == 0 ? nullptr : &last_, earlier, details...), kRecording);
    last_ = node;
  }

  const Context& context_;
  const Driver& driver_;
  Modules& modules_;
  CUgraph graph_ = nullptr;
  CUgraphNode last_ = nullptr;
};

}  // namespace

Program::Program(const Context& context, Modules& modules, std::span<const gpu::Command> commands) : context_(context) {
  const Driver& driver = context.driver();
  try {
    context.Within([&] {
      Chain chain(context, modules);
      for (const gpu::Command& command : commands) std::visit(chain, command);
      instance_ = chain.Instantiate();
      pending_ = true;
      // Otherwise the first launch would take the graph's memory.
      if (instance_ != nullptr) context.Check(driver.upload_graph(instance_, context.stream()), kRecording);
      CUevent event = nullptr;
      context.Check(driver.create_event(&event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), kRecording);
      done_ = event;
    });
  } catch (...) {
    Release();
    throw;
  }
}

Program::~Program() { Release(); }

void Program::Release() noexcept {
  const Driver& driver = context_.driver();
  context_.Quietly([&] {
    // The event is not recorded after the upload, nor after every failure.
    if (pending_) driver.await_stream(context_.stream());
    if (done_ != nullptr) driver.destroy_event(done_);
    if (instance_ != nullptr) driver.destroy_instance(instance_);
  });
}

void Program::Submit() {
  const Driver& driver = context_.driver();
  context_.Within([&] {
    if (instance_ != nullptr) context_.Check(driver.launch_graph(instance_, context_.stream()), "launching kernels");
    pending_ = true;
    context_.CheckWork(driver.record_event(done_, context_.stream()));
  });
}

// It spins only if the last wait was short, so long work costs no core.
void Program::Wait() {
  const Driver& driver = context_.driver();
  context_.Within([&] {
    const Clock::time_point start = Clock::now();
    CUresult result = CUDA_ERROR_NOT_READY;
    while (last_wait_ < kLongestSpin && Clock::now() - start < kLongestSpin &&
           (result = driver.query_event(done_)) == CUDA_ERROR_NOT_READY) {
      std::this_thread::yield();
    }
    if (result == CUDA_ERROR_NOT_READY) result = driver.await_event(done_);
    context_.CheckWork(result);
    last_wait_ = Clock::now() - start;
    pending_ = false;
  });
}

}  // namespace lodger::cuda
