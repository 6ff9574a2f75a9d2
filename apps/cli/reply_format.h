// The flags that shape a reply: a schema, a grammar, a pattern, tools or a chat template.
#pragma once

#include "cli/commands.h"
#include "common/json.h"

namespace lodger::app {

// The options of each reply, with what those flags and their files add, once the library has checked them.
JsonObject ReplyOptions(const Arguments& arguments);

}  // namespace lodger::app
