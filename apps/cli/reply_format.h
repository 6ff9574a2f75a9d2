// The flags that say what a reply may be: a schema, a grammar, a pattern or calls of tools.
#pragma once

#include "cli/commands.h"
#include "common/json.h"

namespace lodger::app {

// The options of each reply, with what those flags and their files add.
JsonObject ReplyOptions(const Arguments& arguments);

}  // namespace lodger::app
