// The report on this build and this machine. It names no user, machine or secret, but for the cache's path.
#pragma once

#include <string_view>

#include "base/json.h"

namespace lodger {

// docs/c-api.md lists the keys. It touches no GPU in a process that `inherits_vulkan` from before a fork.
Json Examine(std::string_view version, bool inherits_vulkan);

}  // namespace lodger
