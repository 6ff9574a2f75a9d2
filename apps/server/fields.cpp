#include "server/fields.h"

#include <algorithm>

#include "common/failure.h"
#include "common/text.h"
#include "server/api_error.h"

namespace lodger::app::server {
namespace {

// Below the library's limit, since a request gains a few levels on its way there.
constexpr int kDeepest = 100;
// Enough for the longest context as token ids.
constexpr size_t kMostValues = 2'000'000;
// A value of two bytes takes over a hundred once it is parsed, which the body's length alone would not show.
constexpr size_t kBytesPerValue = 32;

// An empty array or object counts twice. It refuses what is nested too deep.
size_t CountValues(std::string_view text) {
  size_t values = 1;
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    const bool opens = c == '[' || c == '{';
    if (opens || c == ',') ++values;
    if (opens && ++depth > kDeepest) {
      throw ApiError(400, "The request's JSON is nested over " + Grouped(kDeepest) + " deep.");
    }
    if (c == ']' || c == '}') --depth;
  }
  return values;
}

std::string Shown(const Json& value) {
  if (value.is_object()) return "an object";
  return value.is_array() ? "an array" : OneLine(value.Dump(), 60);
}

}  // namespace

Json ParseBody(std::string_view body, Exchange& exchange) {
  if (Trimmed(body).empty()) throw ApiError(400, "The request has no body. Send a JSON object.");
  const size_t values = CountValues(body);
  if (values > kMostValues) {
    throw ApiError(413, "The request's JSON has over " + Grouped(kMostValues) + " values. Send several requests.");
  }
  exchange.CountAsBody(values * kBytesPerValue);
  // The parser would take it for the end of the text.
  if (body.find('\0') != std::string_view::npos) {
    throw ApiError(400, "The request's body is not valid JSON: it holds a zero byte. Send it as UTF-8.");
  }
  try {
    return Json::Parse(body, "The request's body", kDeepest);
  } catch (const Failure& failure) {
    throw ApiError(400, failure.what());
  }
}

void Refuse(const std::string& path, const std::string& complaint) {
  throw ApiError(400, Quoted(path) + " " + complaint, OneLine(path));
}

std::string Quoted(std::string_view text) { return "\"" + OneLine(text, 120) + "\""; }

Fields::Fields(Json object, std::string path) : object_(std::move(object)), path_(std::move(path)) {
  if (object_.is_object()) return;
  if (path_.empty()) throw ApiError(400, "The request's body must be a JSON object, not " + Shown(object_) + ".");
  Refuse(path_, "must be an object, not " + Shown(object_) + ".");
}

std::string Fields::PathOf(std::string_view key) const { return path_ + (path_.empty() ? "" : ".") + std::string(key); }

Json Fields::Take(const char* key) {
  taken_.emplace_back(key);
  return object_[key];
}

Json Fields::Required(const char* key) {
  Json value = Take(key);
  if (value.is_null()) Refuse(PathOf(key), "is required.");
  return value;
}

std::optional<std::string> Fields::String(const char* key) {
  const Json value = Take(key);
  if (value.is_null()) return std::nullopt;
  if (!value.is_string()) Refuse(PathOf(key), "must be a string, not " + Shown(value) + ".");
  return value.Text();
}

std::string Fields::RequiredString(const char* key) {
  Required(key);
  return *String(key);
}

std::string Fields::Choice(const char* key, Keys allowed, const char* fallback) {
  std::string value = fallback == nullptr ? RequiredString(key) : String(key).value_or(fallback);
  if (object_[key].is_null() || std::find(allowed.begin(), allowed.end(), value) != allowed.end()) return value;
  std::vector<std::string> names;
  for (const char* name : allowed) names.push_back(Quoted(name));
  Refuse(PathOf(key), "is " + Quoted(value) + ", which is not supported. Use " + Join(names, " or ") + ".");
}

std::optional<bool> Fields::Bool(const char* key) {
  const Json value = Take(key);
  if (value.is_null()) return std::nullopt;
  if (!value.is_bool()) Refuse(PathOf(key), "must be true or false, not " + Shown(value) + ".");
  return value.Flag();
}

std::optional<int64_t> Fields::Integer(const char* key, int64_t least, int64_t most) {
  const Json value = Take(key);
  if (value.is_null()) return std::nullopt;
  std::string text = Shown(value);
  if (text.ends_with(".0")) text.resize(text.size() - 2);  // some clients have only floats
  const std::optional<int64_t> number = ParseInteger(text);
  if (number && *number >= least && *number <= most) return number;
  Refuse(PathOf(key), "must be a whole number from " + std::to_string(least) + " to " + std::to_string(most) +
                          ", not " + Shown(value) + ".");
}

std::optional<Fields> Fields::Object(const char* key) {
  const Json value = Take(key);
  return value.is_null() ? std::nullopt : std::optional(Fields(value, PathOf(key)));
}

std::vector<Fields> Fields::Objects(const char* key) {
  const Json value = Take(key);
  if (!value.is_null() && !value.is_array()) Refuse(PathOf(key), "must be an array, not " + Shown(value) + ".");
  std::vector<Fields> objects;
  for (const Json& item : value.Items())
    objects.emplace_back(item, PathOf(key) + "[" + std::to_string(objects.size()) + "]");
  return objects;
}

void Fields::Forward(Keys keys, JsonObject& request) {
  for (const char* key : keys) {
    if (const Json value = Take(key); !value.is_null()) request.Add(key, value.Dump());
  }
}

void Fields::Ignore(Keys keys) { taken_.insert(taken_.end(), keys.begin(), keys.end()); }

void Fields::OnlyAs(const char* key, std::string_view neutral) {
  if (const Json value = Take(key); !value.is_null() && value.Dump() != neutral) {
    Refuse(PathOf(key), "is not supported. Leave it out, or set it to " + std::string(neutral) + ".");
  }
}

void Fields::RefuseOthers() const {
  for (const auto& [key, value] : object_.Members()) {
    if (value.is_null() || std::find(taken_.begin(), taken_.end(), key) != taken_.end()) continue;
    Refuse(PathOf(key), "is not supported here. Leave it out, or check its spelling.");
  }
}

}  // namespace lodger::app::server
