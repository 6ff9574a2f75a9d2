// Reading a request, so that each key either acts or is refused by its path.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"
#include "server/http.h"

namespace lodger::app::server {

using Keys = std::initializer_list<const char*>;

// Throws ApiError.
Json ParseBody(std::string_view body, Exchange& exchange);

// A 400 whose message is the quoted path and then `complaint`.
[[noreturn]] void Refuse(const std::string& path, const std::string& complaint);

// A user's text in a message: in quotes, and short.
std::string Quoted(std::string_view text);

// The members of an object, in which null counts as absent. Every method may throw ApiError.
class Fields {
 public:
  explicit Fields(Json object, std::string path = "");

  const Json& json() const { return object_; }
  std::string PathOf(std::string_view key) const;

  Json Take(const char* key);
  Json Required(const char* key);
  std::optional<std::string> String(const char* key);
  std::string RequiredString(const char* key);
  // One of `allowed`, or else `fallback` if it is absent. With no fallback it is required.
  std::string Choice(const char* key, Keys allowed, const char* fallback = nullptr);
  std::optional<bool> Bool(const char* key);
  std::optional<int64_t> Integer(const char* key, int64_t least, int64_t most);
  std::optional<Fields> Object(const char* key);
  // An array of objects; none if it is absent.
  std::vector<Fields> Objects(const char* key);

  // For keys that the library checks: they go to it under the same name.
  void Forward(Keys keys, JsonObject& request);
  // For keys that cannot change the answer.
  void Ignore(Keys keys);
  // For what cannot be done: only the value that asks for nothing, given as JSON text, is accepted.
  void OnlyAs(const char* key, std::string_view neutral);
  void RefuseOthers() const;

 private:
  Json object_;
  std::string path_;
  std::vector<std::string_view> taken_;
};

}  // namespace lodger::app::server
