#include "base/json.h"

#include <cmath>

#include "base/utf8.h"

namespace lodger {
namespace {

void DumpString(std::string& out, std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  out += '"';
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text, at);
    at += next.size;
    if (next.code == '\n') {
      out += "\\n";
    } else if (next.code < 0x20) {
      out += Concat("\\u00", kHex[next.code >> 4], kHex[next.code & 15]);
    } else {
      if (next.code == '"' || next.code == '\\') out += '\\';
      AppendUtf8(out, next.code);
    }
  }
  out += '"';
}

std::string DumpReal(double value) {
  if (!std::isfinite(value)) return "null";
  const std::string text = Concat(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace

Json::Json() = default;
Json::Json(std::nullptr_t) {}
Json::Json(bool value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(BigInteger value) : value_(std::move(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}
// If the variant's own copy constructor runs out of memory, GCC 12's library destroys a value that was never made.
Json::Json(const Json& other)
    : value_(std::visit([](const auto& value) { return decltype(value_)(value); }, other.value_)) {}
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

bool Json::operator==(const Json& other) const { return value_ == other.value_; }

std::string_view Json::kind_name() const {
  if (is_null()) return "null";
  if (is_bool()) return "a boolean";
  if (is_number()) return "a number";
  if (is_string()) return "a string";
  return is_array() ? "an array" : "an object";
}

template <class T>
const T& Json::As(std::string_view what, std::string_view expected) const {
  const T* value = std::get_if<T>(&value_);
  if (value == nullptr) {
    Fail(ErrorCode::kInvalidArgument, what, " must be ", expected, ", not ",
         is_number() ? Dump() : std::string(kind_name()), ".");
  }
  return *value;
}

bool Json::AsBool(std::string_view what) const { return As<bool>(what, "true or false"); }
const std::string& Json::AsString(std::string_view what) const { return As<std::string>(what, "a string"); }
const Json::Array& Json::AsArray(std::string_view what) const { return As<Array>(what, "an array"); }
const Json::Object& Json::AsObject(std::string_view what) const { return As<Object>(what, "an object"); }

int64_t Json::AsInteger(std::string_view what) const {
  constexpr double kExactLimit = 0x1p53;
  if (const double* real = std::get_if<double>(&value_)) {
    if (std::fabs(*real) <= kExactLimit && *real == std::trunc(*real)) return static_cast<int64_t>(*real);
  }
  if (is_big_integer()) {
    Fail(ErrorCode::kInvalidArgument, what, " must be from ", INT64_MIN, " to ", INT64_MAX, ", not ", Dump(), ".");
  }
  return As<int64_t>(what, "a whole number that fits in 64 bits");
}

double Json::AsNumber(std::string_view what) const {
  if (const auto* big = std::get_if<BigInteger>(&value_)) return big->nearest;
  return is_integer() ? static_cast<double>(std::get<int64_t>(value_)) : As<double>(what, "a number");
}

const Json* Json::Find(std::string_view key) const {
  if (!is_object()) return nullptr;
  for (const Member& member : std::get<Object>(value_)) {
    if (member.first == key) return &member.second;
  }
  return nullptr;
}

const Json* Json::Given(std::string_view key) const {
  const Json* value = Find(key);
  return value != nullptr && !value->is_null() ? value : nullptr;
}

void Json::Set(std::string_view key, Json value) {
  if (is_null()) value_ = Object();
  auto& members = std::get<Object>(value_);
  for (Member& member : members) {
    if (member.first == key) {
      member.second = std::move(value);
      return;
    }
  }
  members.emplace_back(key, std::move(value));
}

std::string Json::Dump() const {
  std::string out;
  DumpTo(out);
  return out;
}

void Json::DumpTo(std::string& out) const {
  if (const auto* text = std::get_if<std::string>(&value_)) {
    DumpString(out, *text);
  } else if (const auto* items = std::get_if<Array>(&value_)) {
    out += '[';
    for (const Json& item : *items) {
      if (&item != items->data()) out += ',';
      item.DumpTo(out);
    }
    out += ']';
  } else if (const auto* members = std::get_if<Object>(&value_)) {
    out += '{';
    for (const Member& member : *members) {
      if (&member != members->data()) out += ',';
      DumpString(out, member.first);
      out += ':';
      member.second.DumpTo(out);
    }
    out += '}';
  } else if (is_integer()) {
    out += std::to_string(std::get<int64_t>(value_));
  } else if (is_big_integer()) {
    out += std::get<BigInteger>(value_).digits;
  } else if (is_real()) {
    out += DumpReal(std::get<double>(value_));
  } else if (is_bool()) {
    out += std::get<bool>(value_) ? "true" : "false";
  } else {
    out += "null";
  }
}

}  // namespace lodger
