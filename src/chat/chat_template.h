// Turns a chat request into the prompt for the next reply, as Transformers' apply_chat_template does.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/json.h"
#include "text/marked_text.h"

namespace lodger {

// Threads may share one.
class ChatTemplate {
 public:
  // `sources` holds Jinja text by name ("default", "tool_use"), and may be empty. `variables` is an object of the
  // model's own, trusted variables, such as "bos_token". A broken template is reported by Render, not here.
  ChatTemplate(std::map<std::string, std::string, std::less<>> sources, Json variables);
  ChatTemplate(const ChatTemplate&) = delete;
  ChatTemplate& operator=(const ChatTemplate&) = delete;
  ~ChatTemplate();

  // Checks and uses the request's "messages", "tools", "documents", "think", "add_generation_prompt",
  // "continue_final_message", "chat_template" and "chat_template_kwargs". Other keys are the caller's to check.
  MarkedText Render(const Json& request) const;

  // Fails if the request has "tools", "documents", "think" or a name in "chat_template_kwargs" that its template never
  // reads, or a message that it skips, so that the model would not see it. Render leaves such input out, as
  // Transformers does.
  void RequireAllUsed(const Json& request) const;

  // Of the template that the request would get.
  struct Traits {
    std::string source;
    bool reads_tools;
    bool shows_calls;
  };
  Traits TraitsFor(const Json& request) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lodger
