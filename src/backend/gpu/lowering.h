// Turns a plan's steps into commands.
#pragma once

#include "backend/gpu/script.h"

namespace lodger::gpu {

// Throws kUnsupported if a step passes a limit of the device.
Script Lower(const Plan& plan, const Layout& layout, const DeviceInfo& info, const Bindings& bindings,
             const BatchClass& size);

// The buffers that serve every batch of a plan, so long as it uses no adapter.
struct WorkSizes {
  uint64_t arena_words = 0;
  size_t table_bytes = 0;
  size_t upload_bytes = 0;
};
// Throws as Lower does.
WorkSizes WorkSizesOf(const Plan& plan, const Layout& layout, const DeviceInfo& info);

}  // namespace lodger::gpu
