// Reads the fields of a request's messages and tool calls, in each of the forms that clients send.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace lodger {

// These two throw kInvalidArgument, naming `where`.
const std::string& RequiredString(const Json& object, std::string_view key, std::string_view where);
Json ParseArguments(const std::string& text, const std::string& where);

// The rest take what Conversation has checked.

const std::string& SpeakerOf(const Json& message);  // its role
std::string ContentOf(const Json& message);         // empty if it has none

// Both take a message's content: a string, or a list of text parts.
std::string TextOf(const Json& content);
Json WithSuffix(const Json& content, std::string_view suffix);

// Under whichever name the message has it; null if it has none.
const Json* ReasoningOf(const Json& message);
// A call holds its name and arguments under "function", or directly.
const Json& FunctionOf(const Json& call);
const Json& FunctionOf(Json&& call) = delete;
// The calls, with any JSON text of their arguments turned into the object.
Json WithParsedArguments(const Json& calls);

}  // namespace lodger
