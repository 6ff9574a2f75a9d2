// Turns a plan's steps into commands.
#pragma once

#include "backend/gpu/script.h"

namespace lodger::gpu {

// Throws kUnsupported if a step passes a limit of the device.
Script Lower(const Plan& plan, const Layout& layout, const DeviceInfo& info, const Bindings& bindings,
             const BatchClass& size);

}  // namespace lodger::gpu
