#include "base/option_reader.h"

#include <algorithm>

namespace lodger {
namespace {

template <class T>
T InRange(T value, std::string_view key, T low, T high) {
  if (value >= low && value <= high) return value;
  Fail(ErrorCode::kInvalidArgument, Quoted(key), " must be from ", low, " to ", high, ", not ", value, ".");
}

}  // namespace

OptionReader::OptionReader(const Json& options, std::string_view what) : options_(options), what_(what) {
  options.AsObject(what);
}

const Json* OptionReader::Take(std::string_view key) {
  known_.push_back(key);
  return options_.Given(key);
}

std::optional<bool> OptionReader::Bool(std::string_view key) {
  const Json* value = Take(key);
  return value != nullptr ? std::optional(value->AsBool(Quoted(key))) : std::nullopt;
}

std::optional<std::string> OptionReader::String(std::string_view key) {
  const Json* value = Take(key);
  return value != nullptr ? std::optional(value->AsString(Quoted(key))) : std::nullopt;
}

std::optional<int64_t> OptionReader::Integer(std::string_view key, int64_t low, int64_t high) {
  const Json* value = Take(key);
  return value != nullptr ? std::optional(InRange(value->AsInteger(Quoted(key)), key, low, high)) : std::nullopt;
}

std::optional<double> OptionReader::Number(std::string_view key, double low, double high) {
  const Json* value = Take(key);
  return value != nullptr ? std::optional(InRange(value->AsNumber(Quoted(key)), key, low, high)) : std::nullopt;
}

void OptionReader::RefuseOthers() const {
  for (const auto& [key, value] : options_.AsObject(what_)) {
    if (std::find(known_.begin(), known_.end(), key) != known_.end()) continue;
    Fail(ErrorCode::kInvalidArgument, what_, " cannot have the key ", Quoted(key),
         ". Check its spelling against docs/options.md.");
  }
}

}  // namespace lodger
