// The keys of a request that give its reply a shape: constraints, tools, and whether it is taken apart.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace lodger {

inline constexpr auto kReplyKeys = std::to_array<std::string_view>(
    {"parse_reply", "response_format", "schema", "regex", "grammar", "tool_choice", "parallel_tool_calls"});

struct ToolDefinition {
  std::string name;
  const Json* function = nullptr;    // the object that has the name
  const Json* parameters = nullptr;  // null if the tool takes none
  std::string parameters_path;
};

struct ConstraintSource {
  enum class Kind : uint8_t { kAnyObject, kSchema, kRegex, kGbnf };

  Kind kind;
  std::string_view key;  // of the request
  std::string_view path;
  const Json* value;

  bool is_json() const { return kind == Kind::kAnyObject || kind == Kind::kSchema; }
};

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired };

// Points into the request.
struct ReplyOptions {
  static constexpr size_t kMaxTools = 1024;
  static constexpr size_t kMaxNameBytes = 256;

  // Checks all but the schemas, patterns and grammars themselves.
  static ReplyOptions Of(const Json& body);

  bool parse = false;  // if not, all below is empty
  std::optional<ConstraintSource> constraint;
  std::vector<ToolDefinition> tools;
  ToolChoice choice = ToolChoice::kAuto;
  std::optional<size_t> named;  // the only tool that may be called
  bool parallel = true;

  bool may_call() const { return !tools.empty() && choice != ToolChoice::kNone; }
};

}  // namespace lodger
