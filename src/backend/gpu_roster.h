// The machine's GPUs: which there are, in what order to prefer them, and whether each can be trusted.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/devices.h"
#include "backend/gpu_system.h"

namespace lodger {

struct GpuVerdict {
  enum Kind : uint8_t { kPassed, kSkipped, kRefused, kFailed, kCrashed };

  Kind kind = kPassed;
  std::string reason;   // whole sentences
  std::string warning;  // that the verdict could not be kept; may be empty

  bool usable() const { return kind == kPassed || kind == kSkipped; }
};

// Searches each interface at most once, and only when it has to. What it gives lives as long as it does.
class GpuRoster {
 public:
  struct Findings {
    gpu::Survey survey;
    bool crashed = false;  // in an earlier search, as the survey's `absence` tells
  };

  GpuRoster(GpuSystem system, const DeviceOptions& options);

  const GpuSystem& system() const { return system_; }
  const Findings& Search(const GpuInterface& interface);

  // The device that "vulkan" or "vulkan:1" stands for. Throws kUnsupported if there is none, or if it is refused.
  const gpu::FoundDevice& Named(std::string_view name);
  // Offers the real GPUs, best first, until `take` gives true.
  bool OfferReal(const std::function<bool(const gpu::FoundDevice&)>& take);
  // A sentence or two for each interface that has not been searched because it crashed.
  std::vector<std::string> Crashes() const;

  // Runs the self-test, unless a verdict is kept. Throws if the device cannot be opened or has no room for the test,
  // which says nothing about the next time.
  GpuVerdict Check(const gpu::FoundDevice& device, Progress& progress, bool may_test = true) const;
  std::unique_ptr<gpu::Device> Open(const gpu::FoundDevice& device) const { return device.open(folder_); }
  // If there is an `opened`, the first Compile takes it.
  std::unique_ptr<Backend> BackendOn(const gpu::FoundDevice& device, uint64_t memory_limit,
                                     std::unique_ptr<gpu::Device> opened = nullptr) const;

 private:
  Findings SearchNow(const GpuInterface& interface) const;
  // Empty if it passes.
  std::string FaultOf(const gpu::FoundDevice& device, Progress& progress) const;

  GpuSystem system_;
  std::optional<std::string> folder_;
  int threads_;
  std::map<std::string, Findings, std::less<>> findings_;
};

}  // namespace lodger
