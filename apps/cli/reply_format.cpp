#include "cli/reply_format.h"

#include <algorithm>
#include <array>

#include "cli/input.h"
#include "cli/library.h"
#include "cli/reply.h"
#include "common/failure.h"
#include "common/output.h"
#include "common/text.h"
#include "common/tool_calls.h"

namespace lodger::app {
namespace {

// Deeper than the library reads, so that it refuses whatever is cut off here.
constexpr int kToolsDepth = 256;

std::string ReadFilled(const std::string& path, const std::string& wanted) {
  std::string text = ReadText(path);
  if (Trimmed(text).empty()) throw Failure(SourceName(path) + " is empty. Write " + wanted + " in it.");
  return text;
}

// The text goes on as it is, so that the library reads every number just as it was written.
void AddSchema(const std::string& path, JsonObject& request) {
  const std::string wanted = R"(a JSON Schema, such as {"type": "object"},)";
  const std::string text = ReadFilled(path, wanted);
  const Json schema = Json::Parse(text, SourceName(path), 2);
  if (!schema.is_object() && !schema.Flag()) {
    throw Failure(SourceName(path) + " is not a schema. Write " + wanted + " in it.");
  }
  // Taken for a schema, one of OpenAI's wrappers would allow anything.
  if (schema["json_schema"].is_object()) {
    request.Add("response_format", text);
  } else if (schema["schema"].is_object() && schema["type"].is_null()) {
    request.Add("response_format", JsonObject().Add("type", R"("json_schema")").Add("json_schema", text).Dump());
  } else {
    request.Add("schema", text);
  }
}

std::string ReadTools(const std::string& path) {
  const std::string wanted = R"(a list of tools, such as [{"name": "f", "parameters": {...}}],)";
  const Json file = Json::Parse(ReadFilled(path, wanted), SourceName(path), kToolsDepth);
  const bool listed = file["tools"].is_array();
  if (!listed && (file["name"].is_string() || file["function"].is_object())) return "[" + file.Dump() + "]";
  const Json tools = listed ? file["tools"] : file;
  if (tools.Items().empty()) throw Failure(SourceName(path) + " has no tools. Write " + wanted + " in it.");
  if (listed && file.Members().size() > 1) Note("Only \"tools\" is read from " + SourceName(path) + ".");
  return tools.Dump();
}

std::string ToolChoice(const std::string& choice) {
  return choice == "auto" || choice == "none" || choice == "required" ? JsonString(choice) : NamedToolChoice(choice);
}

// Rendering checks a whole request, and needs no model. So a slip in a flag costs neither a download nor a load.
void CheckRequestOptions(JsonObject request) {
  request.Add("messages", "[" + Message("user", "") + "]").Add("chat_template", R"("{{ 1 }}")");
  WithFlags([&] { RenderWithoutModel(request.Dump()); });
}

}  // namespace

JsonObject ReplyOptions(const Arguments& arguments) {
  if (arguments.tool_choice && !arguments.tools) throw UsageError("--tool-choice needs --tools.");
  const std::array files = {arguments.tools, arguments.schema, arguments.grammar, arguments.template_file};
  if (std::count(files.begin(), files.end(), "-") > 1) throw UsageError("Only one file can be standard input.");
  JsonObject request = arguments.request;
  if (arguments.template_variables) request.Add("chat_template_kwargs", *arguments.template_variables);
  if (arguments.schema) AddSchema(*arguments.schema, request);
  if (arguments.grammar) {
    request.Add("grammar", JsonString(ReadFilled(*arguments.grammar, R"(a GBNF grammar, such as root ::= "yes",)")));
  }
  if (arguments.regex) request.Add("regex", JsonString(*arguments.regex));
  if (arguments.tools) request.Add("tools", ReadTools(*arguments.tools));
  if (arguments.tool_choice) request.Add("tool_choice", ToolChoice(*arguments.tool_choice));
  if (!arguments.raw && (arguments.parse_reply || arguments.constrained() || arguments.tools)) {
    request.Add("parse_reply", "true");
  }
  CheckRequestOptions(request);
  if (arguments.template_file) request.Add("chat_template", JsonString(ReadChatTemplate(*arguments.template_file)));
  return request;
}

}  // namespace lodger::app
