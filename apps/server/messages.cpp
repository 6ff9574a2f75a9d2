// POST /v1/messages and /v1/messages/count_tokens: Anthropic's API.
#include "common/tool_calls.h"
#include "server/block_writer.h"
#include "server/orders.h"
#include "server/routes.h"
#include "server/wire.h"

namespace lodger::app::server {
namespace {

class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(bool stream, const ServedModel& model, bool hide_reasoning)
      : BlockWriter(stream), hide_reasoning_(hide_reasoning) {
    head_.Add("id", JsonString(NewId("msg_"))).Add("type", R"("message")").Add("role", R"("assistant")");
    head_.Add("model", JsonString(model.id));
  }

  std::string Fail(const ApiError& error) override {
    return "event: error\n" + DataEvent(ErrorJson(Api::kAnthropic, error));
  }

 private:
  using enum Block::Kind;

  std::string BlockJson(const Block& block) const {
    JsonObject json;
    if (block.kind == kText) return json.Add("type", R"("text")").Add("text", JsonString(block.text)).Dump();
    if (block.kind == kReasoning) {
      json.Add("type", R"("thinking")").Add("thinking", JsonString(hide_reasoning_ ? "" : block.text));
      return json.Add("signature", R"("")").Dump();
    }
    json.Add("type", R"("tool_use")").Add("id", JsonString(block.call_id)).Add("name", JsonString(block.name));
    // The token limit may have cut the arguments short, and the stop reason then says so.
    return json.Add("input", AreWhole(block.text) ? block.text : "{}").Dump();
  }

  // Here, unlike at OpenAI, the input leaves out what was cached.
  std::string Usage(uint64_t output_tokens) const {
    return JsonObject()
        .Add("input_tokens", std::to_string(tally().prompt_tokens - tally().cached_tokens))
        .Add("cache_creation_input_tokens", "0")
        .Add("cache_read_input_tokens", std::to_string(tally().cached_tokens))
        .Add("output_tokens", std::to_string(output_tokens))
        .Dump();
  }

  JsonObject WithStop(JsonObject json) const {
    const char* reason = tally().stop_sequence ? "stop_sequence" : "end_turn";
    if (tally().finish_reason == "tool_calls") reason = "tool_use";
    if (tally().finish_reason == "length")
      reason = tally().context_full ? "model_context_window_exceeded" : "max_tokens";
    json.Add("stop_reason", JsonString(reason));
    return json.Add("stop_sequence", tally().stop_sequence ? JsonString(*tally().stop_sequence) : "null");
  }

  JsonObject AtBlock() const { return JsonObject().Add("index", std::to_string(blocks().size() - 1)); }

  std::string Begin() override {
    JsonObject message = head_;
    message.Add("content", "[]").Add("stop_reason", "null").Add("stop_sequence", "null").Add("usage", Usage(0));
    return TypedEvent("message_start", JsonObject().Add("message", message.Dump()));
  }

  std::string Open() override {
    return TypedEvent("content_block_start", AtBlock().Add("content_block", BlockJson(blocks().back())));
  }

  std::string Append(const Block& piece) override {
    if (piece.kind == kReasoning && hide_reasoning_) return "";
    JsonObject delta;
    if (piece.kind == kText) delta.Add("type", R"("text_delta")").Add("text", JsonString(piece.text));
    if (piece.kind == kReasoning) delta.Add("type", R"("thinking_delta")").Add("thinking", JsonString(piece.text));
    if (piece.kind == kCall) delta.Add("type", R"("input_json_delta")").Add("partial_json", JsonString(piece.text));
    return TypedEvent("content_block_delta", AtBlock().Add("delta", delta.Dump()));
  }

  std::string Close(bool /*ends_reply*/) override { return TypedEvent("content_block_stop", AtBlock()); }

  std::string End() override {
    JsonObject ending;
    ending.Add("delta", WithStop({}).Dump()).Add("usage", Usage(tally().generated_tokens));
    return TypedEvent("message_delta", ending.Add("timings", TimingsJson(tally()))) + TypedEvent("message_stop", {});
  }

  std::string Whole() const override {
    std::vector<std::string> content;
    for (const Block& block : blocks()) content.push_back(BlockJson(block));
    JsonObject message = WithStop(JsonObject(head_).Add("content", JsonArray(content)));
    return message.Add("usage", Usage(tally().generated_tokens)).Add("timings", TimingsJson(tally())).Dump();
  }

  JsonObject head_;
  bool hide_reasoning_;
};

void ReadUserBlock(Fields& block, Transcript& transcript) {
  if (block.Choice("type", {"text", "tool_result"}) == "text") return transcript.AddUser(block.RequiredString("text"));
  // Templates have no other way to mark a failure.
  const std::string mark = block.Bool("is_error").value_or(false) ? "Error: " : "";
  transcript.AddToolResult(block.RequiredString("tool_use_id"), mark + ReadText(block, "content", {"text"}, "\n\n"));
}

void ReadAssistantBlock(Fields& block, Transcript& transcript) {
  const std::string type = block.Choice("type", {"text", "thinking", "redacted_thinking", "tool_use"});
  if (type == "text") transcript.AddAnswer(block.RequiredString("text"));
  if (type == "thinking") transcript.AddReasoning(block.RequiredString("thinking"));
  if (type != "tool_use") return;
  const std::string input = Fields(block.Required("input"), block.PathOf("input")).json().Dump();
  const std::string id = block.RequiredString("id");
  transcript.AddToolCall(id, block.RequiredString("name"), input);
}

Transcript ReadMessages(Fields& body) {
  Transcript transcript;
  if (const std::string system = ReadText(body, "system", {"text"}, "\n\n"); !system.empty())
    transcript.AddSystem(system);
  std::vector<Fields> messages = body.Objects("messages");
  if (messages.empty()) Refuse("messages", "must be an array with at least one message.");
  for (Fields& message : messages) {
    const std::string role = message.Choice("role", {"user", "assistant", "system"});
    const Json content = message.Required("content");
    if (role == "system") {
      transcript.AddSystem(ReadText(message, "content", {"text"}, "\n\n"));
    } else if (content.is_string()) {
      role == "user" ? transcript.AddUser(content.Text()) : transcript.AddAnswer(content.Text());
    } else {
      for (Fields& block : message.Objects("content"))
        (role == "user" ? ReadUserBlock : ReadAssistantBlock)(block, transcript);
    }
    message.Ignore({"cache_control"});
    message.RefuseOthers();
  }
  return transcript;
}

void ReadMessageTools(Fields& body, Order& order) {
  std::vector<std::string> tools;
  for (Fields& tool : body.Objects("tools")) {
    tool.Choice("type", {"custom"}, "custom");
    tool.Required("input_schema");
    tools.push_back(FunctionTool(tool, "input_schema"));
  }
  std::optional<Fields> choice = body.Object("tool_choice");
  if (!choice) return SetTools(tools, std::nullopt, std::nullopt, order);
  const std::string type = choice->Choice("type", {"auto", "any", "tool", "none"});
  const std::string ours =
      type == "tool" ? NamedToolChoice(choice->RequiredString("name")) : JsonString(type == "any" ? "required" : type);
  SetTools(tools, ours, !choice->Bool("disable_parallel_tool_use").value_or(false), order);
  choice->RefuseOthers();
}

void ReadOutputFormat(Fields& body, Order& order) {
  std::optional<Fields> format = body.Object("output_format");  // its older place
  if (std::optional<Fields> config = body.Object("output_config")) {
    config->Choice("effort", {"low", "medium", "high", "xhigh", "max"}, "");  // a target, like "budget_tokens"
    if (!format) format = config->Object("format");
    config->RefuseOthers();
  }
  if (!format) return;
  format->Choice("type", {"json_schema"});
  if (!body.Take("schema").is_null()) Refuse("schema", "cannot be given along with an output format.");
  format->Required("schema");
  format->Forward({"schema"}, order.request);
  format->RefuseOthers();
}

// Gives whether the reasoning is to be hidden.
bool ReadThinking(Fields& body, const ServedModel& model, Order& order) {
  std::optional<Fields> thinking = body.Object("thinking");
  if (!thinking) return false;
  const std::string type = thinking->Choice("type", {"enabled", "disabled", "adaptive"});
  if (type != "adaptive") SetReasoning(type == "enabled", "thinking", model, order);
  thinking->Integer("budget_tokens", 0, kMostTokens);  // the API demands it, as a target and not a limit
  const bool hidden = thinking->Choice("display", {"summarized", "omitted"}, "") == "omitted";
  thinking->RefuseOthers();
  return hidden;
}

// An edit that keeps everything is the only kind that needs no work.
void ReadContextManagement(Fields& body) {
  std::optional<Fields> management = body.Object("context_management");
  if (!management) return;
  for (Fields& edit : management->Objects("edits")) edit.Choice("keep", {"all"});
  management->RefuseOthers();
}

void ReadConversation(Fields& body, const ServedModel& model, Order& order) {
  const Transcript transcript = ReadMessages(body);
  SetChat(body, model, transcript.Dump(), order);
  if (transcript.ends_with_answer()) order.request.Add("continue_final_message", "true");
  ReadMessageTools(body, order);
  ReadOutputFormat(body, order);
  ReadContextManagement(body);
  body.Ignore({"metadata", "cache_control", "service_tier", "speed", "inference_geo", "diagnostics", "user_profile_id",
               "workspace_id"});
  body.OnlyAs("mcp_servers", "[]");
  body.RefuseOthers();
}

}  // namespace

Response Messages(const std::shared_ptr<Call>& call, Fields& body) {
  const ServedModel& model = call->Choose(body.String("model"), "generate");
  Order order = ReadOrder(body, model);
  body.Required("max_tokens");
  body.Forward({"max_tokens"}, order.request);
  if (const Json stops = body.Take("stop_sequences"); !stops.is_null()) order.request.Add("stop", stops.Dump());
  order.names.emplace_back("stop", "stop_sequences");
  const bool hide_reasoning = ReadThinking(body, model, order);
  ReadConversation(body, model, order);
  return Generate(call, order, std::make_unique<MessageWriter>(order.stream, model, hide_reasoning));
}

Response CountMessageTokens(const std::shared_ptr<Call>& call, Fields& body) {
  const ServedModel& model = call->Choose(body.String("model"), "generate");
  Order order;
  ReadAdapter(body, model, order.request);
  ReadThinking(body, model, order);
  ReadConversation(body, model, order);
  return {.body = JsonObject().Add("input_tokens", std::to_string(CountPromptTokens(*call, order))).Dump()};
}

}  // namespace lodger::app::server
