#include "text/grammar/schema_compiler.h"

#include <unordered_set>

namespace lodger::grammar {

size_t SchemaCompiler::EntryOf(const Conjunction& nodes) {
  const auto [found, fresh] = indexes_.try_emplace(logic_.Simplified(nodes), entries_.size());
  if (fresh) entries_.push_back({found->first, grammar_.Declare()});
  return found->second;
}

Rule SchemaCompiler::RuleOf(const Conjunction& nodes, bool needed) {
  const size_t index = EntryOf(nodes);
  if (needed) entries_[current_].needs.push_back(index);
  return entries_[index].rule;
}

Rule SchemaCompiler::Compile(const Conjunction& nodes) {
  const Rule rule = RuleOf(nodes, false);
  for (; current_ < entries_.size(); ++current_) {
    const Entry& entry = entries_[current_];
    std::vector<Rule> ways;
    if (entry.nodes.empty()) {
      ways.push_back(syntax_.Any());
    } else {
      for (const Case& one : logic_.Cases(entry.nodes, Reading::kStrict)) ways.push_back(CompileCase(one));
    }
    grammar_.Define(entry.rule, grammar_.Choice(std::move(ways)));
  }
  return rule;
}

void SchemaCompiler::Note(std::string_view obstacle) {
  if (entries_[current_].obstacle.empty()) entries_[current_].obstacle = obstacle;
}

Rule SchemaCompiler::Noted(Rule rule, std::string_view obstacle) {
  if (rule == kNoMatch) Note(obstacle);
  return rule;
}

Rule SchemaCompiler::CompileCase(const Case& one) {
  std::vector<Rule> ways;
  if (one.values != nullptr) {
    for (const Json* value : logic_.ValidValues(one, Reading::kStrict)) ways.push_back(syntax_.Constant(*value));
    return Noted(grammar_.Choice(std::move(ways)), "no value of its \"enum\" or \"const\" fits its other keywords");
  }
  const Kinds kinds = KindsLeft(one);
  if (kinds == 0) Note("no type is left to it");
  if ((kinds & kNulls) != 0) ways.push_back(syntax_.Null());
  if ((kinds & kBooleans) != 0) ways.insert(ways.end(), {syntax_.Boolean(true), syntax_.Boolean(false)});
  if ((kinds & kNumbers) != 0) {
    ways.push_back(Noted(syntax_.Number(one.numbers, (kinds & kFractions) == 0), "no number fits its bounds"));
  }
  if ((kinds & kStrings) != 0) {
    const bool is_prose = std::ranges::all_of(one.nodes, [this](NodeId id) { return logic_[id].texts.empty(); });
    const Rule string = syntax_.String(logic_.StringsOf(one, Reading::kStrict), is_prose);
    ways.push_back(Noted(string, "no string fits its lengths, pattern and format"));
  }
  if ((kinds & kArrays) != 0) ways.push_back(CompileArray(one));
  if ((kinds & kObjects) != 0) ways.push_back(CompileObject(one));
  return grammar_.Choice(std::move(ways));
}

// A grammar cannot take one language from another. So what oneOf or "not" excludes must be shown to be no part of the
// case, or else to be whole kinds of value.
Kinds SchemaCompiler::KindsLeft(const Case& one) {
  Case rest = one;
  rest.excluded.clear();
  for (const auto& [excluded, owner] : one.excluded) {
    Kinds shared = rest.kinds;
    for (const int depth : {1, 4}) {
      if (shared != 0) shared = logic_.PossibleKinds({excluded}, depth, rest);
    }
    if (shared == 0) continue;
    const Conjunction other = logic_.Simplified({excluded});
    const Kinds covered = other.empty() ? kAllKinds : logic_[other[0]].WholeKinds();
    const bool splits_numbers = (covered & kNumbers) == kIntegers && (rest.kinds & kFractions) != 0;
    if ((shared & ~covered) == 0 && !splits_numbers) {
      rest.kinds &= ~covered;
    } else if (logic_[owner].exactly_one) {
      Fail(ErrorCode::kUnsupported, document_.PathOf(owner), " cannot be enforced, since a value could match both ",
           document_.PathOf(excluded),
           " and another branch. Use \"anyOf\", or give each branch a required property with its own \"const\".");
    } else {
      Fail(ErrorCode::kUnsupported, document_.PathOf(owner), owner == kRootNode ? "#" : "",
           "/not cannot be enforced. It can exclude only whole types, or values of an \"enum\". Say what is allowed.");
    }
  }
  return rest.kinds;
}

Expr SchemaCompiler::StringsOf(const Conjunction& nodes) {
  std::vector<Expr> ways;
  for (Case& one : logic_.Cases(nodes, Reading::kStrict)) {
    one.kinds &= kStrings;
    if (one.values == nullptr) {
      if (KindsLeft(one) != 0) ways.push_back(logic_.StringsOf(one, Reading::kStrict));
      continue;
    }
    for (const Json* value : logic_.ValidValues(one, Reading::kStrict)) {
      if (value->is_string()) ways.push_back(out_.Literal(value->AsString("")));
    }
  }
  return out_.Or(ways);
}

// The valid values of these kinds, each once, if the schema lists them all.
std::optional<std::vector<const Json*>> SchemaCompiler::ListValues(const Conjunction& nodes, Kinds kinds) {
  std::vector<const Json*> values;
  std::unordered_set<std::string> seen;
  for (Case& one : logic_.Cases(nodes, Reading::kStrict)) {
    if (one.values == nullptr && (one.kinds & kinds & ~(kNulls | kBooleans)) != 0) return std::nullopt;
    if (one.values == nullptr) one.values = &words_;
    for (const Json* value : logic_.ValidValues(one, Reading::kStrict)) {
      if ((KindOf(*value) & kinds) != 0 && seen.insert(Fingerprint(*value)).second) values.push_back(value);
    }
  }
  return values;
}

void SchemaCompiler::Require(Rule rule, const Conjunction& nodes) {
  grammar_.Settle();
  if (grammar_[rule].productive) return;
  std::vector<bool> seen(entries_.size());
  size_t index = EntryOf(nodes);
  const auto is_empty = [this](size_t need) { return !grammar_[entries_[need].rule].productive; };
  while (!seen[index]) {
    seen[index] = true;
    const auto need = std::ranges::find_if(entries_[index].needs, is_empty);
    if (need == entries_[index].needs.end()) break;
    index = *need;
    if (seen[index]) entries_[index].obstacle = "each value would have to hold another, without end";
  }
  const Entry& entry = entries_[index];
  const std::string path = document_.PathOf(entry.nodes.empty() ? kRootNode : entry.nodes[0]);
  if (entry.beyond_reach) {
    Fail(ErrorCode::kUnsupported, path,
         " has a \"minProperties\" that cannot be enforced, since keys that it does not ",
         "declare could repeat. Declare them in \"properties\", or lower it to 1.");
  }
  if (grammar_.lacks_characters()) grammar_.Require(rule, path);
  Fail(ErrorCode::kInvalidArgument, path, " allows no value",
       entry.obstacle.empty() ? ": its counts do not fit its items or properties" : ": ", entry.obstacle, ".");
}

}  // namespace lodger::grammar
