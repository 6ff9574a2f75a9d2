#include "models/config.h"

#include <limits>

namespace lodger {
namespace {

[[noreturn]] void Refuse(std::string_view key, const Json& value, std::string_view expected) {
  const std::string text = value.is_string() ? value.AsString(key) : value.Dump();
  const std::string shown = value.is_number() ? text : Quoted(text);
  Fail(ErrorCode::kBadModel, "The model's ", key, " is ", shown, ", but it must be ", expected, ".");
}

}  // namespace

bool Config::IsOff(std::string_view key) const {
  return !Has(key) || (Get(key).is_number() && Get(key).AsNumber(key) == 0);
}

const Json& Config::Get(std::string_view key) const {
  if (!Has(key)) Fail(ErrorCode::kBadModel, "The model's configuration lacks ", key, ".");
  return *values_->Given(key);
}

int32_t Config::Count(std::string_view key, int32_t most) const {
  const Json& value = Get(key);
  if (!value.is_number() || !(value.AsNumber(key) >= 1 && value.AsNumber(key) <= most)) {
    Refuse(key, value, Concat("from 1 to ", Grouped(most)));
  }
  return static_cast<int32_t>(value.AsInteger(key));
}

double Config::Positive(std::string_view key, std::optional<double> otherwise) const {
  if (otherwise && !Has(key)) return *otherwise;
  const Json& value = Get(key);
  if (!value.is_number() || !(value.AsNumber(key) > 0 && value.AsNumber(key) <= std::numeric_limits<float>::max())) {
    Refuse(key, value, "a positive number");
  }
  return value.AsNumber(key);
}

bool Config::Flag(std::string_view key, bool otherwise) const {
  if (!Has(key)) return otherwise;
  if (!Get(key).is_bool()) Refuse(key, Get(key), "true or false");
  return Get(key).AsBool(key);
}

std::string_view Config::Name(std::string_view key) const {
  if (!Get(key).is_string()) Refuse(key, Get(key), "a name");
  return Get(key).AsString(key);
}

const Json::Array& Config::List(std::string_view key, size_t size) const {
  const Json& value = Get(key);
  if (!value.is_array() || value.AsArray(key).size() != size) Refuse(key, value, Concat("a list of ", size, " values"));
  return value.AsArray(key);
}

}  // namespace lodger
