#include "text/grammar/schema.h"

#include "text/grammar/schema_logic.h"

namespace lodger::grammar {
namespace {

void Charge(Budget* total, size_t steps) {
  if (total != nullptr) total->Spend(steps);
}

}  // namespace

Schema::Schema(const Json& schema, std::string_view name, Budget* total)
    : document_(std::make_shared<SchemaDocument>(schema, name)), nodes_{kRootNode} {
  Charge(total, document_->cost);
}

Schema Schema::With(uint32_t node) const {
  Schema narrower = *this;
  narrower.nodes_.push_back(node);
  return narrower;
}

Schema Schema::OnlyObjects(Budget* total) const {
  if (!Allows(Kind::kObject, total)) {
    Fail(ErrorCode::kInvalidArgument, document_->PathOf(nodes_.empty() ? kRootNode : nodes_[0]),
         " allows no object. Give it \"type\": \"object\", and put the value in a property.");
  }
  return With(kOnlyObjects);
}

Schema Schema::Closed() const { return With(kNoUnaskedKeys); }

std::vector<Schema::Property> Schema::Properties(Budget* total) const {
  Expressions expressions;
  SchemaLogic logic(*document_, expressions);
  std::vector<Case> cases = logic.Cases(nodes_, Reading::kStrict);
  std::erase_if(cases, [](const Case& one) { return (one.kinds & kObjects) == 0; });
  if (cases.empty()) {
    Charge(total, expressions.budget().spent_compiling());
    return {};
  }
  const Case& one = cases[0];
  const auto refuse = [&](std::string_view what) {
    Fail(ErrorCode::kUnsupported, document_->name, " has ", what,
         " at its top, which cannot be enforced in this model's format of tool calls. Move it into a property.");
  };
  if (cases.size() > 1) refuse("a union of objects");
  if (one.values != nullptr) refuse("an \"enum\" or a \"const\"");
  for (const Case::Exclusion& other : one.excluded) {
    if ((logic.PossibleKinds({other.node}, 1) & kObjects) != 0) refuse("a \"not\" or a \"oneOf\"");
  }
  std::vector<Property> properties;
  uint32_t required_count = 0;
  for (const auto& [name, required] : logic.KeysOf(one)) {
    const bool named_well = logic.Accepts(logic.PropertyNamesOf(one), name, Reading::kStrict);
    if (required && !named_well) refuse("a \"propertyNames\" against a required property");
    Conjunction nodes = logic.PropertyOf(one, name, Reading::kStrict);
    if (!required && (!named_well || logic.PossibleKinds(nodes, 1) == 0)) continue;
    properties.push_back({std::string(name), required, Schema(document_, std::move(nodes))});
    required_count += required ? 1 : 0;
  }
  if (one.members.min > required_count || one.members.max < properties.size()) refuse("a count of properties");
  Charge(total, expressions.budget().spent_compiling());
  return properties;
}

bool Schema::Allows(Kind kind, Budget* total) const {
  constexpr Kinds kBits[] = {kNulls, kBooleans, kNumbers, kStrings, kArrays, kObjects};
  Expressions expressions;
  const Kinds possible = SchemaLogic(*document_, expressions).PossibleKinds(nodes_, 0);
  Charge(total, expressions.budget().spent_compiling());
  return (possible & kBits[static_cast<size_t>(kind)]) != 0;
}

bool Schema::Accepts(const Json& value) const {
  Expressions expressions;
  return SchemaLogic(*document_, expressions).Accepts(nodes_, value, Reading::kStrict);
}

}  // namespace lodger::grammar
