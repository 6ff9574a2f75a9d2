// Makes a chat fit its context by leaving out its oldest turns.
//
// A request brings the whole chat each time, and all that follows a cut has to be read again when the cut moves. So
// cuts lie at fixed marks, half a context apart and counted from the chat's start, and the same one serves many turns.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/json.h"
#include "chat/tool_prompt.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger {

struct ReadyPrompt {
  std::vector<int32_t> ids;
  ChatPrompt chat;
  size_t dropped_messages = 0;  // those that follow the system messages at the chat's start
};

struct ChatRoom {
  int32_t context = 0;
  std::optional<int32_t> max_tokens;
};

// Calls `render` once if the chat fits, and at most five times. The result keeps the system prompt and the last turn,
// even if those do not fit.
ReadyPrompt DropOldest(const Json& body, const ChatRoom& room, const Tokenizer& tokenizer,
                       const std::function<ReadyPrompt(const Json& body)>& render);

// The same request with one question, unlike any real one, in place of all its turns. What its prompt has in common
// with the chat's is what every cut keeps.
Json WithNoRealTurn(const Json& body);

}  // namespace lodger
