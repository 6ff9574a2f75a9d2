// A conversation in the terminal.
#pragma once

#include "cli/commands.h"
#include "common/json.h"
#include "lodger/lodger.hpp"

namespace lodger::app {

// Returns when the user leaves. `description` is what Load gave.
void Chat(const Model& model, const Json& description, const Arguments& arguments);

}  // namespace lodger::app
