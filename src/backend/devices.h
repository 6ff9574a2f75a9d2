// Picks a back end by name, so that the runtime sees none of them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/backend.h"

namespace lodger {

struct DeviceOptions {
  static constexpr int kMaxThreads = 512;

  std::string device = "auto";
  std::optional<int> threads;            // from 1 to kMaxThreads
  bool cache = true;                     // keep packed weights, and what is known of GPUs, on disk
  std::optional<std::string> cache_dir;  // else LODGER_CACHE, else the user's cache folder
  std::optional<uint64_t> gpu_memory;    // the most bytes that the model takes of a GPU
  bool may_give_way = false;             // to the CPU, with a warning, although a GPU is named
  bool inherits_vulkan = false;          // from before a fork, so that "auto" is the CPU
};

// Whether it is "vulkan" or "cuda", with or without a colon and a number.
bool NamesGpu(std::string_view device);
bool IsInBuild(std::string_view gpu);

// The reference if that is the device, and otherwise the CPU. Cheap: it starts no thread, and touches no cache or
// driver. Refuses by name a device that is unknown or not in this build, options that contradict each other, and a bad
// LODGER_CPU or LODGER_CACHE_SIZE.
std::unique_ptr<Backend> OpenHostBackend(const DeviceOptions& options);

// The CPU kernels in this build, slowest first, and whether this CPU runs each.
std::vector<std::pair<std::string_view, bool>> ListInstructionSets();

int ThreadsOf(const DeviceOptions& options);

// A folder of the cache: "packed" for weights, or "gpu". Empty if nothing is kept.
std::optional<std::string> CacheFolderOf(const DeviceOptions& options, std::string_view part = "packed");

}  // namespace lodger
