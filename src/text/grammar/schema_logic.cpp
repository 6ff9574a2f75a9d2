#include "text/grammar/schema_logic.h"

#include <unordered_map>

namespace lodger::grammar {

Conjunction SchemaLogic::Simplified(const Conjunction& nodes) {
  Conjunction simple;
  for (NodeId id : nodes) {
    expressions_.budget().Spend(simple.size() + 8);
    for (; !(*this)[id].constrains && (*this)[id].all.size() == 1; id = (*this)[id].all[0])
      expressions_.budget().Spend(1);
    const bool says_nothing = !(*this)[id].constrains && (*this)[id].all.empty();
    if (!says_nothing && std::ranges::find(simple, id) == simple.end()) simple.push_back(id);
  }
  return simple;
}

void SchemaLogic::Include(Case& one, NodeId id) const {
  const SchemaNode& node = (*this)[id];
  one.nodes.push_back(id);
  one.kinds &= node.kinds;
  if (node.values && (one.values == nullptr || node.values->size() < one.values->size())) one.values = &*node.values;
  one.numbers.Narrow(node.numbers);
  one.length.Narrow(node.length);
  one.items.Narrow(node.items);
  one.members.Narrow(node.members);
  one.first_items = std::max(one.first_items, node.first_items.size());
  if (node.negated) one.excluded.push_back({*node.negated, id});
}

std::vector<Case> SchemaLogic::Cases(const Conjunction& nodes, Reading reading, const Case& base) {
  struct Unfinished {
    Case one;
    std::vector<NodeId> to_do;  // the last first
  };
  std::vector<Case> cases;
  std::vector<Unfinished> stack = {{base, {nodes.rbegin(), nodes.rend()}}};
  expressions_.budget().Spend(base.nodes.size() + base.excluded.size() / 4 + 64);
  while (!stack.empty()) {
    auto& [one, to_do] = stack.back();
    if (to_do.empty()) {
      cases.push_back(std::move(one));
      stack.pop_back();
      continue;
    }
    const NodeId id = to_do.back();
    const SchemaNode& node = (*this)[id];
    to_do.pop_back();
    expressions_.budget().Spend(one.nodes.size() / 8 + 8);
    if ((node.tightens && reading == Reading::kLoose) || std::ranges::find(one.nodes, id) != one.nodes.end()) continue;
    Include(one, id);
    to_do.insert(to_do.end(), node.all.rbegin(), node.all.rend());
    if (node.any.empty() || one.kinds == 0) continue;

    const Unfinished fork = std::move(stack.back());
    stack.pop_back();
    for (size_t taken = node.any.size(); taken-- > 0;) {
      Unfinished& branch = stack.emplace_back(fork);
      branch.to_do.push_back(node.any[taken]);
      for (size_t other = 0; node.exactly_one && reading == Reading::kStrict && other < node.any.size(); ++other) {
        if (other != taken) branch.one.excluded.push_back({node.any[other], id});
      }
      expressions_.budget().Spend(branch.one.nodes.size() + 2 * branch.one.excluded.size() + branch.to_do.size() + 256);
    }
  }
  return cases;
}

Expr SchemaLogic::TextOf(uint32_t index, Reading reading) {
  Expr& known = texts_[2 * index + static_cast<size_t>(reading)];
  if (known != kUnbounded) return known;
  const TextCondition& text = document_.texts[index];
  if (!text.is_format) return known = text.pattern.Anywhere(expressions_, reading);
  // Most validators check no format unless they are asked to.
  return known = reading == Reading::kLoose ? kAnyText : text.pattern.Whole(expressions_);
}

Expr SchemaLogic::StringsOf(const Case& one, Reading reading) {
  std::vector<Expr> conditions;
  Counts length = one.length;
  for (const NodeId id : one.nodes) {
    for (const uint32_t index : (*this)[id].texts) {
      conditions.push_back(TextOf(index, reading));
      if (reading == Reading::kStrict) length.Narrow({0, document_.texts[index].max_length});
    }
  }
  return expressions_.Length(expressions_.And(conditions), length.min, length.max);
}

Conjunction SchemaLogic::ItemOf(const Case& one, size_t index) const {
  Conjunction schemas;
  for (const NodeId id : one.nodes) schemas.push_back((*this)[id].Item(index));
  return schemas;
}

void SchemaLogic::AddSchemasOfProperty(const SchemaNode& node, std::string_view name, Reading reading,
                                       Conjunction& schemas) {
  expressions_.budget().Spend(node.pattern_properties.size() + 8);
  const auto declared = node.properties.find(name);
  bool covered = declared != node.properties.end();
  if (covered) schemas.push_back(declared->second);
  for (const auto& [text, schema] : node.pattern_properties) {
    if (expressions_.Matches(TextOf(text, Opposite(reading)), name)) schemas.push_back(schema);
    covered = covered || expressions_.Matches(TextOf(text, reading), name);
  }
  if (!covered && node.other_properties) schemas.push_back(*node.other_properties);
}

Conjunction SchemaLogic::PropertyOf(const Case& one, std::string_view name, Reading reading) {
  Conjunction schemas;
  for (const NodeId id : one.nodes) AddSchemasOfProperty((*this)[id], name, reading, schemas);
  return schemas;
}

Conjunction SchemaLogic::PropertyNamesOf(const Case& one) const {
  Conjunction schemas;
  for (const NodeId id : one.nodes) {
    if ((*this)[id].property_names != kAnyValue) schemas.push_back((*this)[id].property_names);
  }
  return schemas;
}

std::vector<DeclaredKey> SchemaLogic::KeysOf(const Case& one) {
  std::vector<DeclaredKey> keys;
  std::unordered_map<std::string_view, size_t> places;
  for (const bool required : {false, true}) {
    for (const NodeId id : one.nodes) {
      for (const std::string& name : required ? (*this)[id].required : (*this)[id].property_order) {
        expressions_.budget().Spend(name.size() / 8 + 16);
        const auto [place, fresh] = places.try_emplace(name, keys.size());
        if (fresh) keys.push_back({name, required});
        keys[place->second].required = required;
      }
    }
  }
  return keys;
}

Kinds SchemaLogic::PossibleKinds(const Conjunction& nodes, int depth, const Case& base) {
  Kinds kinds = 0;
  for (const Case& one : Cases(nodes, Reading::kLoose, base)) kinds |= PossibleKindsOf(one, depth);
  return kinds;
}

bool SchemaLogic::IsImpossible(const Conjunction& nodes, int depth) {
  const std::pair key(Simplified(nodes), depth);
  if (const auto known = impossible_.find(key); known != impossible_.end()) return known->second;
  const bool impossible = PossibleKinds(key.first, depth) == 0;
  return impossible_[key] = impossible;
}

Kinds SchemaLogic::PossibleKindsOf(const Case& one, int depth) {
  Kinds kinds = one.kinds;
  if (kinds != 0 && one.values != nullptr) {
    kinds = 0;
    for (const Json* value : ValidValues(one, Reading::kLoose)) kinds |= KindOf(*value);
    return kinds;
  }
  if (!one.numbers.SpansAny(/*only_whole=*/true)) kinds &= ~kIntegers;
  if (!one.numbers.SpansAny(/*only_whole=*/false)) kinds &= ~kFractions;
  if ((kinds & kStrings) != 0 && !expressions_.MatchesSome(StringsOf(one, Reading::kLoose))) kinds &= ~kStrings;
  if (one.items.min > one.items.max) kinds &= ~kArrays;
  if (one.members.min > one.members.max) kinds &= ~kObjects;
  if (depth == 0) return kinds;
  for (size_t index = 0; (kinds & kArrays) != 0 && index < one.items.min && index <= one.first_items; ++index) {
    if (IsImpossible(ItemOf(one, index), depth - 1)) kinds &= ~kArrays;
  }
  if ((kinds & kObjects) == 0) return kinds;
  for (const NodeId id : one.nodes) {
    for (const std::string& name : (*this)[id].required) {
      if (IsImpossible(PropertyOf(one, name, Reading::kLoose), depth - 1)) return kinds & ~kObjects;
    }
  }
  return kinds;
}

}  // namespace lodger::grammar
