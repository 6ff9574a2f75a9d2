#include "chat/conversation.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "chat/message.h"
#include "text/template/characters.h"

namespace lodger {
namespace {

using jinja::Budget;
using jinja::Dict;
using jinja::Value;

// Templates build control tokens from roles, as in '<|' + role + '|>', so these count as the template's own text.
constexpr auto kKnownRoles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation"});
constexpr auto kRolesWithContent = std::to_array<std::string_view>({"system", "developer", "user"});
constexpr auto kRequestVariables =
    std::to_array<std::string_view>({"messages", "tools", "documents", "add_generation_prompt"});

// Where the APIs of OpenAI, Ollama and Gemini, and the templates of Qwen and Gemma, look for what is not text.
constexpr auto kMediaFields = std::to_array<std::string_view>(
    {"image", "images", "image_url", "input_image", "audio", "audios", "audio_url", "input_audio", "video", "videos",
     "video_url", "file", "files", "attachments", "inline_data", "inlineData", "file_data", "fileData"});

// Transformers' marker for the end of a continued message. Its space shows whether the template trims.
constexpr std::string_view kContinueMarker = "CONTINUE_FINAL_MESSAGE_TAG ";

bool IsAmong(std::string_view word, std::span<const std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

[[noreturn]] void FailOnMedia(const std::string& where, std::string_view what, std::string_view name) {
  Fail(ErrorCode::kUnsupported, where, " has the ", what, " ", Quoted(name),
       ", but Lodger reads only text, also with a model that can see or hear. Send a string or \"text\" parts.");
}

bool IsEmptyList(const Json& value) { return value.is_array() && value.AsArray("").empty(); }

// A template would skip these, or write a placeholder with nothing behind it.
void RefuseMedia(const Json& object, const std::string& where) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.AsObject("")) {
    if (IsAmong(key, kMediaFields) && !value.is_null() && !IsEmptyList(value)) FailOnMedia(where, "field", key);
  }
}

void RefuseOtherPart(const Json& part, const std::string& where) {
  if (const Json* type = part.Given("type"); type != nullptr && type->AsString(where + ".type") != "text") {
    FailOnMedia(where, "type", type->AsString(""));
  }
  RefuseMedia(part, where);
}

// Qwen3.5's template sees an image in any part that has such a key, even a null one.
Json WithoutMediaFields(const Json& content) {
  if (content.is_string()) return content;
  Json::Array parts;
  for (const Json& part : content.AsArray("")) {
    Json::Object fields = part.AsObject("");
    std::erase_if(fields, [](const Json::Member& field) { return IsAmong(field.first, kMediaFields); });
    parts.emplace_back(std::move(fields));
  }
  return parts;
}

const Json::Array& MessagesOf(const Json& request) {
  request.AsObject("The request");
  const Json* messages = request.Given("messages");
  if (messages == nullptr || messages->AsArray("messages").empty()) {
    Fail(ErrorCode::kInvalidArgument, "messages must be an array with at least one message.");
  }
  return messages->AsArray("messages");
}

void CheckThink(const Json& request) {
  const Json* think = request.Given("think");
  if (think == nullptr) return;
  think->AsBool("\"think\"");
  const Json* kwargs = request.Given("chat_template_kwargs");
  const Json* variable = kwargs != nullptr ? kwargs->Given(kThinkVariable) : nullptr;
  if (variable != nullptr && *variable != *think) {
    Fail(ErrorCode::kInvalidArgument, "\"think\" and ", kThinkVariable,
         " in chat_template_kwargs disagree. Give only one.");
  }
}

// As in Transformers, null fields are left out, and reasoning goes under both names that templates read.
Value MessageValue(Budget& budget, const Json& message, bool join, bool parse_arguments, std::string_view suffix) {
  Dict dict(budget);
  const auto set = [&](std::string_view key, const Json& value, bool trusted = false) {
    dict.Set(Value::String(budget, key, false), Value::FromJson(budget, value, trusted));
  };
  const Json* reasoning = ReasoningOf(message);
  if (reasoning != nullptr) set("thinking", *reasoning);
  for (const auto& [key, value] : message.AsObject("")) {
    if (value.is_null()) continue;
    if (key == "content") {
      set(key, WithSuffix(join ? Json(TextOf(value)) : WithoutMediaFields(value), suffix));
    } else if (key == "tool_calls" && parse_arguments) {
      set(key, WithParsedArguments(value));
    } else {
      set(key, value, key == "role" && IsAmong(value.AsString(""), kKnownRoles));
    }
  }
  if (reasoning != nullptr) set("reasoning_content", *reasoning);
  return Value::Of(std::move(dict));
}

}  // namespace

Conversation::Conversation(const Json& request) : request_(request), messages_(MessagesOf(request)) {
  for (size_t i = 0; i < messages_.size(); ++i) CheckMessage(messages_[i], Concat("messages[", i, "]"));
  for (const std::string_view key : {"tools", "documents"}) {
    const Json* list = request.Given(key);
    if (list == nullptr) continue;
    size_t index = 0;
    for (const Json& item : list->AsArray(key)) item.AsObject(Concat(key, "[", index++, "]"));
  }
  if (const Json* kwargs = request.Given("chat_template_kwargs")) {
    for (const auto& [name, value] : kwargs->AsObject("chat_template_kwargs")) {
      if (!IsAmong(name, kRequestVariables)) continue;
      Fail(ErrorCode::kInvalidArgument, "chat_template_kwargs cannot set ", name, ". Put it in the request itself.");
    }
  }
  CheckThink(request);

  const auto flag = [&](std::string_view key, bool fallback) {
    return request.Given(key) != nullptr ? request.Given(key)->AsBool(key) : fallback;
  };
  continues_ = flag("continue_final_message", false);
  adds_generation_prompt_ = flag("add_generation_prompt", !continues_);
  if (!continues_) return;
  if (adds_generation_prompt_) {
    Fail(ErrorCode::kInvalidArgument,
         "continue_final_message and add_generation_prompt cannot both be true: one extends the last message, and the "
         "other starts a new one.");
  }
  const Json* content = messages_.back().Given("content");
  if (content == nullptr || IsEmptyList(*content)) {
    Fail(ErrorCode::kInvalidArgument, "continue_final_message needs text in messages[", size() - 1, "].content.");
  }
}

void Conversation::CheckMessage(const Json& message, const std::string& where) {
  const std::string& role = RequiredString(message, "role", where);
  RefuseMedia(message, where);
  if (const Json* content = message.Given("content")) {
    CheckContent(*content, where + ".content");
  } else if (message.Find("content") == nullptr && IsAmong(role, kRolesWithContent)) {
    Fail(ErrorCode::kInvalidArgument, where, ".content is missing.");
  }
  if (const Json* calls = message.Given("tool_calls")) {
    size_t index = 0;
    for (const Json& call : calls->AsArray(where + ".tool_calls")) {
      CheckToolCall(call, Concat(where, ".tool_calls[", index++, "]"));
    }
  }
}

void Conversation::CheckContent(const Json& content, const std::string& where) {
  if (content.is_string()) return;
  if (!content.is_array()) {
    RefuseOtherPart(content, where);
    Fail(ErrorCode::kInvalidArgument, where, " must be a string, null or an array of text parts, not ",
         content.kind_name(), ".");
  }
  has_parts_ = true;
  size_t index = 0;
  for (const Json& part : content.AsArray(where)) {
    const std::string part_name = Concat(where, "[", index++, "]");
    RefuseOtherPart(part, part_name);
    RequiredString(part, "type", part_name);
    RequiredString(part, "text", part_name);
  }
}

void Conversation::CheckToolCall(const Json& call, const std::string& where) {
  const Json& function = FunctionOf(call);
  const std::string function_name = &function == &call ? where : where + ".function";
  RequiredString(function, "name", function_name);
  const Json* arguments = function.Given("arguments");
  if (arguments == nullptr || arguments->is_object()) return;
  if (!arguments->is_string()) {
    Fail(ErrorCode::kInvalidArgument, function_name, ".arguments must be an object or its JSON text, not ",
         arguments->kind_name(), ".");
  }
  ParseArguments(arguments->AsString(""), function_name + ".arguments");
  has_argument_text_ = true;
}

void Conversation::AddVariables(Budget& budget, const Shape& shape, Dict& variables) const {
  if (const Json* kwargs = request_.Given("chat_template_kwargs")) {
    for (const auto& [name, value] : kwargs->AsObject("")) {
      variables.Set(name, Value::FromJson(budget, value, name == "bos_token" || name == "eos_token"));
    }
  }
  if (const Json* think = request_.Given("think")) variables.Set(kThinkVariable, Value::Bool(think->AsBool("")));
  std::vector<Value> messages;
  messages.reserve(size());
  for (size_t i = 0; i < size(); ++i) {
    const std::string_view suffix = continues_ && i + 1 == size() ? kContinueMarker : "";
    messages.push_back(MessageValue(budget, messages_[i], shape.join_parts[i], shape.parse_arguments, suffix));
  }
  variables.Set("messages", Value::List(budget, std::move(messages)));
  for (const std::string_view key : {"tools", "documents"}) {
    const Json* list = request_.Given(key);
    variables.Set(key, list != nullptr ? Value::FromJson(budget, *list, false) : Value::None());
  }
  variables.Set("add_generation_prompt", Value::Bool(adds_generation_prompt_));
}

bool Conversation::JoinUnreadParts(const Dict& variables, Shape& shape) const {
  if (!has_parts_) return false;
  const std::vector<Value>& messages = variables.Find("messages")->sequence().items;
  bool found = false;
  for (size_t i = 0; i < size(); ++i) {
    const Value* content = messages[i].dict().Find("content");
    if (content == nullptr || !content->is_sequence()) continue;
    const std::vector<Value>& parts = content->sequence().items;
    const auto was_read = [](const Value& part) { return part.dict().WasAsked("text"); };
    if (!parts.empty() && std::all_of(parts.begin(), parts.end(), was_read)) continue;
    shape.join_parts[i] = true;
    found = true;
  }
  return found;
}

void Conversation::Finish(MarkedText& prompt) const {
  if (!continues_) return;
  const Json& content = *messages_.back().Find("content");
  const std::string& last = (content.is_string() ? content : *content.AsArray("").back().Find("text")).AsString("");
  const std::string_view kept = jinja::WithoutTrailingSpace(std::string_view(last).substr(jinja::SkipSpace(last, 0)));
  const std::string_view text = prompt.text;
  size_t end = text.rfind(jinja::WithoutTrailingSpace(kContinueMarker));
  Budget budget;
  budget.Grant(4 * text.size());
  if (end == std::string_view::npos || jinja::Find(budget, text, kept) == jinja::kNowhere) {
    Fail(ErrorCode::kTemplate,
         "continue_final_message cannot work here: the chat template changes or leaves out the text of messages[",
         size() - 1, "].");
  }
  if (!text.substr(end).starts_with(kContinueMarker)) end = jinja::WithoutTrailingSpace(text.substr(0, end)).size();
  prompt.text.resize(end);
  while (!prompt.trusted.empty() && prompt.trusted.back().begin >= end) prompt.trusted.pop_back();
  if (!prompt.trusted.empty()) prompt.trusted.back().end = std::min(prompt.trusted.back().end, end);
}

}  // namespace lodger
