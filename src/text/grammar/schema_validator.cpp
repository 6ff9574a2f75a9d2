// Whether a given value is valid, which decides what is left of an enum beside other keywords.
#include "text/grammar/schema_logic.h"

namespace lodger::grammar {

bool SchemaLogic::Accepts(const Conjunction& nodes, const Json& value, Reading reading) {
  return std::ranges::all_of(nodes, [&](NodeId id) { return Satisfies(id, value, reading, 0); });
}

std::vector<const Json*> SchemaLogic::ValidValues(const Case& one, Reading reading) {
  std::vector<const Json*> valid;
  for (const Json& value : *one.values) {
    const auto holds = [&](NodeId id) { return SatisfiesOwn((*this)[id], value, reading, 0); };
    const auto excludes = [&](const Case::Exclusion& other) {
      return Satisfies(other.node, value, Opposite(reading), 0);
    };
    if (std::ranges::all_of(one.nodes, holds) && std::ranges::none_of(one.excluded, excludes)) valid.push_back(&value);
  }
  return valid;
}

bool SchemaLogic::Satisfies(NodeId id, const Json& value, Reading reading, int depth) {
  if (depth > kMaxDepth) {
    Fail(ErrorCode::kLimit, "Checking a value against ", document_.name, " goes more than ", kMaxDepth,
         " subschemas deep.");
  }
  const SchemaNode& node = (*this)[id];
  if (node.tightens && reading == Reading::kLoose) return true;
  if (!SatisfiesOwn(node, value, reading, depth)) return false;
  for (const NodeId part : node.all) {
    if (!Satisfies(part, value, reading, depth + 1)) return false;
  }
  if (node.negated && Satisfies(*node.negated, value, Opposite(reading), depth + 1)) return false;
  size_t taken = 0;
  while (taken < node.any.size() && !Satisfies(node.any[taken], value, reading, depth + 1)) ++taken;
  for (size_t other = 0; node.exactly_one && other < node.any.size() && taken < node.any.size(); ++other) {
    if (other == taken || !Satisfies(node.any[other], value, Opposite(reading), depth + 1)) continue;
    if (reading == Reading::kStrict || Satisfies(node.any[taken], value, Reading::kStrict, depth + 1)) return false;
  }
  return node.any.empty() || taken < node.any.size();
}

[[gnu::noinline]] bool SchemaLogic::SatisfiesAsWhole(const SchemaNode& node, const Json& value, Reading reading) {
  if ((node.kinds & KindOf(value)) == 0) return false;
  if (node.values) {
    const std::string fingerprint = Fingerprint(value);
    expressions_.budget().Spend(fingerprint.size());
    if (!std::ranges::binary_search(node.fingerprints, fingerprint)) return false;
  }
  if (value.is_number()) {
    const Decimal number(value);
    // Validators that divide in floating point differ on fractions.
    const auto divides = [&](const Divisor& by) {
      return by.Divides(number) || (reading == Reading::kLoose && by.exponent < 0);
    };
    return node.numbers.Spans(number) && std::ranges::all_of(node.numbers.divisors, divides);
  }
  if (value.is_string()) {
    const std::string& text = value.AsString("");
    expressions_.budget().Spend(text.size() / 4);
    const auto length =
        static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
    return node.length.Spans(length) && std::ranges::all_of(node.texts, [&](uint32_t index) {
             return expressions_.Matches(TextOf(index, reading), text) &&
                    (reading == Reading::kLoose || length <= document_.texts[index].max_length);
           });
  }
  if (!value.is_array() || !node.unique_items) return true;
  std::vector<std::string> fingerprints;
  for (const Json& item : value.AsArray("")) {
    expressions_.budget().Spend(fingerprints.emplace_back(Fingerprint(item)).size());
  }
  SortUnique(fingerprints);
  return fingerprints.size() == value.AsArray("").size();
}

bool SchemaLogic::SatisfiesOwn(const SchemaNode& node, const Json& value, Reading reading, int depth) {
  expressions_.budget().Spend(8);
  if (!node.constrains) return true;
  if (!SatisfiesAsWhole(node, value, reading)) return false;
  if (value.is_object()) return SatisfiesAsObject(node, value, reading, depth);
  if (!value.is_array()) return true;
  const Json::Array& items = value.AsArray("");
  for (size_t index = 0; index < items.size(); ++index) {
    if (!Satisfies(node.Item(index), items[index], reading, depth + 1)) return false;
  }
  return node.items.Spans(items.size());
}

bool SchemaLogic::SatisfiesAsObject(const SchemaNode& node, const Json& value, Reading reading, int depth) {
  const Json::Object& members = value.AsObject("");
  expressions_.budget().Spend(members.size() * node.required.size());
  for (const std::string& name : node.required) {
    if (value.Find(name) == nullptr) return false;
  }
  Conjunction schemas;
  for (const auto& [name, member] : members) {
    if (!Satisfies(node.property_names, name, reading, depth + 1)) return false;
    schemas.clear();
    AddSchemasOfProperty(node, name, reading, schemas);
    for (const NodeId schema : schemas) {
      if (!Satisfies(schema, member, reading, depth + 1)) return false;
    }
  }
  return node.members.Spans(members.size());
}

}  // namespace lodger::grammar
