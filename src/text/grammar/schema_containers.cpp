// The rules of arrays and objects.
#include <unordered_set>

#include "base/utf8.h"
#include "text/grammar/schema_compiler.h"

namespace lodger::grammar {
namespace {

uint32_t Minus(uint32_t count, size_t taken) {
  return count == kUnbounded ? count : count - static_cast<uint32_t>(std::min<size_t>(count, taken));
}

}  // namespace

Rule SchemaCompiler::CompileArray(const Case& one) {
  const auto [min, max] = one.items;
  if (min > max) return Noted(kNoMatch, "its \"minItems\" is above its \"maxItems\"");
  const auto unique = std::ranges::find_if(one.nodes, [this](NodeId id) { return logic_[id].unique_items; });
  if (unique != one.nodes.end() && max > 1) return CompileSet(one, *unique);

  const size_t fixed = std::min<size_t>(one.first_items, max);
  Rule rest = kNoMatch;  // the items from some place on, and at least one
  if (fixed < max)
    rest = syntax_.List(RuleOf(logic_.ItemOf(one, fixed), fixed < min), Minus(min, fixed), Minus(max, fixed));
  for (size_t index = fixed; index-- > 0;) {
    const Rule more = grammar_.Sequence({syntax_.comma(), rest});
    rest = grammar_.Sequence(
        {RuleOf(logic_.ItemOf(one, index), index < min), index + 1 < min ? more : grammar_.Optional(more)});
  }
  return syntax_.Array(rest, min == 0);
}

// Items that come in a fixed order cannot repeat.
Rule SchemaCompiler::CompileSet(const Case& one, NodeId unique) {
  const auto values = one.first_items == 0 ? ListValues(logic_.ItemOf(one, 0), kAllKinds) : std::nullopt;
  if (!values) {
    Fail(ErrorCode::kUnsupported, document_.PathOf(unique), unique == kRootNode ? "#" : "",
         "/uniqueItems can be enforced only for the values of an \"enum\". Remove it (use a list, not a set).");
  }
  std::vector<Slot> slots;
  for (const Json* value : *values) slots.push_back({syntax_.Constant(*value), false});
  return syntax_.Array(InOrder(slots, kNoMatch, one.items), one.items.min == 0);
}

Rule SchemaCompiler::CompileObject(const Case& one) {
  std::vector<DeclaredKey> keys = logic_.KeysOf(one);
  const Conjunction names = logic_.PropertyNamesOf(one);
  const auto listed = names.empty() ? std::nullopt : ListValues(names, kStrings);
  if (listed) {
    std::unordered_set<std::string_view> declared;
    for (const DeclaredKey& key : keys) declared.insert(key.name);
    for (const Json* name : *listed) {
      if (!declared.contains(name->AsString(""))) keys.push_back({name->AsString(""), false});
    }
  }
  if (syntax_.dialect().sorted_keys) {
    std::ranges::stable_sort(keys, {}, [](const DeclaredKey& key) { return AsciiLower(key.name); });
  }

  std::vector<Slot> slots;
  uint32_t required_count = 0;
  for (const auto& [name, required] : keys) {
    if (!names.empty() && !logic_.Accepts(names, name, Reading::kStrict)) {
      if (required) return Noted(kNoMatch, "its \"propertyNames\" rules out a required property");
      continue;
    }
    const Rule value = RuleOf(logic_.PropertyOf(one, name, Reading::kStrict), required);
    slots.push_back({grammar_.Sequence({syntax_.DeclaredKey(name), value}), required});
    required_count += required ? 1 : 0;
  }
  const Rule other = listed ? kNoMatch : OtherMember(one, keys);
  if (other != kNoMatch && one.members.min > slots.size() + 1 && one.members.min <= one.members.max) {
    entries_[current_].beyond_reach = true;
  }
  return syntax_.Object(InOrder(slots, other, one.members), one.members.min == 0 && required_count == 0);
}

// A member whose key is not declared. The keys are split by the patterns that they match, since those decide the value.
Rule SchemaCompiler::OtherMember(const Case& one, const std::vector<DeclaredKey>& keys) {
  const auto asks = [this](NodeId id) { return logic_[id].other_properties || !logic_[id].pattern_properties.empty(); };
  const bool closed = std::ranges::find(one.nodes, kNoUnaskedKeys) != one.nodes.end();
  if (closed && std::ranges::none_of(one.nodes, asks)) return kNoMatch;

  struct Region {
    Expr names;
    Conjunction schemas;
    bool matched = false;  // by a pattern of the node in hand
  };
  std::vector<Region> regions = {{kAnyText, {}}};
  for (const NodeId id : one.nodes) {
    for (const auto& [text, schema] : logic_[id].pattern_properties) {
      std::vector<Region> split;
      for (Region& region : regions) {
        out_.budget().Spend(region.schemas.size() + 256);
        Region inside = {out_.And({region.names, logic_.TextOf(text, Reading::kStrict)}), region.schemas, true};
        inside.schemas.push_back(schema);
        region.names = out_.And({region.names, out_.Not(logic_.TextOf(text, Reading::kLoose))});
        if (out_.MatchesSome(inside.names)) split.push_back(std::move(inside));
        if (out_.MatchesSome(region.names)) split.push_back(std::move(region));
      }
      regions = std::move(split);
    }
    const NodeId other = logic_[id].other_properties.value_or(kAnyValue);
    std::erase_if(regions, [&](const Region& region) { return !region.matched && logic_[other].kinds == 0; });
    for (Region& region : regions) {
      if (!region.matched) region.schemas.push_back(other);
      region.matched = false;
    }
  }
  if (regions.empty()) return kNoMatch;

  std::vector<Expr> declared;
  declared.reserve(keys.size());
  for (const DeclaredKey& key : keys) declared.push_back(out_.Literal(key.name));
  const Expr undeclared = out_.And({out_.Not(out_.Or(declared)), StringsOf(logic_.PropertyNamesOf(one))});
  std::vector<Rule> members;
  for (const Region& region : regions) {
    const Rule key = syntax_.OtherKey(out_.And({region.names, undeclared}));
    if (key != kNoMatch) members.push_back(grammar_.Sequence({key, RuleOf(region.schemas, false)}));
  }
  return grammar_.Choice(std::move(members));
}

// One or more elements with their commas: some of the slots, and then any number of `other`. Since those could all be
// the same, they count as one towards the minimum.
Rule SchemaCompiler::InOrder(const std::vector<Slot>& slots, Rule other, Counts counts) {
  if (other == kNoMatch && counts.max >= slots.size()) counts.max = kUnbounded;
  // Counts above this one need not be told apart.
  const size_t top = std::min<size_t>(slots.size(), counts.max != kUnbounded ? counts.max : counts.min);
  // For each count so far, the elements from some slot on, and at least one.
  std::vector<Rule> from(top + 1);
  for (size_t count = 0; count <= top; ++count) {
    from[count] = count + 1 >= counts.min ? syntax_.List(other, 1, Minus(counts.max, count)) : kNoMatch;
  }
  bool more_required = false;
  for (size_t index = slots.size(); index-- > 0;) {
    const Slot& slot = slots[index];
    for (size_t count = 0; count <= std::min(top, index); ++count) {
      out_.budget().Spend(8);
      const Rule more = grammar_.Sequence({syntax_.comma(), from[std::min(count + 1, top)]});
      const bool may_stop = !more_required && count + 1 >= counts.min;
      const Rule taken = grammar_.Sequence({slot.rule, may_stop ? grammar_.Optional(more) : more});
      from[count] = grammar_.Choice({count < counts.max ? taken : kNoMatch, slot.required ? kNoMatch : from[count]});
    }
    more_required = more_required || slot.required;
  }
  return from[0];
}

}  // namespace lodger::grammar
