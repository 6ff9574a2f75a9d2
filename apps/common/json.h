// Reading and writing JSON. nlohmann/json stays behind this header, for it takes seconds to compile in each file.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lodger::app {

// A value in a parsed document. Asking for what is not there gives null, zero or nothing.
class Json {
 public:
  // Throws Failure, naming `source`. What lies inside more than `depth` containers is checked but not kept.
  static Json Parse(std::string_view text, const std::string& source, int depth = 64);

  bool is_null() const;
  bool is_object() const;
  bool is_array() const;
  bool is_string() const;
  bool is_bool() const;

  Json operator[](const std::string& key) const;
  std::vector<Json> Items() const;
  std::vector<std::pair<std::string, Json>> Members() const;
  std::string Text() const;
  double Number() const;
  uint64_t Count() const;
  bool Flag() const;

  std::string Dump() const;

 private:
  std::shared_ptr<const void> node_;  // shares ownership of the whole document
};

// Each of these gives JSON text.
std::string JsonString(std::string_view text);
std::string JsonNumber(double number);  // reads back as the same double
std::string JsonArray(std::span<const std::string> values);
std::string JsonStrings(std::vector<std::string> texts);

class JsonObject {
 public:
  // `value` is JSON text.
  JsonObject& Add(std::string_view key, std::string_view value);
  std::string Dump() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

}  // namespace lodger::app
