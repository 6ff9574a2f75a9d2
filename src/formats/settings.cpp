#include "formats/settings.h"

#include <algorithm>
#include <cmath>

#include "formats/diagnosis.h"

namespace lodger {
namespace {

bool IsBlank(const Json& value) {
  if (value.is_number()) return value.AsNumber("") == 0;
  return value.is_null() || value == Json(false) || value == Json(Json::Array()) || value == Json(Json::Object());
}

bool MembersAgree(const Json& a, const Json& b) {
  const Json::Object& members = a.AsObject("");
  return std::all_of(members.begin(), members.end(), [&](const Json::Member& member) {
    const Json* other = b.Find(member.first);
    return other != nullptr ? SameSetting(member.second, *other) : IsBlank(member.second);
  });
}

}  // namespace

Json Settings::ValueOr(std::string_view key, Json otherwise) const {
  if (const Json* value = Given(key)) return *value;
  return otherwise;
}

void Settings::Rename(std::string_view from, std::string_view to) {
  if (const Json* value = Given(from)) Set(to, *value);
  Set(from, nullptr);
}

const Json& Settings::Required(std::string_view key) const {
  const Json* value = Given(key);
  if (value == nullptr) FailDamaged(source_, Concat("it does not give ", key));
  return *value;
}

std::optional<int64_t> Settings::Integer(std::string_view key) const {
  const Json* value = Given(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_array()) return value->AsInteger(Full(key));
  const Json::Array& values = value->AsArray("");
  if (values.empty()) FailDamaged(source_, Concat(Full(key), " is an empty array"));
  for (const Json& each : values) {
    if (each != values.front()) Refuse(key, "differs from layer to layer");
  }
  return values.front().AsInteger(Full(key));
}

int64_t Settings::Count(std::string_view key, int64_t most) const {
  Required(key);
  const int64_t count = Integer(key).value_or(0);
  if (count < 1 || count > most) {
    FailDamaged(source_, Concat(Full(key), " is ", count, ", but must be from 1 to ", Grouped(most)));
  }
  return count;
}

std::optional<double> Settings::Real(std::string_view key) const {
  if (Given(key) == nullptr) return std::nullopt;
  const double value = Required(key).AsNumber(Full(key));
  if (!std::isfinite(value)) FailDamaged(source_, Concat(Full(key), " is ", value));
  return value;
}

bool Settings::Flag(std::string_view key, bool otherwise) const { return ValueOr(key, otherwise).AsBool(Full(key)); }

std::string Settings::Name(std::string_view key, std::string_view otherwise) const {
  return ValueOr(key, otherwise).AsString(Full(key));
}

std::vector<int64_t> Settings::PerLayer(std::string_view key, int64_t layers) const {
  const Json& given = Required(key);
  if (given.is_array() && std::ssize(given.AsArray("")) < layers) {
    FailDamaged(source_, Concat(Full(key), " has ", given.AsArray("").size(), " values for ", layers, " layers"));
  }
  std::vector<int64_t> values(layers);
  for (int64_t i = 0; i < layers; ++i) {
    const Json& value = given.is_array() ? given.AsArray("")[i] : given;
    values[i] = value.is_bool() ? static_cast<int64_t>(value.AsBool("")) : value.AsInteger(Full(key));
  }
  return values;
}

std::vector<int64_t> Settings::LayerNumbers(std::string_view key, int64_t layers) const {
  std::vector<int64_t> numbers;
  const Json list = ValueOr(key, Json::Array());
  for (const Json& entry : list.AsArray(key)) {
    const int64_t number = entry.AsInteger(key);
    if (number >= 0 && number < layers) numbers.push_back(number);
  }
  return numbers;
}

void Settings::Refuse(std::string_view key, std::string_view how) const {
  Fail(ErrorCode::kUnsupported, "In ", source_, ", ", Full(key), " ", how, ". Lodger cannot run such a model.");
}

void Settings::RefuseUnless(std::string_view neutral) const {
  const Json parsed = Json::Parse(neutral, "The neutral settings");
  for (const auto& [key, usual] : parsed.AsObject("")) {
    const Json* value = Given(key);
    if (value != nullptr && !SameSetting(*value, usual)) Refuse(key, "is " + ShownSetting(*value));
  }
}

bool SameSetting(const Json& a, const Json& b) {
  if (a.is_number() && b.is_number()) return a.AsNumber("") == b.AsNumber("");
  if (a.is_object() && b.is_object()) return MembersAgree(a, b) && MembersAgree(b, a);
  return a == b || (IsBlank(a) && IsBlank(b));
}

std::string ShownSetting(const Json& value) {
  if (value.is_string()) return Quoted(value.AsString(""));
  return value.is_array() || value.is_object() || value.is_big_integer() ? Quoted(value.Dump()) : value.Dump();
}

}  // namespace lodger
