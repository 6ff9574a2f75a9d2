// POST /v1/responses: OpenAI's Responses API, without stored state.
#include "common/tool_calls.h"
#include "server/block_writer.h"
#include "server/orders.h"
#include "server/routes.h"
#include "server/wire.h"

namespace lodger::app::server {
namespace {

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(bool stream, const ServedModel& model, const Json& body) : BlockWriter(stream), id_(NewId("")) {
    head_.Add("id", JsonString("resp_" + id_)).Add("object", R"("response")").Add("created_at", UnixTime());
    head_.Add("model", JsonString(model.id)).Add("store", "false").Add("previous_response_id", "null");
    const auto echo = [&](const char* key, const std::string& fallback) {
      head_.Add(key, body[key].is_null() ? fallback : body[key].Dump());
    };
    for (const char* key : {"instructions", "max_output_tokens", "reasoning", "user"}) echo(key, "null");
    for (const char* key : {"temperature", "top_p"}) echo(key, model.description["defaults"][key].Dump());
    echo("metadata", "{}");
    echo("parallel_tool_calls", "true");
    echo("text", R"({"format":{"type":"text"}})");
    echo("tool_choice", R"("auto")");
    echo("tools", "[]");
    echo("truncation", model.drop_oldest ? R"("auto")" : R"("disabled")");
  }

  // The SDK raises on an event with an "error" member, and the others are those of the API's own error event.
  std::string Fail(const ApiError& error) override {
    const Json details = Json::Parse(ErrorJson(Api::kOpenAi, error), "An error")["error"];
    JsonObject event;
    for (const char* key : {"code", "message", "param"}) event.Add(key, details[key].Dump());
    const std::string out = Event("error", event.Add("error", details.Dump()));
    const JsonObject cause = JsonObject().Add("code", R"("server_error")").Add("message", details["message"].Dump());
    return out + ResponseEvent("response.failed", Snapshot("failed", {}).Add("error", cause.Dump()));
  }

 private:
  using enum Block::Kind;

  bool cut_short() const { return tally().finish_reason == "length"; }
  size_t last() const { return blocks().size() - 1; }

  std::string ItemId(size_t index) const {
    const Block::Kind kind = blocks()[index].kind;
    return JsonString((kind == kText ? "msg_" : (kind == kCall ? "fc_" : "rs_")) + id_ + std::to_string(index));
  }

  static std::string Part(const Block& block) {
    JsonObject part;
    part.Add("type", block.kind == kText ? R"("output_text")" : R"("reasoning_text")")
        .Add("text", JsonString(block.text));
    if (block.kind == kText) part.Add("annotations", "[]").Add("logprobs", LogprobsJson(block.logprobs));
    return part.Dump();
  }

  std::string Item(size_t index, std::string_view status) const {
    const Block& block = blocks()[index];
    JsonObject item;
    item.Add("id", ItemId(index)).Add("status", JsonString(status));
    if (block.kind == kCall) {
      item.Add("type", R"("function_call")")
          .Add("call_id", JsonString(block.call_id))
          .Add("name", JsonString(block.name));
      return item.Add("arguments", JsonString(block.text)).Dump();
    }
    if (block.kind == kText) item.Add("type", R"("message")").Add("role", R"("assistant")");
    if (block.kind == kReasoning) item.Add("type", R"("reasoning")").Add("summary", "[]");
    return item.Add("content", status == "in_progress" ? "[]" : "[" + Part(block) + "]").Dump();
  }

  JsonObject Snapshot(std::string_view status, const std::vector<std::string>& output) const {
    return JsonObject(head_).Add("status", JsonString(status)).Add("output", JsonArray(output));
  }

  JsonObject Finished() const {
    const char* status = cut_short() ? "incomplete" : "completed";
    std::vector<std::string> output;
    for (size_t index = 0; index <= last(); ++index)
      output.push_back(Item(index, index == last() ? status : "completed"));
    JsonObject input;
    input.Add("cached_tokens", std::to_string(tally().cached_tokens)).Add("cache_write_tokens", "0");
    JsonObject usage;
    usage.Add("input_tokens", std::to_string(tally().prompt_tokens)).Add("input_tokens_details", input.Dump());
    usage.Add("output_tokens", std::to_string(tally().generated_tokens));
    usage.Add("output_tokens_details",
              JsonObject().Add("reasoning_tokens", std::to_string(tally().reasoning_tokens)).Dump());
    usage.Add("total_tokens", std::to_string(tally().prompt_tokens + tally().generated_tokens));
    return Snapshot(status, output)
        .Add("error", "null")
        .Add("incomplete_details", cut_short() ? R"({"reason":"max_output_tokens"})" : "null")
        .Add("usage", usage.Dump())
        .Add("timings", TimingsJson(tally()));
  }

  std::string Event(std::string_view type, JsonObject members) {
    return TypedEvent(type, members.Add("sequence_number", std::to_string(events_++)));
  }

  std::string ResponseEvent(std::string_view type, const JsonObject& response) {
    return Event(type, JsonObject().Add("response", response.Dump()));
  }

  std::string ItemEvent(std::string_view type, std::string_view status) {
    return Event(type, JsonObject().Add("output_index", std::to_string(last())).Add("item", Item(last(), status)));
  }

  JsonObject InItem() const {
    JsonObject place;
    place.Add("item_id", ItemId(last())).Add("output_index", std::to_string(last()));
    return blocks().back().kind == kCall ? place : place.Add("content_index", "0");
  }

  // The event for a piece of the open block, or for all of it.
  std::string TextEvent(const Block& block, const std::string& stage, const char* key) {
    JsonObject event = InItem().Add(key, JsonString(block.text));
    if (block.kind == kCall) return Event("response.function_call_arguments." + stage, event);
    if (block.kind == kReasoning) return Event("response.reasoning_text." + stage, event);
    return Event("response.output_text." + stage, event.Add("logprobs", LogprobsJson(block.logprobs)));
  }

  std::string Begin() override {
    const std::string out = ResponseEvent("response.created", Snapshot("in_progress", {}));
    return out + ResponseEvent("response.in_progress", Snapshot("in_progress", {}));
  }

  std::string Open() override {
    std::string out = ItemEvent("response.output_item.added", "in_progress");
    if (blocks().back().kind != kCall)
      out += Event("response.content_part.added", InItem().Add("part", Part(blocks().back())));
    return out;
  }

  std::string Append(const Block& piece) override { return TextEvent(piece, "delta", "delta"); }

  std::string Close(bool ends_reply) override {
    const Block& block = blocks().back();
    std::string out = TextEvent(block, "done", block.kind == kCall ? "arguments" : "text");
    if (block.kind != kCall) out += Event("response.content_part.done", InItem().Add("part", Part(block)));
    return out + ItemEvent("response.output_item.done", ends_reply && cut_short() ? "incomplete" : "completed");
  }

  std::string End() override {
    return ResponseEvent(cut_short() ? "response.incomplete" : "response.completed", Finished());
  }
  std::string Whole() const override { return Finished().Dump(); }

  std::string id_;
  JsonObject head_;
  size_t events_ = 0;
};

void ReadInputItem(Fields& item, Transcript& transcript) {
  const std::string type =
      item.Choice("type", {"message", "function_call", "function_call_output", "reasoning"}, "message");
  if (type == "reasoning") return transcript.AddReasoning(ReadText(item, "content", {"reasoning_text"}, ""));
  if (type != "message") {
    const std::string id = item.RequiredString("call_id");
    if (type == "function_call") {
      const std::string name = item.RequiredString("name");
      return transcript.AddToolCall(id, name, item.RequiredString("arguments"));
    }
    item.Required("output");
    return transcript.AddToolResult(id, ReadText(item, "output", {"input_text"}, "\n\n"));
  }
  const std::string role = item.Choice("role", {"system", "developer", "user", "assistant"});
  item.Required("content");
  const std::string text =
      ReadText(item, "content", {"input_text", "output_text", "text"}, role == "assistant" ? "" : "\n\n");
  if (role == "assistant") return transcript.AddAnswer(text);
  role == "user" ? transcript.AddUser(text) : transcript.AddSystem(text);
}

Transcript ReadInput(Fields& body) {
  Transcript transcript;
  if (const std::string instructions = body.String("instructions").value_or(""); !instructions.empty()) {
    transcript.AddSystem(instructions);
  }
  const Json input = body.Required("input");
  if (input.is_string()) {
    transcript.AddUser(input.Text());
    return transcript;
  }
  if (input.Items().empty()) Refuse("input", "must be a string, or an array with at least one item.");
  for (Fields& item : body.Objects("input")) ReadInputItem(item, transcript);
  return transcript;
}

void ReadResponseTools(Fields& body, Order& order) {
  std::vector<std::string> tools;
  for (Fields& tool : body.Objects("tools")) {
    tool.Choice("type", {"function"});
    tools.push_back(FunctionTool(tool, "parameters"));
  }
  std::string choice;
  if (body.Take("tool_choice").is_object()) {
    Fields named = *body.Object("tool_choice");
    named.Choice("type", {"function"});
    choice = NamedToolChoice(named.RequiredString("name"));
  } else {
    choice = JsonString(body.Choice("tool_choice", {"auto", "none", "required"}, "auto"));
  }
  SetTools(tools, choice, body.Bool("parallel_tool_calls"), order);
}

void ReadTextFormat(Fields& body, Order& order) {
  std::optional<Fields> text = body.Object("text");
  if (!text) return;
  text->OnlyAs("verbosity", R"("medium")");
  if (std::optional<Fields> format = text->Object("format")) {
    const std::string type = format->Choice("type", {"text", "json_object", "json_schema"});
    JsonObject ours;
    ours.Add("type", JsonString(type));
    if (type == "json_schema") {
      JsonObject schema;
      format->Required("schema");
      format->Forward({"name", "description", "schema", "strict"}, schema);
      ours.Add("json_schema", schema.Dump());
    }
    format->RefuseOthers();
    order.request.Add("response_format", ours.Dump());
    order.names.emplace_back("response_format", "text.format");
  }
  text->RefuseOthers();
}

// The other things that "include" can name belong to hosted tools, or to reasoning that is sent in the clear anyway.
void ReadResponseLogprobs(Fields& body, Order& order) {
  const Json include = body.Take("include");
  if (!include.is_null() && !include.is_array()) Refuse("include", "must be an array of strings.");
  bool wanted = false;
  for (const Json& name : include.Items()) wanted = wanted || name.Text() == "message.output_text.logprobs";
  const int64_t top = body.Integer("top_logprobs", 0, kMostTopLogprobs).value_or(0);
  if (wanted || top > 0) order.request.Add("top_logprobs", std::to_string(top));
}

}  // namespace

Response Responses(const std::shared_ptr<Call>& call, Fields& body) {
  const ServedModel& model = call->Choose(body.String("model"), "generate");
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (!body.Take(key).is_null())
      Refuse(key, R"(is not supported: nothing is stored here. Send every turn in "input".)");
  }
  Order order = ReadOrder(body, model);
  if (const std::string truncation = body.Choice("truncation", {"auto", "disabled"}, ""); !truncation.empty()) {
    if (!body.Take("on_full").is_null()) Refuse("truncation", R"(does what "on_full" does. Give only one.)");
    order.drop_oldest = truncation == "auto";
  }
  if (std::optional<Fields> reasoning = body.Object("reasoning")) {
    ReadReasoningEffort(*reasoning, "effort", model, order);
    reasoning->Ignore({"summary", "generate_summary"});  // the reasoning itself is given
    reasoning->OnlyAs("context", R"("auto")");
    reasoning->OnlyAs("mode", R"("standard")");
    reasoning->RefuseOthers();
  }
  SetChat(body, model, ReadInput(body).Dump(), order);
  ReadResponseTools(body, order);
  ReadTextFormat(body, order);
  ReadResponseLogprobs(body, order);
  if (const auto most = body.Integer("max_output_tokens", 0, kMostTokens))
    order.request.Add("max_tokens", std::to_string(*most));
  IgnoreOpenAiMetadata(body);
  body.Ignore({"stream_options", "max_tool_calls"});  // the second counts only hosted tools
  body.OnlyAs("background", "false");
  body.RefuseOthers();
  return Generate(call, order, std::make_unique<ResponseWriter>(order.stream, model, body.json()));
}

}  // namespace lodger::app::server
