// A model's settings as its file spells them: config.json's members, or the keys of a GGUF file's architecture.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace lodger {

inline constexpr int64_t kMaxLayerCount = 1 << 12;

// A null counts as absent. Use it within BlamingFile, which blames the file for a value of the wrong kind.
class Settings {
 public:
  // Messages name the file `source`, and put `prefix` before each key.
  Settings(Json values, std::string source, std::string prefix = "")
      : values_(std::move(values)), source_(std::move(source)), prefix_(std::move(prefix)) {}

  const Json& values() const { return values_; }
  const std::string& source() const { return source_; }

  const Json* Given(std::string_view key) const { return values_.Given(key); }
  Json ValueOr(std::string_view key, Json otherwise = {}) const;
  void Set(std::string_view key, Json value) { values_.Set(key, std::move(value)); }
  // For another spelling, which prevails if it is given.
  void Rename(std::string_view from, std::string_view to);

  std::optional<int64_t> Integer(std::string_view key) const;         // one value, or the same for each layer
  int64_t Count(std::string_view key, int64_t most = 1 << 30) const;  // required, and at least 1
  std::optional<double> Real(std::string_view key) const;
  bool Flag(std::string_view key, bool otherwise = false) const;
  std::string Name(std::string_view key, std::string_view otherwise) const;
  // Required. Takes whole numbers or booleans, for each layer or one for all.
  std::vector<int64_t> PerLayer(std::string_view key, int64_t layers) const;
  // A list, which may be absent. As in Transformers, a number that no layer has means nothing.
  std::vector<int64_t> LayerNumbers(std::string_view key, int64_t layers) const;

  [[noreturn]] void Refuse(std::string_view key, std::string_view how) const;  // kUnsupported
  // Refuses each key of the JSON object `neutral` that is given with another value than there.
  void RefuseUnless(std::string_view neutral) const;

 private:
  std::string Full(std::string_view key) const { return Concat(prefix_, key); }
  const Json& Required(std::string_view key) const;

  Json values_;
  std::string source_;
  std::string prefix_;
};

// Equality in which 1 is 1.0, the order of members is free, and null is 0, false or empty.
bool SameSetting(const Json& a, const Json& b);

// Fit for a message.
std::string ShownSetting(const Json& value);

}  // namespace lodger
