#include "cli/history.h"

#include <algorithm>
#include <utility>

#include "cli/library.h"
#include "common/output.h"
#include "common/text.h"
#include "os/files.h"
#include "os/process.h"

namespace lodger::app {
namespace {

// Deeper than the library writes, so that nothing is cut off.
constexpr int kMessageDepth = 256;

bool IsSystemMessage(const std::string& message) {
  return Json::Parse(message, "A message", 1)["role"].Text() == "system";
}

}  // namespace

void CheckConversationFile(const std::string& path) {
  if (os::Exists(path)) {
    internal::Fetch<std::string>(lodger_conversation_restore, lodger_model{0}, path.data(), path.size(), "", 0);
  } else if (const std::string folder = path.substr(0, path.find_last_of(os::kSeparators) + 1);
             !folder.empty() && !os::IsFolder(folder)) {
    throw Failure("The conversation cannot be saved, because there is no folder " + folder + ". Make it first.");
  }
}

History::History(const Model& model, const Arguments& arguments, const JsonObject& options)
    : model_(model), arguments_(arguments), options_(options) {
  if (arguments.conversation && os::Exists(*arguments.conversation)) Restore();
  if (arguments.system) SetSystemMessage();
}

void History::Restore() {
  std::string text;
  Watch(model_, "Restoring", [&] {
    text = WithFlags([&] { return model_.RestoreConversation(*arguments_.conversation, options_.Dump()); });
  });
  restored_ = Json::Parse(text, "The conversation", kMessageDepth);
  if (restored_["notice"].is_string()) Note(restored_["notice"].Text());
  for (const Json& message : restored_["messages"].Items()) Add(message.Dump());
}

void History::SetSystemMessage() {
  const std::string message = Message("system", *arguments_.system);
  const bool has_one = !messages_.empty() && IsSystemMessage(messages_.front());
  if (has_one && Json::Parse(messages_.front(), "A message")["content"].Text() == *arguments_.system) return;
  if (has_one) {
    Note("--system replaces the system message of " + arguments_.conversation.value_or("") + ".");
    messages_.erase(messages_.begin());
  }
  messages_.insert(messages_.begin(), message);
}

void History::Clear() {
  messages_.erase(std::find_if_not(messages_.begin(), messages_.end(), IsSystemMessage), messages_.end());
  unanswered_.clear();
  dropped_ = 0;
}

std::string History::MessageFor(const std::string& text) const {
  return unanswered_.empty() ? Message("user", text) : ResultMessage(unanswered_.front(), text);
}

void History::Add(const std::string& message) {
  messages_.push_back(message);
  const Json fields = Json::Parse(message, "A message");
  if (fields["role"].Text() == "tool") {
    const auto call = std::ranges::find(unanswered_, fields["tool_call_id"].Text(), &ToolCall::id);
    if (!unanswered_.empty()) unanswered_.erase(call != unanswered_.end() ? call : unanswered_.begin());
    return;
  }
  unanswered_.clear();
  for (const Json& call : fields["tool_calls"].Items()) {
    const Json function = call["function"].is_object() ? call["function"] : call;
    const Json given = function["arguments"];
    unanswered_.push_back(
        {call["id"].Text(), function["name"].Text(), given.is_string() ? given.Text() : given.Dump()});
  }
}

Stream History::Start(const std::string& message) const {
  std::vector<std::string> messages = messages_;
  messages.push_back(message);
  return model_.Generate(JsonObject(options_).Add("messages", JsonArray(messages)).Dump());
}

bool History::Add(const std::string& message, const Reply& reply) {
  const uint64_t dropped = reply.last_event["dropped_messages"].Count();
  if (std::exchange(dropped_, dropped) != dropped && dropped > 0) {
    Note("The context is full, so the model was not shown the " + Grouped(dropped) + " oldest messages.");
  }
  if (reply.text.empty() && reply.WholeCalls().empty()) return false;
  Add(message);
  Add(AssistantMessage(reply));
  return true;
}

// Ctrl-C lets it finish, since the reply would otherwise be lost.
void History::Save() const {
  if (!arguments_.conversation) return;
  const os::InterruptScope interrupts;
  model_.SaveConversation(*arguments_.conversation, JsonObject(options_).Add("messages", JsonArray(messages_)).Dump());
}

}  // namespace lodger::app
