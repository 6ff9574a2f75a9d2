#include "common/json.h"

#include <nlohmann/json.hpp>

#include "common/failure.h"
#include "common/text.h"

namespace lodger::app {
namespace {

using Node = nlohmann::ordered_json;

const Node& NodeAt(const std::shared_ptr<const void>& node) {
  static const Node null;
  return node ? *static_cast<const Node*>(node.get()) : null;
}

// The number of containers around the deepest value, or more if the text is not JSON.
int Nesting(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string && c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == '[' || c == '{')) deepest = std::max(deepest, ++depth);
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return deepest;
}

}  // namespace

Json Json::Parse(std::string_view text, const std::string& source, int depth) {
  // With a filter, the parser is quadratic in the length of an array of objects, so it gets one only when needed.
  Node::parser_callback_t filter;
  if (Nesting(text) > depth) filter = [depth](int level, Node::parse_event_t, Node&) { return level <= depth; };
  try {
    Json json;
    json.node_ = std::make_shared<const Node>(Node::parse(text, filter));
    return json;
  } catch (const Node::exception& error) {
    const std::string_view reason = error.what();  // "[json.exception.parse_error.101] parse error at line ..."
    throw Failure(source + " is not valid JSON: " + OneLine(reason.substr(reason.find(' ') + 1)));
  }
}

bool Json::is_null() const { return NodeAt(node_).is_null(); }
bool Json::is_object() const { return NodeAt(node_).is_object(); }
bool Json::is_array() const { return NodeAt(node_).is_array(); }
bool Json::is_string() const { return NodeAt(node_).is_string(); }

Json Json::operator[](const std::string& key) const {
  const Node& node = NodeAt(node_);
  Json member;
  if (const auto found = node.find(key); found != node.end()) member.node_ = {node_, &*found};
  return member;
}

std::vector<Json> Json::Items() const {
  std::vector<Json> items;
  if (!is_array()) return items;
  for (const Node& item : NodeAt(node_)) items.emplace_back().node_ = {node_, &item};
  return items;
}

std::vector<std::pair<std::string, Json>> Json::Members() const {
  std::vector<std::pair<std::string, Json>> members;
  if (!is_object()) return members;
  for (const auto& [key, value] : NodeAt(node_).get_ref<const Node::object_t&>()) {
    members.emplace_back(key, Json()).second.node_ = {node_, &value};
  }
  return members;
}

std::string Json::Text() const { return is_string() ? NodeAt(node_).get<std::string>() : ""; }
double Json::Number() const { return NodeAt(node_).is_number() ? NodeAt(node_).get<double>() : 0; }
uint64_t Json::Count() const { return NodeAt(node_).is_number_unsigned() ? NodeAt(node_).get<uint64_t>() : 0; }
bool Json::Flag() const { return NodeAt(node_).is_boolean() && NodeAt(node_).get<bool>(); }
std::string Json::Dump() const { return NodeAt(node_).dump(); }

std::string JsonString(std::string_view text) {
  return Node(std::string(text)).dump(-1, ' ', false, Node::error_handler_t::replace);
}

std::string JsonNumber(double number) { return Node(number).dump(); }

std::string JsonArray(std::span<const std::string> values) { return "[" + Join(values, ",") + "]"; }

JsonObject& JsonObject::Add(std::string_view key, std::string_view value) {
  members_.append(members_.empty() ? "" : ",").append(JsonString(key)).append(":").append(value);
  return *this;
}

}  // namespace lodger::app
