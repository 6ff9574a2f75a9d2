// Where a model runs: on the CPU, on a GPU, or with its first layers on the one and the rest on the other.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/gpu_roster.h"
#include "runtime/gpu_fit.h"
#include "runtime/memory_verdict.h"

namespace lodger {

// An inherited driver has lost its threads, and may share its memory on the GPU with the parent.
inline constexpr std::string_view kForkedWithVulkan =
    "this process was forked from one that had loaded Vulkan, whose drivers may not survive that. To use a GPU, start "
    "the process afresh, as multiprocessing's \"spawn\" does.";

struct PlacementOptions {
  DeviceOptions device;
  std::optional<uint64_t> available_memory;  // of the host, before the model took any
  bool memory_binds = false;                 // a model that is too large for it is not loaded
  std::optional<uint64_t> state_memory;
};

struct Compiled;

class Placement {
 public:
  Placement() = default;
  // The plan is the host's, since a GPU accepts every step. Only "auto" and a GPU's name load drivers, and may run a
  // self-test.
  Placement(PlacementOptions options, GpuSystem system, const Plan& plan, Progress& progress);

  // `plan` must outlive the result, whose placement is the CPU if a GPU that may give way has failed.
  Compiled Compile(const Plan& plan, Progress& progress, Extras extras = {}) const;

  // "cpu", "cuda:0" or "cuda:0+cpu"
  std::string DeviceName() const;
  uint64_t state_limit_bytes() const { return state_limit_bytes_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  int32_t gpu_layers() const { return gpu_ ? gpu_->fit.gpu_layers() : 0; }
  std::optional<double> bandwidth() const;  // of the memory that all the weights are in, in bytes a second
  // For a second model beside this one: the same GPU, within what this one leaves of it, or else the CPU.
  DeviceOptions ForCompanion() const;

  // The "backend", "memory" and "plan" of a model's description.
  Json DescribeBackend() const;
  Json DescribeMemory(const Plan& plan, Extras extras = {}) const;
  Json::Array DescribeSteps(const Plan& plan) const;

 private:
  struct OnGpu {
    gpu::DeviceInfo info;
    std::shared_ptr<const Backend> backend;
    GpuFit fit;
    bool tested = false;
    uint64_t most_bytes = 0;  // with the state at its limit
  };
  // Why a device was passed over.
  struct Setback {
    std::string device;
    std::string reason;
    bool is_news = true;  // even if another GPU is used
  };

  bool MayGiveWay() const { return options_.device.device == "auto" || options_.device.may_give_way; }
  void Choose(GpuRoster& roster, const Plan& plan, Progress& progress);
  void Take(GpuRoster& roster, const gpu::FoundDevice& device, const Plan& plan, Progress& progress);
  void Report(const Setback& setback);
  void LimitState(const Plan& plan);
  const Plan* HostsShare(const Plan& plan) const;
  std::unique_ptr<Executable> CompileOnGpu(const OnGpu& gpu, const Plan& plan, Progress& progress) const;

  PlacementOptions options_;
  std::shared_ptr<const Backend> host_;
  std::optional<OnGpu> gpu_;
  uint64_t state_limit_bytes_ = 0;
  std::vector<std::string> warnings_;
};

struct Compiled {
  std::unique_ptr<Executable> executable;
  Placement placement;
};

}  // namespace lodger
