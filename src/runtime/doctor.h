// The report on this build and this machine. It names no user, machine or secret, but for the cache's path.
#pragma once

#include <string_view>

#include "base/json.h"

namespace lodger {

// docs/c-api.md lists the keys.
Json Examine(std::string_view version);

}  // namespace lodger
