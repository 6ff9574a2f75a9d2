// A device that stands between the back end and a real one. It counts what is asked of it, holds the back end to the
// rules of device.h, and can fail on cue.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "backend/backend.h"
#include "backend/gpu/device.h"

namespace lodger::testing {

using Kernels = std::set<gpu::Kernel>;

struct Watch {
  DeviceCounts counts;
  Kernels launched;
  uint64_t device_bytes = 0;  // that exist now
  int live_objects = 0;
  // These two run before each allocation or recording, and before each submission. They may throw.
  std::function<void()> before_making;
  std::function<void()> before_submitting;
};

// New buffers hold NaN, so that reading what was never written shows. `ever_launched` outlasts the watch.
std::unique_ptr<gpu::Device> WatchDevice(gpu::Device& real, const gpu::DeviceInfo& info, Watch& watch,
                                         Kernels& ever_launched);

}  // namespace lodger::testing
