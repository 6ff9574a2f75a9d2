// Turns a schema into rules. Each conjunction of subschemas gets one rule, which ties up recursion.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/schema_logic.h"
#include "text/grammar/value_syntax.h"

namespace lodger::grammar {

class SchemaCompiler {
 public:
  SchemaCompiler(const SchemaDocument& document, Grammar& grammar, ValueSyntax& syntax)
      : document_(document), grammar_(grammar), out_(grammar.expressions()), syntax_(syntax), logic_(document, out_) {}

  Rule Compile(const Conjunction& nodes);
  // The valid strings, as they are and not as they are written.
  Expr StringsOf(const Conjunction& nodes);
  // Throws unless `rule` matches something, with the path of the innermost cause under `nodes`.
  void Require(Rule rule, const Conjunction& nodes);

 private:
  struct Entry {
    Conjunction nodes;
    Rule rule;
    std::vector<size_t> needs;  // entries that some case of it cannot do without
    std::string_view obstacle;  // what else may leave it without a value
    bool beyond_reach = false;  // the obstacle is the compiler's, and not the schema's
  };

  // A member that may come at most once, in its place in an order.
  struct Slot {
    Rule rule;
    bool required;
  };

  // schema_compiler.cpp
  size_t EntryOf(const Conjunction& nodes);
  Rule RuleOf(const Conjunction& nodes, bool needed);
  Rule CompileCase(const Case& one);
  Kinds KindsLeft(const Case& one);
  std::optional<std::vector<const Json*>> ListValues(const Conjunction& nodes, Kinds kinds);
  void Note(std::string_view obstacle);
  Rule Noted(Rule rule, std::string_view obstacle);

  // schema_containers.cpp
  Rule CompileArray(const Case& one);
  Rule CompileSet(const Case& one, NodeId unique);
  Rule CompileObject(const Case& one);
  Rule OtherMember(const Case& one, const std::vector<DeclaredKey>& keys);
  Rule InOrder(const std::vector<Slot>& slots, Rule other, Counts counts);

  const SchemaDocument& document_;
  Grammar& grammar_;
  Expressions& out_;
  ValueSyntax& syntax_;
  SchemaLogic logic_;
  std::vector<Json> words_ = {nullptr, false, true};
  std::map<Conjunction, size_t> indexes_;
  std::deque<Entry> entries_;
  size_t current_ = 0;  // those before it are compiled
};

}  // namespace lodger::grammar
