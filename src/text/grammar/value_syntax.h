// The words and punctuation of values in one dialect, as rules.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "text/grammar/dialect.h"
#include "text/grammar/numerals.h"
#include "text/grammar/rules.h"

namespace lodger::grammar {

// A text of `content`, and then `closer`, which does not occur earlier.
Rule ClosedBy(Grammar& grammar, Expr content, std::string_view closer);

class ValueSyntax {
 public:
  static constexpr int kMaxFreeDepth = 32;  // of a value that no schema describes
  static constexpr uint32_t kMaxIndent = 40;

  ValueSyntax(Grammar& grammar, const Dialect& dialect);

  const Dialect& dialect() const { return dialect_; }

  Rule Null() { return Word("null", "None"); }
  Rule Boolean(bool value) { return value ? Word("true", "True") : Word("false", "False"); }
  Rule Number(const NumberRange& range, bool only_whole);
  // Only free prose may escape what needs no escape. Elsewhere that would be a way round what the model was refused.
  Rule String(Expr content, bool is_prose);
  Rule Constant(const Json& value);
  Rule Any();

  // These include the colon.
  Rule DeclaredKey(std::string_view name);
  Rule OtherKey(Expr names);

  Rule comma() const { return comma_; }
  // `contents` is one or more items or members, with their commas.
  Rule Array(Rule contents, bool may_be_empty) { return Enclosed('[', contents, ']', may_be_empty); }
  Rule Object(Rule contents, bool may_be_empty) { return Enclosed('{', contents, '}', may_be_empty); }
  // From `min` to `max` of `element`, and at least one.
  Rule List(Rule element, uint32_t min, uint32_t max);

 private:
  Rule Word(std::string_view json, std::string_view python);
  Rule Scalar(const Json& value);
  Rule Enclosed(char opening, Rule contents, char closing, bool may_be_empty);
  Expr QuotedText(Expr content, bool is_prose);
  Rule Key(Expr name, bool bare);

  Grammar& grammar_;
  Expressions& out_;
  Dialect dialect_;
  Expr space_ = kEmptyText;
  Expr colon_;
  Rule comma_;
  std::optional<Rule> any_;
  std::vector<std::pair<std::pair<NumberRange, bool>, Rule>> numbers_;
};

}  // namespace lodger::grammar
