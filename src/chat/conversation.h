// The parts of a chat request that a template sees: checked, and turned into its variables.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/marked_text.h"
#include "text/template/value.h"

namespace lodger {

// The variable that a request's "think" sets.
inline constexpr std::string_view kThinkVariable = "enable_thinking";

// Refers to the request, which must outlive it.
class Conversation {
 public:
  // OpenAI's messages allow two things that only some templates expect. This says how to hand them over.
  struct Shape {
    std::vector<bool> join_parts;  // for each message: its list of text parts becomes one string
    bool parse_arguments = true;   // the JSON text of a tool call's arguments becomes an object
  };

  // Throws kInvalidArgument, naming the field.
  explicit Conversation(const Json& request);

  size_t size() const { return messages_.size(); }
  bool has_parts() const { return has_parts_; }
  bool has_argument_text() const { return has_argument_text_; }

  // Adds the request's variables, over any of the same name.
  void AddVariables(jinja::Budget& budget, const Shape& shape, jinja::Dict& variables) const;

  // After a rendering: marks each message with a part whose text the template left unread. False if there was none.
  bool JoinUnreadParts(const jinja::Dict& variables, Shape& shape) const;

  // Cuts the prompt at the end of the last message's text, if the request continues that message.
  void Finish(MarkedText& prompt) const;

 private:
  void CheckMessage(const Json& message, const std::string& where);
  void CheckContent(const Json& content, const std::string& where);
  void CheckToolCall(const Json& call, const std::string& where);

  const Json& request_;
  const Json::Array& messages_;
  bool continues_ = false;
  bool adds_generation_prompt_ = true;
  bool has_parts_ = false;
  bool has_argument_text_ = false;
};

}  // namespace lodger
