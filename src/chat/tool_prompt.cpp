#include "chat/tool_prompt.h"

#include <algorithm>

#include "chat/conversation.h"
#include "chat/message.h"
#include "chat/tool_history.h"
#include "platform/system.h"

namespace lodger {
namespace {

// Markers that we write into a message must count as the template's own text, and the rest of the message must not. So
// each is rendered as random digits, which a request cannot guess, and put in afterwards.
class StandIns {
 public:
  std::string Hide(std::string_view own) const {
    std::string hidden;
    while (!own.empty()) {
      const size_t marker = MarkerAt(own, kCallMarkers);
      const bool found = marker < kCallMarkers.size();
      hidden += found ? Concat(tag_, static_cast<char>('A' + marker)) : std::string(1, own.front());
      own.remove_prefix(found ? kCallMarkers[marker].size() : 1);
    }
    return hidden;
  }

  MarkedText Reveal(const MarkedText& prompt) const {
    MarkedText result;
    const auto add = [&](std::string_view text, bool trusted) {
      const size_t begin = result.text.size();
      result.text += text;
      if (!trusted || text.empty()) return;
      if (result.trusted.empty() || result.trusted.back().end < begin) result.trusted.push_back({begin, begin});
      result.trusted.back().end = result.text.size();
    };
    const auto add_untrusted = [&](std::string_view text) {
      for (size_t at = 0; (at = text.find(tag_)) < text.size() && at + tag_.size() < text.size();) {
        const auto marker = static_cast<size_t>(text[at + tag_.size()] - 'A');
        if (marker >= kCallMarkers.size()) break;
        add(text.substr(0, at), false);
        add(kCallMarkers[marker], true);
        text.remove_prefix(at + tag_.size() + 1);
      }
      add(text, false);
    };
    const std::string_view text = prompt.text;
    size_t done = 0;
    for (const auto& [begin, end] : prompt.trusted) {
      add_untrusted(text.substr(done, begin - done));
      add(text.substr(begin, end - begin), true);
      done = end;
    }
    add_untrusted(text.substr(done));
    return result;
  }

 private:
  const std::string tag_ = Concat(RandomSeed(), RandomSeed());
};

// In OpenAI's shape, which is the one that templates know. With `filled`, it has what some of them cannot do without.
Json ToolsOf(const Json& body, const ReplyOptions& options, bool filled) {
  Json::Array tools = body.Find("tools")->AsArray("");
  for (size_t i = 0; i < tools.size(); ++i) {
    const ToolDefinition& tool = options.tools[i];
    const bool nested = tools[i].Given("function") != nullptr;
    Json::Object members = tool.function->AsObject("");
    std::erase_if(members, [&](const Json::Member& member) {
      const auto& [key, value] = member;
      return key == "input_schema" || key == "inputSchema" || (!nested && (key == "type" || value.is_null()));
    });
    Json function = std::move(members);
    if (tool.parameters != nullptr) function.Set("parameters", *tool.parameters);
    if (filled && function.Given("description") == nullptr) function.Set("description", "");
    if (filled && tool.parameters == nullptr) {
      function.Set("parameters", Json::Object{{"type", "object"}, {"properties", Json::Object()}});
    }
    if (!nested) tools[i] = Json::Object{{"type", "function"}};
    tools[i].Set("function", std::move(function));
  }
  return tools;
}

std::string GenericInstructions(const Json& tools, const ReplyOptions& options, const StandIns& stand_ins) {
  std::string text = "You can call these tools:\n<tools>\n";
  for (const Json& tool : tools.AsArray("")) text += SpacedJson(*tool.Find("function")) + "\n";
  text += stand_ins.Hide(
      "</tools>\n\nTo call a tool, reply in this form:\n<tool_call>\n"
      "{\"name\": \"the tool's name\", \"arguments\": {\"a parameter\": \"its value\"}}\n</tool_call>\n"
      "Its result will come back in <tool_response> tags. ");
  return text + (options.choice == ToolChoice::kAuto ? "If you need no tool, answer directly." : "Call a tool now.");
}

bool ShowsSystemMessage(const ChatTemplate& chat, const Json& request) {
  constexpr std::string_view kProbe = "5647382910";
  Json trial = Json::Object{{"messages", Json::Array{Json::Object{{"role", "system"}, {"content", kProbe}},
                                                     Json::Object{{"role", "user"}, {"content", "?"}}}}};
  for (const std::string_view key : {"chat_template", "chat_template_kwargs"}) {
    if (const Json* value = request.Given(key)) trial.Set(key, *value);
  }
  try {
    return chat.Render(trial).text.find(kProbe) != std::string::npos;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kTemplate) throw;
    return false;
  }
}

void AddInstructions(const std::string& text, const ChatTemplate& chat, const Json& request, Json::Array& messages) {
  Json& first = messages.front();
  const std::string own = ContentOf(first);
  if (SpeakerOf(first) == "system") {
    first.Set("content", Concat(own, own.empty() ? "" : "\n\n", text));
  } else if (SpeakerOf(first) == "user" && !ShowsSystemMessage(chat, request)) {
    first.Set("content", Concat(text, "\n\n", own));
  } else {
    messages.insert(messages.begin(), Json::Object{{"role", "system"}, {"content", text}});
  }
}

MarkedText RenderChecked(const ChatTemplate& chat, const Json& request, UnusedInput unused) {
  MarkedText prompt = chat.Render(request);
  if (unused == UnusedInput::kRefuse) chat.RequireAllUsed(request);
  return prompt;
}

}  // namespace

ChatPrompt RenderChat(const ChatTemplate& chat, const Json& body, const ReplyOptions& options, UnusedInput unused) {
  if (!options.parse) return {RenderChecked(chat, body, unused)};
  const Conversation checked(body);
  ChatTemplate::Traits traits = chat.TraitsFor(body);
  const CallFormat* native = traits.reads_tools ? RecogniseCallFormat(traits.source) : nullptr;
  ChatPrompt prompt{{}, std::move(traits.source), native != nullptr ? native : &GenericCallFormat()};
  Json::Array messages = body.Find("messages")->AsArray("");
  if (body.Given("tools") == nullptr && !HasToolHistory(messages)) {
    prompt.text = RenderChecked(chat, body, unused);
    return prompt;
  }

  const StandIns stand_ins;
  Json request = body;
  request.Set("tools", native != nullptr && !options.tools.empty() ? ToolsOf(body, options, false) : Json());
  messages = TidyToolHistory(std::move(messages), *prompt.format);
  if (native == nullptr || !traits.shows_calls) {
    WriteCallsAsText(messages, *prompt.format, [&](std::string_view own) { return stand_ins.Hide(own); });
  }
  if (native == nullptr) {
    messages = WithResultsAsText(std::move(messages));
    if (options.may_call()) {
      AddInstructions(GenericInstructions(ToolsOf(body, options, false), options, stand_ins), chat, body, messages);
    }
  }
  request.Set("messages", std::move(messages));
  try {
    prompt.text = RenderChecked(chat, request, unused);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kTemplate || request.Given("tools") == nullptr) throw;
    request.Set("tools", ToolsOf(body, options, true));
    prompt.text = RenderChecked(chat, request, unused);
  }
  prompt.text = stand_ins.Reveal(prompt.text);
  return prompt;
}

}  // namespace lodger
