// A JSON Schema that has been checked. docs/structured-output.md says what is enforced.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace lodger::grammar {

class Budget;
struct SchemaDocument;

enum class Kind : uint8_t { kNull, kBoolean, kNumber, kString, kArray, kObject };

// Immutable, and cheap to copy. It keeps no reference to the JSON that it was made from. Each call has a budget of its
// own, and also charges its work to `total`, if there is one, which bounds the work on many schemas.
class Schema {
 public:
  struct Property;

  // Throws kInvalidArgument, kUnsupported or kLimit, with `name` and the path. That no value fits, or that keywords
  // cannot be enforced together, shows only in Builder::Value.
  Schema(const Json& schema, std::string_view name, Budget* total = nullptr);

  // As if it also said "type": "object". Throws if it allows no object.
  Schema OnlyObjects(Budget* total = nullptr) const;
  // With no keys at the top but the declared ones, unless it has additionalProperties or patternProperties.
  Schema Closed() const;

  // Those at the top that can have a value, in order. Throws kUnsupported for a union of objects.
  std::vector<Property> Properties(Budget* total = nullptr) const;
  bool Allows(Kind kind, Budget* total = nullptr) const;
  bool Accepts(const Json& value) const;

 private:
  friend class Builder;

  Schema(std::shared_ptr<const SchemaDocument> document, std::vector<uint32_t> nodes)
      : document_(std::move(document)), nodes_(std::move(nodes)) {}
  Schema With(uint32_t node) const;

  std::shared_ptr<const SchemaDocument> document_;
  std::vector<uint32_t> nodes_;  // a value must satisfy each
};

struct Schema::Property {
  std::string name;
  bool required;
  Schema schema;
};

}  // namespace lodger::grammar
