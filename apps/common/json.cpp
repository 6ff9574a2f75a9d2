#include "common/json.h"

#include <map>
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

// nlohmann's own builder searches an ordered object for each new key, which takes quadratic time.
class TreeBuilder final : public Node::json_sax_t {
 public:
  TreeBuilder(std::string source, size_t max_depth) : source_(std::move(source)), max_depth_(max_depth) {}

  Node TakeRoot() { return std::move(open_.front().items.at(0)); }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Add(value); }
  bool string(std::string& value) override { return Add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open(); }
  bool start_array(size_t /*size*/) override { return Open(); }
  bool end_object() override { return Close(true); }
  bool end_array() override { return Close(false); }

  bool key(std::string& name) override {
    if (depth_ <= max_depth_) open_.back().keys.push_back(name);
    return true;
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Node::exception& error) override {
    const std::string_view reason = error.what();  // "[json.exception.parse_error.101] parse error at line ..."
    throw Failure(source_ + " is not valid JSON: " + OneLine(reason.substr(reason.find(' ') + 1)));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Node::array_t items;
  };

  bool Add(Node value) {
    if (depth_ <= max_depth_) open_.back().items.push_back(std::move(value));
    return true;
  }

  bool Open() {
    if (++depth_ <= max_depth_) open_.emplace_back();
    return true;
  }

  // Of a repeated key the last value stands, in the first one's place.
  bool Close(bool is_object) {
    Container done;
    if (depth_-- <= max_depth_) {
      done = std::move(open_.back());
      open_.pop_back();
    }
    if (!is_object) return Add(std::move(done.items));
    Node object = Node::object();
    Node::object_t::Container& members = object.get_ref<Node::object_t&>();
    members.reserve(done.keys.size());
    std::map<std::string_view, size_t> places;
    for (size_t i = 0; i < done.keys.size(); ++i) {
      const auto [place, is_new] = places.try_emplace(done.keys[i], members.size());
      if (is_new) members.emplace_back(done.keys[i], nullptr);
      members[place->second].second = std::move(done.items[i]);
    }
    return Add(std::move(object));
  }

  std::string source_;
  size_t max_depth_;
  size_t depth_ = 0;
  std::vector<Container> open_ = std::vector<Container>(1);  // the first holds the document
};

}  // namespace

Json Json::Parse(std::string_view text, const std::string& source, int depth) {
  TreeBuilder builder(source, depth);
  Node::sax_parse(text, &builder);
  Json json;
  json.node_ = std::make_shared<const Node>(builder.TakeRoot());
  return json;
}

bool Json::is_null() const { return NodeAt(node_).is_null(); }
bool Json::is_object() const { return NodeAt(node_).is_object(); }
bool Json::is_array() const { return NodeAt(node_).is_array(); }
bool Json::is_string() const { return NodeAt(node_).is_string(); }
bool Json::is_bool() const { return NodeAt(node_).is_boolean(); }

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

std::string JsonStrings(std::vector<std::string> texts) {
  for (std::string& text : texts) text = JsonString(text);
  return JsonArray(texts);
}

JsonObject& JsonObject::Add(std::string_view key, std::string_view value) {
  members_.append(members_.empty() ? "" : ",").append(JsonString(key)).append(":").append(value);
  return *this;
}

}  // namespace lodger::app
