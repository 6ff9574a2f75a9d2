// POST /v1/chat/completions. The library takes this body nearly as it is.
#include <algorithm>

#include "common/tool_calls.h"
#include "server/choice_writer.h"
#include "server/orders.h"
#include "server/routes.h"
#include "server/wire.h"

namespace lodger::app::server {
namespace {

class ChatWriter final : public ChoiceWriter {
 public:
  ChatWriter(Fields& body, const Order& order, const ServedModel& model, bool logprobs)
      : ChoiceWriter(body, order, model, "chatcmpl-", order.stream ? "chat.completion.chunk" : "chat.completion"),
        logprobs_(logprobs) {}

 private:
  void Describe(const Delta& delta, bool first, JsonObject& choice) override {
    JsonObject message;
    if (first) message.Add("role", R"("assistant")");
    if (first || !delta.text.empty()) {
      message.Add("content", delta.text.empty() && !delta.calls.empty() ? "null" : JsonString(delta.text));
    }
    if (!delta.reasoning.empty()) message.Add("reasoning_content", JsonString(delta.reasoning));
    std::vector<std::string> calls;
    for (const CallPiece& piece : delta.calls) {
      JsonObject call = ToolCallJson(piece.id, piece.name, piece.arguments);
      if (stream()) call.Add("index", std::to_string(piece.index));
      calls.push_back(call.Dump());
    }
    if (!calls.empty()) message.Add("tool_calls", JsonArray(calls));
    choice.Add(stream() ? "delta" : "message", message.Dump());
    const bool has_logprobs = logprobs_ && !(stream() && delta.logprobs.empty());
    choice.Add("logprobs", has_logprobs ? JsonObject().Add("content", LogprobsJson(delta.logprobs)).Dump() : "null");
  }

  bool logprobs_;
};

// Few templates know "developer", OpenAI's newer word for "system", and many take only one system message. So where a
// chat opens with both, they become one.
std::string ChatMessages(Fields& body) {
  body.Required("messages");
  std::vector<Fields> messages = body.Objects("messages");
  const auto is_developer = [](const Fields& message) { return message.json()["role"].Text() == "developer"; };
  const auto opening_end = std::find_if(messages.begin(), messages.end(), [&](const Fields& message) {
    return !is_developer(message) && message.json()["role"].Text() != "system";
  });
  const bool merge = std::any_of(messages.begin(), opening_end, is_developer);

  std::vector<std::string> items;
  std::string system;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    message->Choice("role", {"system", "developer", "user", "assistant", "tool"});
    message->OnlyAs("audio", "null");
    message->OnlyAs("function_call", "null");
    if (!is_developer(*message) && !(merge && message < opening_end)) {
      items.push_back(message->json().Dump());
      continue;
    }
    message->Required("content");
    system += (system.empty() ? "" : "\n\n") + ReadText(*message, "content", {"text"}, "");
    if (message + 1 < opening_end) continue;
    items.push_back(
        JsonObject().Add("role", R"("system")").Add("content", JsonString(std::exchange(system, ""))).Dump());
  }
  return JsonArray(items);
}

void ReadChatTools(Fields& body, Order& order) {
  std::vector<std::string> tools;
  for (Fields& tool : body.Objects("tools")) {
    tool.Choice("type", {"function"});
    JsonObject ours;
    ours.Add("type", R"("function")").Add("function", tool.Required("function").Dump());
    tool.Forward({"parameters"}, ours);  // out of place here, as the library will say
    tools.push_back(ours.Dump());
  }
  const Json choice = body.Take("tool_choice");
  SetTools(tools, choice.is_null() ? std::nullopt : std::optional(choice.Dump()), body.Bool("parallel_tool_calls"),
           order);
}

}  // namespace

Response ChatCompletions(const std::shared_ptr<Call>& call, Fields& body) {
  const ServedModel& model = call->Choose(body.String("model"), "generate");
  Order order = ReadChoiceOrder(body, model);
  ReadReasoningEffort(body, "reasoning_effort", model, order);
  SetChat(body, model, ChatMessages(body), order);
  ReadChatTools(body, order);
  const bool has_top = body.Integer("top_logprobs", 0, kMostTopLogprobs).has_value();
  const bool logprobs = body.Bool("logprobs").value_or(has_top);
  body.Forward({"max_completion_tokens", "logprobs", "top_logprobs", "add_generation_prompt", "continue_final_message"},
               order.request);
  body.Ignore({"prediction"});  // a hint for speed
  body.OnlyAs("modalities", R"(["text"])");
  body.OnlyAs("verbosity", R"("medium")");
  auto writer = std::make_unique<ChatWriter>(body, order, model, logprobs);
  body.RefuseOthers();
  return Generate(call, order, std::move(writer));
}

}  // namespace lodger::app::server
