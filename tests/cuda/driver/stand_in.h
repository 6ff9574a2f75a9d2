// What the stand-in exports besides NVIDIA's driver API.
#pragma once

#include <cstdint>

// tests/support/cuda_stand_in.py says what each means.
// clang-format off
#define CUDA_STAND_IN_COUNTS(COUNT) \
  COUNT(calls) COUNT(misuses) COUNT(allocations) COUNT(graph_launches) COUNT(kernels) COUNT(live_objects) \
  COUNT(swept_objects) COUNT(device_bytes) COUNT(peak_device_bytes)
// clang-format on

struct StandInCounts {
#define CUDA_STAND_IN_MEMBER(name) int64_t name = 0;
  CUDA_STAND_IN_COUNTS(CUDA_STAND_IN_MEMBER)
#undef CUDA_STAND_IN_MEMBER
};

#pragma GCC visibility push(default)
extern "C" {

void StandInCount(StandInCounts* counts);

// Sets what CUDA_STAND_IN_NAME would have. A fault's number counts from now.
void StandInSet(const char* name, const char* value);

// As in a new process. Only the calling thread may have a current context.
void StandInRestart();
}
#pragma GCC visibility pop
