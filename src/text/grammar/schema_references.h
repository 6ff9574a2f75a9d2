// Finds what a "$ref" points to, within its own document. Nothing is ever fetched.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "base/json.h"

namespace lodger::grammar {

// "/" and `key`, as a JSON Pointer writes it.
std::string PointerStep(std::string_view key);
// Whether a subschema has an "$id", against which the references inside it would be resolved.
bool StartsResource(const Json& schema);

class References {
 public:
  struct Target {
    const Json* schema;
    std::string pointer;
    bool in_resource = false;
  };

  explicit References(const Json& root) : root_(root) {}

  // Throws an error that goes on from the path of the "$ref".
  Target Find(std::string_view reference);

 private:
  const Json* Child(const Json& parent, std::string_view key);
  void FindAnchors();

  const Json& root_;
  std::unordered_map<const Json*, std::unordered_map<std::string_view, const Json*>> members_;
  std::unordered_map<std::string, Target> anchors_;
};

}  // namespace lodger::grammar
