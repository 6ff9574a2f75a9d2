// The key-value part of a GGUF file. It sees no tensors, so the tokenizer may read it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace lodger {

// Values are views into the mapped file. A getter gives nothing if the key is absent, takes any integer width or
// sign for an integer and any number for a real, and throws kBadModel, naming the key, for a value of another kind.
class Metadata {
 public:
  virtual ~Metadata() = default;

  virtual bool Has(std::string_view key) const = 0;
  virtual std::optional<bool> Bool(std::string_view key) const = 0;
  virtual std::optional<int64_t> Integer(std::string_view key) const = 0;
  virtual std::optional<double> Real(std::string_view key) const = 0;
  virtual std::optional<std::string_view> String(std::string_view key) const = 0;

  // A single value counts as an array of one.
  virtual std::optional<std::vector<int64_t>> Integers(std::string_view key) const = 0;
  virtual std::optional<std::vector<float>> Reals(std::string_view key) const = 0;
  virtual std::optional<std::vector<std::string_view>> Strings(std::string_view key) const = 0;
};

}  // namespace lodger
