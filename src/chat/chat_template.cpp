#include "chat/chat_template.h"

#include <algorithm>
#include <optional>

#include "chat/conversation.h"
#include "chat/message.h"
#include "platform/local_time.h"
#include "text/template/template.h"

namespace lodger {
namespace {

// A template, or the reason why it cannot be used.
class Parsed {
 public:
  explicit Parsed(std::string_view source) : source_(source) {
    try {
      template_.emplace(source);
    } catch (const Error& error) {
      error_ = error;
    }
  }

  const jinja::Template& Get() const {
    if (error_) Fail(error_->code(), error_->what());
    return *template_;
  }
  const std::string& source() const { return source_; }
  bool shows_tool_calls() const { return source_.find("tool_calls") != std::string::npos; }

 private:
  std::string source_;
  std::optional<jinja::Template> template_;
  std::optional<Error> error_;
};

// Some templates look back over the whole chat for each message.
jinja::Limits LimitsFor(const Conversation& conversation) {
  constexpr uint64_t kStepsPerMessage = 50'000;
  jinja::Limits limits;
  limits.steps += kStepsPerMessage * conversation.size();
  return limits;
}

bool HasItems(const Json& object, std::string_view key) {
  const Json* list = object.Given(key);
  return list != nullptr && list->is_array() && !list->AsArray(key).empty();
}

[[noreturn]] void FailUnused(std::string_view field) {
  Fail(ErrorCode::kInvalidArgument, "The chat template never reads ", field,
       ", so it would have no effect. Leave it out, or give a chat_template that reads it.");
}

// Many templates skip a message whose role they do not expect, or not in that place. To find such a message, the chat
// is rendered with a numbered tag after the text of each. Tags are digits, which no change of case or escape alters.
// The user's and the assistant's turns are exempt, since templates rewrite or drop old ones on purpose. So is a
// first system message in mid-turn, since Mistral's templates show it only with a user's message at the end.
void RequireMessagesShown(const ChatTemplate& chat, const Json& request) {
  constexpr std::string_view kTagStart = "9081726354";
  constexpr size_t kFirstNumber = 1'000'000'000;  // so that all numbers have ten digits
  const Json::Array& messages = request.Find("messages")->AsArray("");
  const bool mid_turn = SpeakerOf(messages.back()) != "user";
  std::map<std::string, size_t, std::less<>> missing;
  for (size_t i = 0; i < messages.size(); ++i) {
    const std::string& role = SpeakerOf(messages[i]);
    if (role == "user" || role == "assistant" || ContentOf(messages[i]).empty()) continue;
    if (i == 0 && role == "system" && mid_turn) continue;
    missing.emplace(Concat(kFirstNumber + i), i);
  }
  if (missing.empty()) return;

  Json::Array marked = messages;
  for (const auto& [number, i] : missing) {
    marked[i].Set("content", WithSuffix(*messages[i].Find("content"), Concat(kTagStart, number)));
  }
  Json tagged = request;
  tagged.Set("messages", std::move(marked));
  std::string prompt;
  try {
    prompt = chat.Render(tagged).text;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kTemplate) return;  // the template insists on some text, and so reads it
    throw;
  }
  for (size_t at = prompt.find(kTagStart); at != std::string::npos; at = prompt.find(kTagStart, at + 1)) {
    missing.erase(prompt.substr(at + kTagStart.size(), 10));
  }
  if (missing.empty()) return;
  const size_t index = missing.begin()->second;
  Fail(ErrorCode::kInvalidArgument, "The chat template leaves out messages[", index, "], whose role is ",
       Quoted(SpeakerOf(messages[index])),
       ", so the model would not see it. Move its text to a first \"system\" message or to a \"user\" message.");
}

}  // namespace

struct ChatTemplate::State {
  std::shared_ptr<const Parsed> Choose(const Json& request) const;
  MarkedText RenderInAnyShape(const jinja::Template& chosen, const Conversation& conversation) const;
  std::optional<size_t> FindNeededContent(const jinja::Template& chosen, const Json& request) const;
  MarkedText RenderAs(const jinja::Template& chosen, const Conversation& conversation, Conversation::Shape shape) const;
  MarkedText RenderWithParts(const jinja::Template& chosen, const Conversation& conversation,
                             bool parse_arguments) const;

  std::map<std::string, std::shared_ptr<const Parsed>, std::less<>> templates;
  Json variables;
};

std::shared_ptr<const Parsed> ChatTemplate::State::Choose(const Json& request) const {
  std::string_view name = request.Given("tools") != nullptr && templates.contains("tool_use") ? "tool_use" : "default";
  const Json* given = request.Given("chat_template");
  if (given != nullptr) name = given->AsString("chat_template");
  if (const auto found = templates.find(name); found != templates.end()) return found->second;
  if (given != nullptr && name.find('{') != std::string_view::npos) return std::make_shared<Parsed>(name);

  if (name.empty()) Fail(ErrorCode::kInvalidArgument, "The chat template is empty.");
  if (given == nullptr && templates.empty()) {
    Fail(ErrorCode::kTemplate,
         "The model has no chat template, so it cannot take messages. Give it a raw prompt instead (\"prompt\" in a "
         "request, --raw on the command line), or supply a chat_template.");
  }
  std::string names;
  for (const auto& [known, parsed] : templates) names += Concat(names.empty() ? ": " : ", ", Quoted(known));
  Fail(ErrorCode::kInvalidArgument, "There is no chat template named ", Quoted(name),
       ". Set chat_template to Jinja text", names.empty() ? "" : " or to one of the model's names", names, ".");
}

// A template that prints a list of parts whole, or skips it, expects a string there.
MarkedText ChatTemplate::State::RenderAs(const jinja::Template& chosen, const Conversation& conversation,
                                         Conversation::Shape shape) const {
  const std::tm now = chosen.Reads("strftime_now") ? LocalTime() : std::tm{};
  for (int round = 0;; ++round) {
    jinja::Budget budget(LimitsFor(conversation));
    jinja::Dict values(budget);
    if (variables.is_object()) {
      for (const auto& [name, value] : variables.AsObject("")) {
        if (!value.is_null()) values.Set(name, jinja::Value::FromJson(budget, value, true));
      }
    }
    conversation.AddVariables(budget, shape, values);
    MarkedText prompt = chosen.Render(budget, values, now);
    if (!conversation.JoinUnreadParts(values, shape)) return prompt;
    if (round > 0) shape.join_parts.assign(conversation.size(), true);  // so that three rounds are the most
  }
}

// So does a template that fails on the list.
MarkedText ChatTemplate::State::RenderWithParts(const jinja::Template& chosen, const Conversation& conversation,
                                                bool parse_arguments) const {
  try {
    return RenderAs(chosen, conversation, {std::vector<bool>(conversation.size(), false), parse_arguments});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kTemplate || !conversation.has_parts()) throw;
  }
  return RenderAs(chosen, conversation, {std::vector<bool>(conversation.size(), true), parse_arguments});
}

MarkedText ChatTemplate::State::RenderInAnyShape(const jinja::Template& chosen,
                                                 const Conversation& conversation) const {
  try {
    return RenderWithParts(chosen, conversation, true);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kTemplate || !conversation.has_argument_text()) throw;
    // A few templates, such as DeepSeek's, want a call's arguments as text.
    try {
      return RenderWithParts(chosen, conversation, false);
    } catch (const Error&) {
      Fail(error.code(), error.what());
    }
  }
}

// For a request that the template failed on: a message whose lack of content is the cause, if any is.
std::optional<size_t> ChatTemplate::State::FindNeededContent(const jinja::Template& chosen, const Json& request) const {
  const Json::Array& messages = request.Find("messages")->AsArray("");
  std::vector<size_t> lacking;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].Given("content") == nullptr) lacking.push_back(i);
  }
  const auto fails_when_filled_up_to = [&](size_t last) {
    Json::Array filled = messages;
    for (const size_t i : lacking) {
      if (i <= last) filled[i].Set("content", "");
    }
    Json trial = request;
    trial.Set("messages", std::move(filled));
    try {
      RenderInAnyShape(chosen, Conversation(trial));
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  if (lacking.empty() || fails_when_filled_up_to(lacking.back())) return std::nullopt;
  return *std::partition_point(lacking.begin(), lacking.end() - 1, fails_when_filled_up_to);
}

ChatTemplate::ChatTemplate(std::map<std::string, std::string, std::less<>> sources, Json variables)
    : state_(std::make_unique<State>()) {
  for (auto& [name, source] : sources) state_->templates.emplace(name, std::make_shared<Parsed>(source));
  state_->variables = std::move(variables);
}

ChatTemplate::~ChatTemplate() = default;

MarkedText ChatTemplate::Render(const Json& request) const {
  const Conversation conversation(request);
  const std::shared_ptr<const Parsed> chosen = state_->Choose(request);
  const jinja::Template& parsed = chosen->Get();
  MarkedText prompt;
  try {
    prompt = state_->RenderInAnyShape(parsed, conversation);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kTemplate) throw;
    const std::optional<size_t> index = state_->FindNeededContent(parsed, request);
    if (!index) throw;
    Fail(error.code(), "messages[", *index,
         "].content is null or missing, but the chat template needs it. Set it to a string, which may be empty. ",
         error.what());
  }
  conversation.Finish(prompt);
  return prompt;
}

ChatTemplate::Traits ChatTemplate::TraitsFor(const Json& request) const {
  const std::shared_ptr<const Parsed> chosen = state_->Choose(request);
  return {chosen->source(), chosen->Get().Reads("tools"), chosen->shows_tool_calls()};
}

void ChatTemplate::RequireAllUsed(const Json& request) const {
  const Conversation checked(request);
  const std::shared_ptr<const Parsed> chosen = state_->Choose(request);
  const jinja::Template& parsed = chosen->Get();
  for (const std::string_view key : {"tools", "documents"}) {
    if (HasItems(request, key) && !parsed.Reads(key)) FailUnused(key);
  }
  if (request.Given("think") != nullptr && !parsed.Reads(kThinkVariable)) {
    Fail(ErrorCode::kInvalidArgument, "\"think\" would have no effect, because the chat template never reads ",
         kThinkVariable, ": this model reasons either always or never. Leave it out.");
  }
  if (const Json* kwargs = request.Given("chat_template_kwargs")) {
    for (const auto& [name, value] : kwargs->AsObject("")) {
      if (!parsed.Reads(name)) FailUnused(Concat(Quoted(name), " from chat_template_kwargs"));
    }
  }
  size_t index = 0;
  for (const Json& message : request.Find("messages")->AsArray("")) {
    if (HasItems(message, "tool_calls") && !chosen->shows_tool_calls())
      FailUnused(Concat("messages[", index, "].tool_calls"));
    ++index;
  }
  RequireMessagesShown(*this, request);
}

}  // namespace lodger
