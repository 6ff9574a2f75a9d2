// A fuzzer's input: several named parts in one string, each after a line "==> NAME <==".
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace lodger::fuzz {

struct Part {
  std::string name;
  std::string bytes;
};

struct Bundle {
  // Drops what precedes the first part, and any part whose name, as a path, could lead out of a folder.
  explicit Bundle(std::string_view input);

  std::string Bytes() const;
  const std::string* Find(std::string_view name) const;
  std::string Text(std::string_view name) const;  // empty if there is no such part
  Json Parsed(std::string_view name) const;       // null if there is none

  std::vector<Part> parts;
};

// Empty unless the text is a JSON object or array.
std::optional<Json> ContainerIn(std::string_view text);

}  // namespace lodger::fuzz
