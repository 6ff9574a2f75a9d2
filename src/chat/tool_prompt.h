// The prompt for a chat. If the reply is to be parsed, the tools, earlier calls and their results are first put into
// the form that the template can show.
#pragma once

#include <string>

#include "chat/call_format.h"
#include "chat/chat_template.h"
#include "chat/reply_options.h"

namespace lodger {

struct ChatPrompt {
  MarkedText text;
  std::string template_source;
  const CallFormat* format = nullptr;  // in which the model is to write calls; null if the reply is not parsed
};

enum class UnusedInput : bool { kAllow, kRefuse };

ChatPrompt RenderChat(const ChatTemplate& chat, const Json& body, const ReplyOptions& options, UnusedInput unused);

}  // namespace lodger
