#include "chat/reply_options.h"

#include <algorithm>
#include <set>

#include "base/option_reader.h"
#include "chat/call_format.h"
#include "chat/message.h"

namespace lodger {
namespace {

using ConstraintKind = ConstraintSource::Kind;

std::optional<ConstraintSource> ReadResponseFormat(const Json& format) {
  constexpr std::string_view kKey = "response_format";
  OptionReader reader(format, kKey);
  const std::string& type = RequiredString(format, "type", kKey);
  if (type != "text" && type != "json_object" && type != "json_schema") {
    Fail(ErrorCode::kInvalidArgument, R"(response_format.type must be "text", "json_object" or "json_schema", not )",
         Quoted(type), ".");
  }
  reader.Take("type");
  const Json* wrapper = type == "json_schema" ? reader.Take("json_schema") : nullptr;
  reader.RefuseOthers();
  if (type == "text") return std::nullopt;
  if (type == "json_object") return ConstraintSource{ConstraintKind::kAnyObject, kKey, kKey, &format};

  constexpr std::string_view kPath = "response_format.json_schema.schema";
  if (wrapper == nullptr || wrapper->Given("schema") == nullptr) {
    Fail(ErrorCode::kInvalidArgument, kPath, " is missing. Put the JSON Schema there.");
  }
  OptionReader inner(*wrapper, "response_format.json_schema");
  inner.String("name");
  inner.String("description");
  inner.Bool("strict");
  const Json* schema = inner.Take("schema");
  inner.RefuseOthers();
  return ConstraintSource{ConstraintKind::kSchema, kKey, kPath, schema};
}

std::optional<ConstraintSource> ReadConstraint(const Json& body) {
  constexpr std::array<std::pair<std::string_view, ConstraintKind>, 3> kKeys = {
      {{"schema", ConstraintKind::kSchema}, {"regex", ConstraintKind::kRegex}, {"grammar", ConstraintKind::kGbnf}}};
  std::optional<ConstraintSource> found;
  if (const Json* format = body.Given("response_format")) found = ReadResponseFormat(*format);
  for (const auto& [key, kind] : kKeys) {
    const Json* value = body.Given(key);
    if (value == nullptr) continue;
    if (found) {
      Fail(ErrorCode::kInvalidArgument, "The request has both ", Quoted(found->key), " and ", Quoted(key),
           ", but a reply can follow only one constraint. Leave one out.");
    }
    if (kind != ConstraintKind::kSchema) value->AsString(Quoted(key));
    found = {kind, key, key, value};
  }
  return found;
}

void CheckToolName(const std::string& name, const std::string& where) {
  if (name.size() > ReplyOptions::kMaxNameBytes) {
    Fail(ErrorCode::kLimit, where, ".name has ", Grouped(name.size()), " bytes; the limit is ",
         ReplyOptions::kMaxNameBytes, ".");
  }
  if (name.empty() || !std::ranges::all_of(name, IsNameByte)) {
    Fail(ErrorCode::kInvalidArgument, where, ".name is ", Quoted(name),
         ", but a name cannot be empty or hold white space, brackets, commas, backslashes or double quotes.");
  }
}

// A schema under a misspelt key would leave a tool that takes no arguments.
void RefuseStraySchema(const Json& function, const std::string& where) {
  for (const auto& [key, value] : function.AsObject("")) {
    const bool describes_result = key == "return" || key == "response" || key == "outputSchema";
    if (describes_result || (key != "properties" && value.Find("properties") == nullptr)) continue;
    Fail(ErrorCode::kInvalidArgument, where, " has ", Quoted(key),
         " but no \"parameters\". Put the JSON Schema of the arguments under \"parameters\".");
  }
}

ToolDefinition ReadTool(const Json& item, std::string where) {
  item.AsObject(where);
  if (const Json* type = item.Given("type"); type != nullptr && type->AsString(where + ".type") != "function") {
    Fail(ErrorCode::kUnsupported, where, ".type is ", Quoted(type->AsString("")),
         ", but only \"function\" is supported.");
  }
  ToolDefinition tool{.function = &item};
  if (const Json* nested = item.Given("function")) {
    if (item.Given("parameters") != nullptr) {
      Fail(ErrorCode::kInvalidArgument, where, ".parameters belongs inside ", where, ".function.");
    }
    tool.function = nested;
    where += ".function";
    nested->AsObject(where);
  }
  tool.name = RequiredString(*tool.function, "name", where);
  CheckToolName(tool.name, where);
  if (const Json* description = tool.function->Given("description")) description->AsString(where + ".description");
  // As OpenAI, Anthropic and the Model Context Protocol call it.
  for (const std::string_view key : {"parameters", "input_schema", "inputSchema"}) {
    const Json* schema = tool.function->Given(key);
    if (schema == nullptr) continue;
    if (tool.parameters != nullptr) {
      Fail(ErrorCode::kInvalidArgument, where, ".", key, " repeats ", tool.parameters_path, ". Give only one.");
    }
    tool.parameters = schema;
    tool.parameters_path = Concat(where, ".", key);
  }
  if (tool.parameters == nullptr) RefuseStraySchema(*tool.function, where);
  return tool;
}

std::vector<ToolDefinition> ReadTools(const Json::Array& items) {
  if (items.size() > ReplyOptions::kMaxTools) {
    Fail(ErrorCode::kLimit, "There are ", Grouped(items.size()), " tools; the limit is ",
         Grouped(ReplyOptions::kMaxTools), ".");
  }
  std::vector<ToolDefinition> tools;
  std::set<std::string> names;
  for (const Json& item : items) {
    const std::string where = Concat("tools[", tools.size(), "]");
    tools.push_back(ReadTool(item, where));
    if (names.insert(tools.back().name).second) continue;
    Fail(ErrorCode::kInvalidArgument, where, " repeats the name ", Quoted(tools.back().name), ". Rename one tool.");
  }
  return tools;
}

void ReadToolChoice(const Json& choice, ReplyOptions& options) {
  if (choice == Json("auto")) return;
  options.choice = choice == Json("none") ? ToolChoice::kNone : ToolChoice::kRequired;
  if (options.choice == ToolChoice::kNone) return;
  const Json* type = choice.Given("type");
  const bool named = type != nullptr && *type == Json("function");
  if (!named && choice != Json("required")) {
    Fail(ErrorCode::kInvalidArgument,
         R"("tool_choice" must be "auto", "none", "required" or {"type": "function", "function": {"name": ...}}.)");
  }
  if (options.tools.empty()) {
    Fail(ErrorCode::kInvalidArgument, "\"tool_choice\" asks for a call, but the request has no \"tools\".");
  }
  if (!named) return;
  const Json* nested = choice.Given("function");
  const std::string& name = RequiredString(nested != nullptr ? *nested : choice, "name", "tool_choice.function");
  const auto tool = std::ranges::find(options.tools, name, &ToolDefinition::name);
  if (tool == options.tools.end()) {
    Fail(ErrorCode::kInvalidArgument, "\"tool_choice\" names ", Quoted(name), ", which is not among the \"tools\".");
  }
  options.named = tool - options.tools.begin();
  options.parallel = false;
}

}  // namespace

ReplyOptions ReplyOptions::Of(const Json& body) {
  OptionReader reader(body, "The request");
  ReplyOptions options;
  options.constraint = ReadConstraint(body);
  options.parallel = reader.Bool("parallel_tool_calls").value_or(true);
  const Json* choice = reader.Take("tool_choice");

  std::string_view implied_by = options.constraint ? options.constraint->key : "";
  if (!options.parallel) implied_by = "parallel_tool_calls";
  if (choice != nullptr && *choice != Json("auto")) implied_by = "tool_choice";
  options.parse = reader.Bool("parse_reply").value_or(!implied_by.empty());
  if (!options.parse && !implied_by.empty()) {
    Fail(ErrorCode::kInvalidArgument, Quoted(implied_by), " needs \"parse_reply\" to be true. Leave one out.");
  }
  if (!options.parse) return options;

  if (const Json* tools = reader.Take("tools")) options.tools = ReadTools(tools->AsArray("tools"));
  if (choice != nullptr) ReadToolChoice(*choice, options);
  if (options.may_call() && options.constraint && !options.constraint->is_json()) {
    Fail(ErrorCode::kInvalidArgument, Quoted(options.constraint->key),
         " cannot go with \"tools\", since its text could not be told from a call. Use a \"schema\", or set "
         "\"tool_choice\" to \"none\".");
  }
  return options;
}

}  // namespace lodger
