// The functions of NVIDIA's driver, found by hand.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>

namespace lodger::cuda {

// As the driver counts: 12.0. Cubins of any 12.x compiler load on any 12.x driver.
constexpr int kOldestDriver = 12000;

// Each function's name here, its name in cuda.h, the suffix of its symbol, and the version that brought its signature.
#define LODGER_CUDA_FUNCTIONS(X)                                   \
  X(init, cuInit, , 2000)                                          \
  X(get_version, cuDriverGetVersion, , 2020)                       \
  X(get_error_name, cuGetErrorName, , 6000)                        \
  X(get_error_string, cuGetErrorString, , 6000)                    \
  X(count_devices, cuDeviceGetCount, , 2000)                       \
  X(get_device, cuDeviceGet, , 2000)                               \
  X(get_name, cuDeviceGetName, , 2000)                             \
  X(get_uuid, cuDeviceGetUuid, _v2, 11040)                         \
  X(get_total_memory, cuDeviceTotalMem, _v2, 3020)                 \
  X(get_attribute, cuDeviceGetAttribute, , 2000)                   \
  X(create_context, cuCtxCreate, _v2, 3020)                        \
  X(destroy_context, cuCtxDestroy, _v2, 4000)                      \
  X(push_context, cuCtxPushCurrent, _v2, 4000)                     \
  X(pop_context, cuCtxPopCurrent, _v2, 4000)                       \
  X(swap_capture_mode, cuThreadExchangeStreamCaptureMode, , 10010) \
  X(get_free_memory, cuMemGetInfo, _v2, 3020)                      \
  X(allocate, cuMemAlloc, _v2, 3020)                               \
  X(release, cuMemFree, _v2, 3020)                                 \
  X(allocate_host, cuMemHostAlloc, , 2020)                         \
  X(release_host, cuMemFreeHost, , 2000)                           \
  X(load_module, cuModuleLoadData, , 2000)                         \
  X(unload_module, cuModuleUnload, , 2000)                         \
  X(get_function, cuModuleGetFunction, , 2000)                     \
  X(create_stream, cuStreamCreate, , 2000)                         \
  X(await_stream, cuStreamSynchronize, , 2000)                     \
  X(destroy_stream, cuStreamDestroy, _v2, 4000)                    \
  X(create_event, cuEventCreate, , 2000)                           \
  X(record_event, cuEventRecord, , 2000)                           \
  X(query_event, cuEventQuery, , 2000)                             \
  X(await_event, cuEventSynchronize, , 2000)                       \
  X(destroy_event, cuEventDestroy, _v2, 4000)                      \
  X(create_graph, cuGraphCreate, , 10000)                          \
  X(destroy_graph, cuGraphDestroy, , 10000)                        \
  X(add_kernel_node, cuGraphAddKernelNode, _v2, 12000)             \
  X(add_copy_node, cuGraphAddMemcpyNode, , 10000)                  \
  X(instantiate_graph, cuGraphInstantiateWithFlags, , 11040)       \
  X(upload_graph, cuGraphUpload, , 11010)                          \
  X(launch_graph, cuGraphLaunch, , 10000)                          \
  X(destroy_instance, cuGraphExecDestroy, , 10000)

struct Driver {
  // Null, with a sentence on why and one on what to do, if there is none that has started.
  static std::shared_ptr<const Driver> Start(std::string& absence);

  // Such as "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
  std::string Describe(CUresult result) const;
  // Why there is no device, and what to do, when starting or counting them has failed.
  std::string Absence(CUresult result) const;

  int version = 0;
  std::string refusal;  // if it can only name the GPUs, why; some functions may then be null
// NOLINTNEXTLINE(bugprone-macro-parentheses): they are names
#define LODGER_CUDA_MEMBER(member, name, suffix, since) decltype(&name##suffix) member = nullptr;
  LODGER_CUDA_FUNCTIONS(LODGER_CUDA_MEMBER)
#undef LODGER_CUDA_MEMBER
};

// 12060 becomes "12.6".
std::string VersionName(int version);

}  // namespace lodger::cuda
