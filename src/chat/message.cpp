#include "chat/message.h"

#include "text/template/characters.h"

namespace lodger {

const std::string& RequiredString(const Json& object, std::string_view key, std::string_view where) {
  object.AsObject(where);
  const Json* value = object.Given(key);
  if (value == nullptr) Fail(ErrorCode::kInvalidArgument, where, ".", key, " is missing.");
  return value->AsString(Concat(where, ".", key));
}

// Some clients send no text at all for a call without arguments.
Json ParseArguments(const std::string& text, const std::string& where) {
  if (jinja::WithoutTrailingSpace(text).empty()) return Json::Object();
  Json arguments = Json::Parse(text, where);
  arguments.AsObject("The JSON in " + where);
  return arguments;
}

const std::string& SpeakerOf(const Json& message) { return message.Find("role")->AsString(""); }

std::string ContentOf(const Json& message) {
  const Json* content = message.Given("content");
  return content != nullptr ? TextOf(*content) : "";
}

std::string TextOf(const Json& content) {
  if (content.is_string()) return content.AsString("");
  std::string text;
  for (const Json& part : content.AsArray("")) text += part.Find("text")->AsString("");
  return text;
}

Json WithSuffix(const Json& content, std::string_view suffix) {
  if (content.is_string()) return Concat(content.AsString(""), suffix);
  Json::Array parts = content.AsArray("");
  if (!parts.empty()) parts.back().Set("text", Concat(parts.back().Find("text")->AsString(""), suffix));
  return parts;
}

const Json* ReasoningOf(const Json& message) {
  for (const std::string_view field : {"reasoning_content", "thinking", "reasoning"}) {
    if (const Json* reasoning = message.Given(field)) return reasoning;
  }
  return nullptr;
}

const Json& FunctionOf(const Json& call) { return call.Given("function") != nullptr ? *call.Given("function") : call; }

Json WithParsedArguments(const Json& calls) {
  Json::Array parsed = calls.AsArray("");
  for (Json& call : parsed) {
    const Json* arguments = FunctionOf(call).Given("arguments");
    if (arguments == nullptr || !arguments->is_string()) continue;
    Json function = FunctionOf(call);
    function.Set("arguments", ParseArguments(arguments->AsString(""), "arguments"));
    if (call.Given("function") != nullptr) {
      call.Set("function", std::move(function));
    } else {
      call = std::move(function);
    }
  }
  return parsed;
}

}  // namespace lodger
