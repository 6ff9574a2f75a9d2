// Graphs: the limits on their nodes, and how the nodes run.
#include <algorithm>
#include <csignal>
#include <cstring>

#include "cuda/driver/state.h"

using namespace lodger::stand_in;

namespace {

// Beyond this a function must opt in, with a call that is not emulated.
constexpr size_t kDefaultSharedBytes = size_t{48} << 10;
constexpr size_t kMaxParameters = 8;

Node KernelNode(const CUDA_KERNEL_NODE_PARAMS& given) {
  const auto valid = [](bool condition, const char* misuse) { Require(condition, CUDA_ERROR_INVALID_VALUE, misuse); };
  const auto function = Find<Function>(given.func);
  RequireCurrent(*function);
  const uint64_t threads = uint64_t{given.blockDimX} * given.blockDimY * given.blockDimZ;
  valid(given.gridDimX - 1 < INT32_MAX && given.gridDimY - 1 < 65535 && given.gridDimZ - 1 < 65535,
        "the grid is empty or too large");
  valid(threads > 0 && threads <= function->entry.max_threads, "the block is empty or larger than the kernel's bound");
  valid(function->entry.static_shared_bytes + given.sharedMemBytes <= kDefaultSharedBytes,
        "there is too much shared memory");
  valid(given.kernelParams && !given.extra, "only kernelParams is emulated");
  valid(threads == given.blockDimX && threads % lodger::emulation::kWarpSize == 0,
        "only whole warps along x are emulated");
  valid(function->kernel->parameters.size() <= kMaxParameters, "so many parameters are not emulated");

  Node node = {.context = function->context, .function = function};
  node.grid = {.blocks = {given.gridDimX, given.gridDimY, given.gridDimZ},
               .threads = given.blockDimX,
               .dynamic_shared_bytes = given.sharedMemBytes,
               .architecture = function->architecture,
               .kernel = function->kernel->run};
  for (const Parameter& parameter : function->kernel->parameters) {
    const char* value = static_cast<const char*>(given.kernelParams[node.parameters.size()]);
    RequireGiven(value);
    node.parameters.emplace_back(value, parameter.bytes);
    if (!parameter.is_pointer) continue;
    uintptr_t address = 0;
    std::memcpy(&address, value, sizeof address);
    node.addresses.push_back(Resolve(address, 1, *node.context));
  }
  return node;
}

// Pageable memory is refused, although a driver takes it: a copy from it would no longer be asynchronous.
Address EndOfCopy(CUmemorytype type, const void* host, CUdeviceptr device, size_t x, size_t pitch, size_t bytes,
                  const Context& context) {
  const bool on_device = type == CU_MEMORYTYPE_DEVICE;
  Require(on_device || type == CU_MEMORYTYPE_HOST, CUDA_ERROR_INVALID_VALUE, "the type of memory is not emulated");
  Require(pitch == 0 || (pitch >= x + bytes && pitch <= INT32_MAX), CUDA_ERROR_INVALID_VALUE,
          "the pitch is too small or too large");
  Address address = Resolve((on_device ? device : reinterpret_cast<uintptr_t>(host)) + x, bytes, context);
  Require(address.allocation.lock()->on_device == on_device, CUDA_ERROR_INVALID_VALUE,
          "the memory is of the other type");
  return address;
}

Node CopyNode(const CUDA_MEMCPY3D& copy, Context& context) {
  const size_t bytes = copy.WidthInBytes;
  Require(bytes > 0 && copy.Height == 1 && copy.Depth == 1 && !(copy.srcY | copy.srcZ | copy.dstY | copy.dstZ),
          CUDA_ERROR_INVALID_VALUE, "the copy is empty, or not of one row");
  Require(!copy.srcLOD && !copy.dstLOD && !copy.reserved0 && !copy.reserved1, CUDA_ERROR_INVALID_VALUE,
          "a reserved member is set");
  const Address from =
      EndOfCopy(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcXInBytes, copy.srcPitch, bytes, context);
  const Address to =
      EndOfCopy(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstXInBytes, copy.dstPitch, bytes, context);
  Require(from.allocation.lock() != to.allocation.lock() || from.offset + bytes <= to.offset ||
              to.offset + bytes <= from.offset,
          CUDA_ERROR_INVALID_VALUE, "the ranges overlap");
  return {.context = &context, .addresses = {from, to}, .copied_bytes = bytes};
}

void AddNode(CUgraphNode* handle, CUgraph graph_handle, const CUgraphNode* dependencies, size_t count, Node node) {
  RequireGiven(handle);
  if (count > 0) RequireGiven(dependencies);
  const auto graph = Find<Graph>(graph_handle, CUDA_ERROR_INVALID_VALUE);
  for (CUgraphNode dependency : std::span(dependencies, count)) {
    const auto found = graph->handles.find(dependency);
    Require(found != graph->handles.end() && std::count(dependencies, dependencies + count, dependency) == 1,
            CUDA_ERROR_INVALID_VALUE, "a dependency is repeated, or not of this graph");
    node.dependencies.push_back(found->second);
  }
  *handle = reinterpret_cast<CUgraphNode>(NewHandle());
  graph->handles[*handle] = graph->nodes.size();
  graph->nodes.push_back(std::move(node));
}

// The latest node that is ready goes first, so that a missing dependency shows.
std::vector<Node> InWorstOrder(const std::vector<Node>& nodes) {
  std::vector<Node> order;
  std::vector<char> done(nodes.size());
  while (order.size() < nodes.size()) {
    size_t next = nodes.size() - 1;
    const auto is_done = [&](size_t index) { return done[index] != 0; };
    while (done[next] || !std::all_of(nodes[next].dependencies.begin(), nodes[next].dependencies.end(), is_done))
      --next;
    done[next] = 1;
    order.push_back(nodes[next]);
  }
  return order;
}

void FailLaunch(CUresult code, const char* who, const char* what) {
  TheDriver().sticky = code;
  Complain(who, what);
}

void RunKernel(const Node& node, std::byte** pointers) {
  using lodger::emulation::FaultKind;
  Driver& driver = TheDriver();
  const auto function = node.function.lock();
  if (!function) return FailLaunch(CUDA_ERROR_LAUNCH_FAILED, "a graph", "its module was unloaded before it ran");
  if (driver.settings.crash) {
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  }
  const HostKernel& kernel = *function->kernel;
  void* parameters[kMaxParameters];
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    parameters[i] =
        kernel.parameters[i].is_pointer ? static_cast<void*>(pointers++) : const_cast<char*>(node.parameters[i].data());
  }
  lodger::emulation::Grid grid = node.grid;
  grid.parameters = parameters;
  grid.seed = (driver.settings.seed << 32) + driver.counts.kernels++;
  grid.miscompute = driver.settings.wrong_results != 0;
  ++driver.runs[&kernel - HostKernels().data()];
  const lodger::emulation::Fault fault = Run(grid);
  if (fault.kind == FaultKind::kNone) return;
  FailLaunch(fault.kind == FaultKind::kIllegalAddress      ? CUDA_ERROR_ILLEGAL_ADDRESS
             : fault.kind == FaultKind::kMisalignedAddress ? CUDA_ERROR_MISALIGNED_ADDRESS
                                                           : CUDA_ERROR_ILLEGAL_INSTRUCTION,
             kernel.name, fault.message);
}

}  // namespace

void lodger::stand_in::RunNodes(const std::vector<Node>& nodes) {
  for (const Node& node : nodes) {
    if (TheDriver().sticky != CUDA_SUCCESS) return;
    std::byte* pointers[kMaxParameters] = {};
    for (size_t i = 0; i < node.addresses.size(); ++i) {
      const auto allocation = node.addresses[i].allocation.lock();
      if (!allocation) return FailLaunch(CUDA_ERROR_ILLEGAL_ADDRESS, "a graph", "its memory was freed before it ran");
      pointers[i] = allocation->memory.data() + node.addresses[i].offset;
    }
    if (node.copied_bytes > 0) {
      std::memcpy(pointers[1], pointers[0], node.copied_bytes);
    } else {
      RunKernel(node, pointers);
    }
  }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return Call(__func__, Needs::kHealth, [&] {
    RequireGiven(graph);
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    Allocating();
    Give(graph, std::make_shared<Graph>());
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Call(__func__, Needs::kInit, [&] {
    Find<Graph>(graph, CUDA_ERROR_INVALID_VALUE);
    Forget(graph);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* kernel) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(kernel);
    AddNode(node, graph, dependencies, count, KernelNode(*kernel));
  });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_MEMCPY3D* copy, CUcontext context) {
  return Call(__func__, Needs::kHealth, [&] {
    RequireGiven(copy);
    AddNode(node, graph, dependencies, count, CopyNode(*copy, *Find<Context>(context, CUDA_ERROR_INVALID_CONTEXT)));
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(handle);
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "no flag is emulated");
    const auto executable = std::make_shared<Executable>();
    executable->nodes = InWorstOrder(Find<Graph>(graph, CUDA_ERROR_INVALID_VALUE)->nodes);
    RequireNoCapture();
    Allocating();
    Give(handle, executable);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Call(__func__, Needs::kInit, [&] {
    Find<Executable>(executable, CUDA_ERROR_INVALID_VALUE);
    Forget(executable);
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
