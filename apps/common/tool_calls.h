// Calls of tools in OpenAI's shapes, which are the library's too.
#pragma once

#include <string>

#include "common/json.h"

namespace lodger::app {

// Without a name it is a later piece of a call, and has only its arguments.
JsonObject ToolCallJson(const std::string& id, const std::string& name, const std::string& arguments);

// The "tool_choice" that asks for one tool.
std::string NamedToolChoice(const std::string& name);

// False if the reply was cut in the middle of a call's arguments.
bool AreWhole(const std::string& arguments);

}  // namespace lodger::app
