// Picks a back end by name, so that the runtime sees none of them.
#pragma once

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
  bool cache = true;                     // keep packed weights on disk
  std::optional<std::string> cache_dir;  // else LODGER_CACHE, else the user's cache folder
};

// Cheap: it starts no thread and touches no cache. Refuses by name a device that is unknown or not in this build, an
// option that the device cannot honour, and a bad LODGER_CPU or LODGER_CACHE_SIZE.
std::unique_ptr<Backend> OpenBackend(const DeviceOptions& options);

struct DeviceEntry {
  std::string name;
  std::string absence;  // why it cannot be opened; empty if it can
};
// Every kind of device that Lodger has a name for, but the reference.
std::vector<DeviceEntry> ListDevices();

// The CPU kernels in this build, slowest first, and whether this CPU runs each.
std::vector<std::pair<std::string_view, bool>> ListInstructionSets();

// Where packed weights go. Empty if they are not kept.
std::optional<std::string> CacheFolderOf(const DeviceOptions& options);

}  // namespace lodger
