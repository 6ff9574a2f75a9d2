// Reasoning about a schema: which cases it has, whether a value is valid, and which kinds of value could be.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/schema_document.h"

namespace lodger::grammar {

// One way through all of a schema's anyOf and oneOf. The own keywords of its nodes all hold at once.
struct Case {
  struct Exclusion {
    NodeId node;   // that a value must not satisfy
    NodeId owner;  // whose oneOf or "not" says so
  };

  Conjunction nodes;
  std::vector<Exclusion> excluded;

  Kinds kinds = kAllKinds;
  const std::vector<Json>* values = nullptr;  // if set, valid values are among these
  NumberRange numbers;
  Counts length;
  Counts items;
  Counts members;
  size_t first_items = 0;
};

struct DeclaredKey {
  std::string_view name;
  bool required;
};

class SchemaLogic {
 public:
  static constexpr int kMaxDepth = 256;

  SchemaLogic(const SchemaDocument& document, Expressions& expressions)
      : document_(document), expressions_(expressions), texts_(2 * document.texts.size(), kUnbounded) {}

  const SchemaNode& operator[](NodeId id) const { return document_.nodes[id]; }

  // Without repeats, and with each bare reference replaced by its target.
  Conjunction Simplified(const Conjunction& nodes);
  // The cases that go on from `base`.
  std::vector<Case> Cases(const Conjunction& nodes, Reading reading, const Case& base = {});

  bool Accepts(const Conjunction& nodes, const Json& value, Reading reading);
  // Those of a case's `values` that are valid.
  std::vector<const Json*> ValidValues(const Case& one, Reading reading);
  // No valid value has another kind, by any validator's reading. It looks `depth` levels into arrays and objects.
  Kinds PossibleKinds(const Conjunction& nodes, int depth, const Case& base = {});

  Expr TextOf(uint32_t index, Reading reading);
  Expr StringsOf(const Case& one, Reading reading);
  Conjunction ItemOf(const Case& one, size_t index) const;
  Conjunction PropertyOf(const Case& one, std::string_view name, Reading reading);
  Conjunction PropertyNamesOf(const Case& one) const;
  // The declared properties in order, then those that are only required.
  std::vector<DeclaredKey> KeysOf(const Case& one);

 private:
  void Include(Case& one, NodeId id) const;
  Kinds PossibleKindsOf(const Case& one, int depth);
  bool IsImpossible(const Conjunction& nodes, int depth);
  void AddSchemasOfProperty(const SchemaNode& node, std::string_view name, Reading reading, Conjunction& schemas);

  // schema_validator.cpp
  bool Satisfies(NodeId id, const Json& value, Reading reading, int depth);
  bool SatisfiesOwn(const SchemaNode& node, const Json& value, Reading reading, int depth);
  bool SatisfiesAsWhole(const SchemaNode& node, const Json& value, Reading reading);
  bool SatisfiesAsObject(const SchemaNode& node, const Json& value, Reading reading, int depth);

  const SchemaDocument& document_;
  Expressions& expressions_;
  std::vector<Expr> texts_;  // for each of the document's and each reading
  std::map<std::pair<Conjunction, int>, bool> impossible_;
};

}  // namespace lodger::grammar
