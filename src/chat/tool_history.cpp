#include "chat/tool_history.h"

#include <algorithm>
#include <map>
#include <utility>

#include "chat/call_ids.h"
#include "chat/message.h"

namespace lodger {
namespace {

bool IsResult(const Json& message) { return SpeakerOf(message) == "tool"; }

std::string Joined(std::string_view first, std::string_view separator, std::string_view second) {
  return Concat(first, first.empty() || second.empty() ? "" : separator, second);
}

std::string IdAt(const Json& object, std::string_view key, const std::string& where) {
  const Json* id = object.Given(key);
  return id != nullptr ? id->AsString(Concat(where, ".", key)) : "";
}

// One message with calls, and the results that follow it.
class Exchange {
 public:
  Exchange(Json message, size_t index, const CallFormat& format) : format_(format), message_(std::move(message)) {
    for (const Json& call : message_.Find("tool_calls")->AsArray("")) {
      const std::string where = Concat("messages[", index, "].tool_calls[", calls_.size(), "]");
      const std::string id = IdAt(call, "id", where);
      const Json& function = FunctionOf(call);
      const Json* arguments = function.Given("arguments");
      if (!id.empty()) places_.emplace(id, calls_.size());
      calls_.emplace_back(Json::Object{
          {"id", Allowed(id.empty() ? CallId(index, calls_.size()) : id)},
          {"type", "function"},
          {"function", Json::Object{{"name", *function.Find("name")},
                                    {"arguments", arguments != nullptr ? *arguments : Json(Json::Object())}}}});
    }
  }

  // A result whose id no call has answers the call in the same place.
  void AddResult(Json result, size_t index) {
    const std::string id = IdAt(result, "tool_call_id", Concat("messages[", index, "]"));
    const auto named = places_.lower_bound(id);
    size_t place = results_.size();
    if (named != places_.end() && named->first == id) {
      place = named->second;
      const auto next = std::next(named);  // some servers give every call the same id
      if (next != places_.end() && next->first == id) places_.erase(named);
    }
    if (place < calls_.size()) {
      result.Set("tool_call_id", *calls_[place].Find("id"));
      if (result.Given("name") == nullptr) result.Set("name", *FunctionOf(calls_[place]).Find("name"));
    } else {
      result.Set("tool_call_id", Allowed(id));
    }
    results_.emplace(std::min(place, calls_.size() - 1), std::move(result));
  }

  // `open` if no message of the user's follows.
  void AppendTo(Json::Array& messages, bool open) {
    if (const std::string text = ContentOf(message_); format_.text_ends_turn && open && !text.empty()) {
      const Json* reasoning = ReasoningOf(message_);
      const std::string both = Joined(reasoning != nullptr ? reasoning->AsString("Reasoning") : "", "\n\n", text);
      if (message_.Given("reasoning") != nullptr) message_.Set("reasoning", both);
      message_.Set("reasoning_content", both);
      message_.Set("content", "");
    }
    const size_t step = format_.between.empty() ? 1 : calls_.size();
    auto result = results_.begin();
    for (size_t first = 0; first < calls_.size(); first += step) {
      message_.Set("tool_calls", Json::Array(calls_.data() + first, calls_.data() + first + step));
      messages.push_back(std::exchange(message_, Json::Object{{"role", "assistant"}, {"content", ""}}));
      for (; result != results_.end() && result->first < first + step; ++result) {
        messages.push_back(std::move(result->second));
      }
    }
  }

 private:
  std::string Allowed(const std::string& id) const { return format_.short_ids ? ShortCallId(id) : id; }

  const CallFormat& format_;
  Json message_;
  Json::Array calls_;
  std::multimap<std::string, size_t> places_;
  std::multimap<size_t, Json> results_;
};

std::string KeywordsOf(const Json& arguments) {
  std::string text;
  for (const auto& [key, value] : arguments.AsObject("")) {
    text += Concat(text.empty() ? "" : ", ", key, "=", SpacedJson(value, /*python=*/true));
  }
  return Concat("(", text, ")");
}

}  // namespace

bool HasToolHistory(const Json::Array& messages) {
  return std::ranges::any_of(messages, [](const Json& m) { return IsResult(m) || m.Given("tool_calls") != nullptr; });
}

Json::Array TidyToolHistory(Json::Array messages, const CallFormat& format) {
  size_t last_question = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    Json& message = messages[i];
    if (SpeakerOf(message) == "user") last_question = i;
    const Json* calls = message.Given("tool_calls");
    const bool has_content = message.Given("content") != nullptr;
    const bool needs_content = calls != nullptr || IsResult(message);
    if (calls != nullptr && calls->AsArray("").empty()) message.Set("tool_calls", nullptr);
    if (needs_content && !has_content) message.Set("content", "");
  }
  Json::Array tidy;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].Given("tool_calls") == nullptr) {
      tidy.push_back(std::move(messages[i]));
      continue;
    }
    Exchange exchange(std::move(messages[i]), i, format);
    for (; i + 1 < messages.size() && IsResult(messages[i + 1]); ++i) {
      exchange.AddResult(std::move(messages[i + 1]), i + 1);
    }
    exchange.AppendTo(tidy, i > last_question);
  }
  return tidy;
}

void WriteCallsAsText(Json::Array& messages, const CallFormat& format,
                      const std::function<std::string(std::string_view)>& own) {
  const bool keywords = format.arguments == ArgumentStyle::kKeywords;
  if (!keywords && format.arguments != ArgumentStyle::kJson) return;  // only templates that show calls have the others
  for (Json& message : messages) {
    const Json* calls = message.Given("tool_calls");
    if (calls == nullptr) continue;
    std::string text;
    const Json parsed = WithParsedArguments(*calls);
    for (const Json& call : parsed.AsArray("")) {
      const Json& arguments = *FunctionOf(call).Find("arguments");
      text += Concat(own(text.empty() ? format.opening.front() : format.between),
                     FunctionOf(call).Find("name")->AsString(""), own(format.after_name),
                     keywords ? KeywordsOf(arguments) : SpacedJson(arguments), own(format.after_arguments.front()));
    }
    message.Set("content", Joined(ContentOf(message), keywords ? "" : "\n", text + own(format.closing)));
    message.Set("tool_calls", nullptr);
  }
}

// Results are the user's turn. Many templates insist that turns alternate, so the user's next words join them.
Json::Array WithResultsAsText(Json::Array messages) {
  Json::Array turns;
  for (size_t i = 0; i < messages.size();) {
    if (!IsResult(messages[i])) {
      turns.push_back(std::move(messages[i++]));
      continue;
    }
    std::string text;
    for (; i < messages.size() && IsResult(messages[i]); ++i) {
      text += Concat(text.empty() ? "" : "\n", "<tool_response>\n", ContentOf(messages[i]), "\n</tool_response>");
    }
    if (i < messages.size() && SpeakerOf(messages[i]) == "user") text += "\n\n" + ContentOf(messages[i++]);
    turns.emplace_back(Json::Object{{"role", "user"}, {"content", std::move(text)}});
  }
  return turns;
}

std::string SpacedJson(const Json& value, bool python) {
  if (python && value.is_null()) return "None";
  if (python && value.is_bool()) return value.AsBool("") ? "True" : "False";
  std::string inner;
  if (value.is_array()) {
    for (const Json& item : value.AsArray("")) inner += Concat(inner.empty() ? "" : ", ", SpacedJson(item, python));
    return Concat("[", inner, "]");
  }
  if (!value.is_object()) return value.Dump();
  for (const auto& [key, item] : value.AsObject("")) {
    inner += Concat(inner.empty() ? "" : ", ", Json(key).Dump(), ": ", SpacedJson(item, python));
  }
  return Concat("{", inner, "}");
}

}  // namespace lodger
