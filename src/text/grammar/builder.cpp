#include "text/grammar/builder.h"

#include "text/grammar/gbnf.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema_compiler.h"

namespace lodger::grammar {

Rule Builder::Text(const std::vector<std::string>& without) {
  Expressions& out = grammar_->expressions();
  std::vector<Expr> markers;
  markers.reserve(without.size());
  for (const std::string& marker : without) markers.push_back(out.Literal(marker));
  return grammar_->Terminal(out.Excluding(kAnyText, out.Or(markers)));
}

Rule Builder::TextThrough(std::string_view marker) {
  Expressions& out = grammar_->expressions();
  const Expr last = out.Literal(marker);
  const Expr never_inside = out.Excluding(kAnyText, out.Join(last, kAnyCharacter));
  return grammar_->Terminal(out.And({out.Join(kAnyText, last), never_inside}));
}

ValueSyntax& Builder::SyntaxOf(const Dialect& dialect) {
  const auto known = std::ranges::find(syntaxes_, dialect, &ValueSyntax::dialect);
  return known != syntaxes_.end() ? *known : syntaxes_.emplace_back(*grammar_, dialect);
}

Rule Builder::Value(const Schema& schema, const Dialect& dialect) {
  SchemaCompiler compiler(*schema.document_, *grammar_, SyntaxOf(dialect));
  const Rule value = compiler.Compile(schema.nodes_);
  compiler.Require(value, schema.nodes_);
  return value;
}

Rule Builder::RawValue(const Schema& schema, std::string_view closer, const Dialect& dialect) {
  SchemaCompiler compiler(*schema.document_, *grammar_, SyntaxOf(dialect));
  const Conjunction others = schema.With(kNoStrings).nodes_;
  const Rule written = Sequence({compiler.Compile(others), Literal(closer)});
  const Rule value = Choice({written, ClosedBy(*grammar_, compiler.StringsOf(schema.nodes_), closer)});
  compiler.Require(value, others);
  return value;
}

Rule Builder::Regex(std::string_view pattern) {
  const std::string subject = "The regex " + Quoted(pattern);
  const Rule rule = grammar_->Terminal(Pattern(pattern, subject).Whole(grammar_->expressions()));
  grammar_->Require(rule, subject);
  return rule;
}

Rule Builder::Gbnf(std::string_view text) { return ReadGbnf(*grammar_, text); }

std::shared_ptr<const Grammar> Builder::Build(Rule root) && {
  grammar_->Require(root, "The constraint");
  grammar_->set_root(root);
  syntaxes_.clear();
  return std::move(grammar_);
}

}  // namespace lodger::grammar
