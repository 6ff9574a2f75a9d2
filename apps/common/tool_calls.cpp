#include "common/tool_calls.h"

#include "common/failure.h"

namespace lodger::app {

JsonObject ToolCallJson(const std::string& id, const std::string& name, const std::string& arguments) {
  JsonObject json;
  JsonObject function;
  if (!name.empty()) {
    json.Add("id", JsonString(id)).Add("type", R"("function")");
    function.Add("name", JsonString(name));
  }
  return json.Add("function", function.Add("arguments", JsonString(arguments)).Dump());
}

std::string NamedToolChoice(const std::string& name) {
  const std::string function = JsonObject().Add("name", JsonString(name)).Dump();
  return JsonObject().Add("type", R"("function")").Add("function", function).Dump();
}

bool AreWhole(const std::string& arguments) {
  try {
    return Json::Parse(arguments, "A call", 1).is_object();
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace lodger::app
