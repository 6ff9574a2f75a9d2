#include "server/orders.h"

#include "common/text.h"
#include "common/tool_calls.h"

namespace lodger::app::server {
namespace {

void AppendParagraph(std::string& text, const std::string& more) {
  text.append(text.empty() || more.empty() ? "" : "\n\n").append(more);
}

}  // namespace

void ReadAdapter(Fields& body, const ServedModel& model, JsonObject& request) {
  const Json given = body.Take("lora");
  const std::optional<std::string> named = model.AdapterIn(body.json()["model"].Text());
  if (named && !given.is_null() && given.Text() != *named) Refuse("lora", R"(and "model" disagree. Give only one.)");
  if (named) {
    request.Add("lora", JsonString(*named));
  } else if (!given.is_null() || model.adapters.size() > 1) {
    request.Add("lora", given.is_null() ? "false" : given.Dump());
  }
  body.Forward({"lora_scale"}, request);
}

Order ReadOrder(Fields& body, const ServedModel& model) {
  Order order;
  order.drop_oldest = model.drop_oldest;
  ReadAdapter(body, model, order.request);
  order.stream = body.Bool("stream").value_or(false);
  order.seed = body.Integer("seed", INT64_MIN, INT64_MAX);
  order.ignore_eos = body.Bool("ignore_eos").value_or(false);
  body.Forward({"temperature", "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty", "frequency_penalty",
                "logit_bias", "ignore_eos", "schema", "regex", "grammar"},
               order.request);
  if (const Json penalty = body.Take("repetition_penalty"); !penalty.is_null()) {
    if (!body.Take("repeat_penalty").is_null()) Refuse("repetition_penalty", R"(is "repeat_penalty". Give only one.)");
    order.request.Add("repeat_penalty", penalty.Dump());
    order.names.emplace_back("repeat_penalty", "repetition_penalty");
  }
  return order;
}

void IgnoreOpenAiMetadata(Fields& body) {
  body.Ignore({"user", "metadata", "client_metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key",
               "prompt_cache_retention", "prompt_cache_options", "storage_routing", "cache_control", "cache_prompt"});
}

void SetReasoning(bool wanted, const std::string& field, const ServedModel& model, Order& order) {
  if (model.has_think_switch) {
    order.request.Add("think", wanted ? "true" : "false");
    order.names.emplace_back("think", field);
  } else if (wanted) {
    Refuse(field, "would have no effect: the chat template of " + Quoted(model.id) +
                      " has no switch for reasoning, so the model reasons either always or never. Leave it out.");
  }
}

void ReadReasoningEffort(Fields& fields, const char* key, const ServedModel& model, Order& order) {
  const std::string effort = fields.Choice(key, {"none", "minimal", "low", "medium", "high", "xhigh", "max"}, "");
  if (!effort.empty()) SetReasoning(effort != "none", fields.PathOf(key), model, order);
}

std::string ReadText(Fields& fields, const char* key, Keys types, std::string_view separator) {
  const Json content = fields.Take(key);
  if (content.is_null() || content.is_string()) return content.Text();
  if (!content.is_array()) Refuse(fields.PathOf(key), "must be a string or an array of text parts.");
  std::vector<std::string> texts;
  for (Fields& part : fields.Objects(key)) {
    part.Choice("type", types);
    texts.push_back(part.RequiredString("text"));
  }
  return Join(texts, separator);
}

std::string FunctionTool(Fields& tool, const char* schema_key) {
  JsonObject function;
  function.Add("name", JsonString(tool.RequiredString("name")));
  if (const auto description = tool.String("description")) function.Add("description", JsonString(*description));
  if (const auto schema = tool.Object(schema_key)) function.Add("parameters", schema->json().Dump());
  // Arguments always follow the schema and always stream, and every tool is in the prompt from the start.
  tool.Ignore({"strict", "eager_input_streaming", "defer_loading", "cache_control", "output_schema"});
  tool.OnlyAs("allowed_callers", R"(["direct"])");
  tool.RefuseOthers();
  return JsonObject().Add("type", R"("function")").Add("function", function.Dump()).Dump();
}

void SetTools(const std::vector<std::string>& tools, const std::optional<std::string>& choice,
              std::optional<bool> parallel, Order& order) {
  if (tools.empty()) {
    if (!choice || choice == R"("auto")" || choice == R"("none")") return;
    Refuse("tool_choice", R"(asks for a tool, but "tools" has none.)");
  }
  order.request.Add("tools", JsonArray(tools));
  if (choice) order.request.Add("tool_choice", *choice);
  if (parallel) order.request.Add("parallel_tool_calls", *parallel ? "true" : "false");
}

Transcript::Message& Transcript::Turn(const std::string& role) {
  if (messages_.empty() || messages_.back().role != role) messages_.push_back({.role = role});
  return messages_.back();
}

void Transcript::AddSystem(const std::string& text) { AppendParagraph(Turn("system").text, text); }
void Transcript::AddUser(const std::string& text) { AppendParagraph(Turn("user").text, text); }
void Transcript::AddReasoning(const std::string& text) { Turn("assistant").reasoning += text; }
void Transcript::AddAnswer(const std::string& text) { Turn("assistant").text += text; }

void Transcript::AddToolResult(const std::string& call_id, const std::string& text) {
  messages_.push_back({.role = "tool", .text = text, .call_id = call_id});
}

void Transcript::AddToolCall(const std::string& id, const std::string& name, const std::string& arguments) {
  Turn("assistant").calls.push_back(ToolCallJson(id, name, arguments).Dump());
}

bool Transcript::ends_with_answer() const {
  return !messages_.empty() && messages_.back().role == "assistant" && messages_.back().calls.empty();
}

std::string Transcript::Dump() const {
  std::vector<std::string> items;
  for (const Message& message : messages_) {
    JsonObject item;
    item.Add("role", JsonString(message.role)).Add("content", JsonString(message.text));
    if (!message.reasoning.empty()) item.Add("reasoning_content", JsonString(message.reasoning));
    if (!message.calls.empty()) item.Add("tool_calls", JsonArray(message.calls));
    if (message.role == "tool") item.Add("tool_call_id", JsonString(message.call_id));
    items.push_back(item.Dump());
  }
  return JsonArray(items);
}

void SetChat(Fields& body, const ServedModel& model, const std::string& messages, Order& order) {
  for (const auto& [ours, theirs] : order.names) {
    if (ours == "think" && !body.Take("think").is_null()) Refuse(theirs, R"(does what "think" does. Give only one.)");
  }
  model.AddMessages(messages, order.request);
  order.request.Add("parse_reply", "true");
  body.Forward({"think", "documents", "chat_template_kwargs", "on_full"}, order.request);
  if (order.drop_oldest && body.Take("on_full").is_null()) order.request.Add("on_full", R"("drop-oldest")");
}

}  // namespace lodger::app::server
