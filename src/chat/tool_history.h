// Earlier calls and their results, from the shapes in which clients send them to those that templates can show. All of
// these take messages that Conversation has checked.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "chat/call_format.h"

namespace lodger {

bool HasToolHistory(const Json::Array& messages);

// Gives each call an id that the format allows, each result its tool's name, and both some content. Results come in the
// order of their calls, which is all that most templates show of which is which.
Json::Array TidyToolHistory(Json::Array messages, const CallFormat& format);

// These two take tidy messages, for a template that cannot show calls, or results. `own` is applied to the text of the
// format, and not to that of the call.
void WriteCallsAsText(Json::Array& messages, const CallFormat& format,
                      const std::function<std::string(std::string_view)>& own);
Json::Array WithResultsAsText(Json::Array messages);

// With a space after each comma and colon, as templates write it; `python` for True, False and None.
std::string SpacedJson(const Json& value, bool python = false);

}  // namespace lodger
