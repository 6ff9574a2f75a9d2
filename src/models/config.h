// Reads hyperparameters, blaming the model for any that is missing or out of range.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/json.h"

namespace lodger {

class Config {
 public:
  explicit Config(const Json& values) : values_(&values) {}

  bool Has(std::string_view key) const { return values_->Given(key) != nullptr; }
  bool IsOff(std::string_view key) const;  // absent or 0
  std::string_view FirstOf(std::string_view key, std::string_view other) const { return Has(key) ? key : other; }
  const Json& Get(std::string_view key) const;
  Config Section(std::string_view key) const { return Config(Get(key)); }

  int32_t Count(std::string_view key, int32_t most = INT32_MAX) const;  // at least 1
  int32_t CountOrZero(std::string_view key, int32_t most) const { return IsOff(key) ? 0 : Count(key, most); }
  double Positive(std::string_view key, std::optional<double> otherwise = std::nullopt) const;
  bool Flag(std::string_view key, bool otherwise) const;
  std::string_view Name(std::string_view key) const;
  const Json::Array& List(std::string_view key, size_t size) const;

 private:
  const Json* values_;
};

}  // namespace lodger
