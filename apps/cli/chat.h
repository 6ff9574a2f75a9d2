// A conversation in the terminal.
#pragma once

#include "cli/commands.h"
#include "common/json.h"
#include "lodger/lodger.hpp"

namespace lodger::app {

// Returns when the user leaves. `description` is what Load gave, and `options` what ReplyOptions did.
void Chat(const Model& model, const Json& description, const Arguments& arguments, const JsonObject& options);

}  // namespace lodger::app
