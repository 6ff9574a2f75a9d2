// A JSON Schema, checked and with its references followed: a graph of subschemas.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/grammar/numerals.h"
#include "text/grammar/pattern.h"

namespace lodger::grammar {

// Kinds of value, as bits.
using Kinds = uint8_t;
inline constexpr Kinds kNulls = 1;
inline constexpr Kinds kBooleans = 2;
inline constexpr Kinds kIntegers = 4;
inline constexpr Kinds kFractions = 8;  // a schema that allows these allows integers too
inline constexpr Kinds kNumbers = kIntegers | kFractions;
inline constexpr Kinds kStrings = 16;
inline constexpr Kinds kArrays = 32;
inline constexpr Kinds kObjects = 64;
inline constexpr Kinds kAllKinds = 127;

Kinds KindOf(const Json& value);
// A text that two values share just when JSON Schema calls them equal.
std::string Fingerprint(const Json& value);

struct Counts {
  uint32_t min = 0;
  uint32_t max = kUnbounded;

  void Narrow(Counts other) { *this = {std::max(min, other.min), std::min(max, other.max)}; }
  bool Spans(size_t count) const { return min <= count && count <= max; }
  bool operator==(const Counts&) const = default;
};

using NodeId = uint32_t;
using Conjunction = std::vector<NodeId>;  // a value must satisfy each

// Every document begins with these.
inline constexpr NodeId kAnyValue = 0;
inline constexpr NodeId kOnlyObjects = 1;
inline constexpr NodeId kNoStrings = 2;
inline constexpr NodeId kNoUnaskedKeys = 3;  // a mark for the compiler, which says nothing about validity
inline constexpr NodeId kRootNode = 4;

struct SchemaNode {
  NodeId parent = kRootNode;
  std::string step;         // of the path, from the parent's
  bool constrains = false;  // by anything but `all`
  bool tightens = false;    // it is not in the schema: output keeps to it, but valid values need not

  Kinds kinds = kAllKinds;
  std::optional<std::vector<Json>> values;
  std::vector<std::string> fingerprints;  // of the values, sorted
  NumberRange numbers;

  Counts length;
  std::vector<uint32_t> texts;  // indexes in the document's

  std::vector<NodeId> first_items;
  NodeId other_items = kAnyValue;
  Counts items;
  bool unique_items = false;

  std::vector<std::string> property_order;
  std::map<std::string, NodeId, std::less<>> properties;
  std::vector<std::pair<uint32_t, NodeId>> pattern_properties;
  std::optional<NodeId> other_properties;
  NodeId property_names = kAnyValue;
  std::vector<std::string> required;
  Counts members;

  std::vector<NodeId> all;  // $ref, allOf, and a node for each of anyOf and oneOf
  std::vector<NodeId> any;
  bool exactly_one = false;
  std::optional<NodeId> negated;

  NodeId Item(size_t index) const { return index < first_items.size() ? first_items[index] : other_items; }
  // The kinds of which every value is valid, as far as that shows at a glance.
  Kinds WholeKinds() const;
};

// A pattern or a format.
struct TextCondition {
  Pattern pattern;
  bool is_format;
  uint32_t max_length;
};

struct SchemaDocument {
  static constexpr size_t kMaxNodes = 100'000;

  // Throws with the path of what is invalid or cannot be enforced.
  SchemaDocument(const Json& schema, std::string_view schema_name);

  // As in "schema#/properties/age".
  std::string PathOf(NodeId id) const;

  std::string name;
  std::deque<SchemaNode> nodes;
  std::vector<TextCondition> texts;
  size_t cost = 0;  // of reading it, in a Budget's steps
};

}  // namespace lodger::grammar
