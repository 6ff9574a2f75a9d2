#include "text/grammar/value_syntax.h"

namespace lodger::grammar {

// A closer whose end is also its beginning could be met early, across the join. So the text may not hold even the part
// of it that comes before such an overlap.
Rule ClosedBy(Grammar& grammar, Expr content, std::string_view closer) {
  size_t period = 1;
  while (period < closer.size() && !closer.starts_with(closer.substr(period))) ++period;
  Expressions& out = grammar.expressions();
  const Rule text = grammar.Terminal(out.Excluding(content, out.Literal(closer.substr(0, period))));
  return grammar.Sequence({text, grammar.Literal(closer)});
}

ValueSyntax::ValueSyntax(Grammar& grammar, const Dialect& dialect)
    : grammar_(grammar), out_(grammar.expressions()), dialect_(dialect), colon_(out_.Range(':', ':')) {
  if (dialect.spaces) {
    const Expr blank = out_.Optional(out_.Range(' ', ' '));
    const Expr indent = out_.Repeat(out_.Set(CharSet::Of(" \t")), 0, kMaxIndent);
    space_ = out_.Or({blank, out_.Join(out_.Range('\n', '\n'), indent)});
    colon_ = out_.Join(colon_, blank);
  }
  comma_ = grammar.Terminal(out_.Join(out_.Range(',', ','), space_));
}

Rule ValueSyntax::Word(std::string_view json, std::string_view python) {
  if (!dialect_.either_words) return grammar_.Literal(json);
  return grammar_.Choice({grammar_.Literal(json), grammar_.Literal(python)});
}

Rule ValueSyntax::Number(const NumberRange& range, bool only_whole) {
  constexpr size_t kRangesToKeep = 64;
  for (const auto& [key, rule] : numbers_) {
    if (key.second == only_whole && key.first == range) return rule;
  }
  const Rule rule = grammar_.Terminal(Numerals(out_, range, only_whole));
  if (numbers_.size() < kRangesToKeep) numbers_.push_back({{range, only_whole}, rule});
  return rule;
}

Expr ValueSyntax::QuotedText(Expr content, bool is_prose) {
  const Expr doubled = out_.InQuotes(content, {'"', is_prose});
  return dialect_.single_quotes ? out_.Or({doubled, out_.InQuotes(content, {'\'', is_prose})}) : doubled;
}

Rule ValueSyntax::String(Expr content, bool is_prose) {
  if (!dialect_.quote_token) return grammar_.Terminal(QuotedText(content, is_prose));
  const int32_t token = *dialect_.quote_token;
  const Rule quote = grammar_.Token(token);
  if (grammar_.trie().IsControl(token)) return grammar_.Sequence({quote, grammar_.Terminal(content), quote});
  return grammar_.Sequence({quote, ClosedBy(grammar_, content, grammar_.trie().Piece(token))});
}

Rule ValueSyntax::Key(Expr name, bool bare) {
  if (bare) return grammar_.Terminal(out_.Join(name, colon_));
  if (dialect_.quote_token) return grammar_.Sequence({String(name, false), grammar_.Terminal(colon_)});
  return grammar_.Terminal(out_.Join(QuotedText(name, false), colon_));
}

Rule ValueSyntax::DeclaredKey(std::string_view name) {
  const bool reads_back = !name.empty() && !name.starts_with('}') && name.find(':') == std::string_view::npos;
  return Key(out_.Literal(name), dialect_.bare_keys && reads_back);
}

Rule ValueSyntax::OtherKey(Expr names) {
  if (!dialect_.bare_keys) return Key(names, false);
  const CharSet letters({{'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
  const Expr rest = out_.Repeat(out_.Set(letters | CharSet::Of("-0123456789")), 0, kUnbounded);
  return Key(out_.And({names, out_.Join(out_.Set(letters), rest)}), true);
}

Rule ValueSyntax::Enclosed(char opening, Rule contents, char closing, bool may_be_empty) {
  const Expr end = out_.Range(closing, closing);
  const Rule start = grammar_.Terminal(out_.Join(out_.Range(opening, opening), space_));
  const Rule filled = grammar_.Sequence({contents, grammar_.Terminal(out_.Join(space_, end))});
  return grammar_.Sequence({start, may_be_empty ? grammar_.Choice({filled, grammar_.Terminal(end)}) : filled});
}

Rule ValueSyntax::List(Rule element, uint32_t min, uint32_t max) {
  if (max == 0 || min > max) return kNoMatch;
  const Rule more = grammar_.Sequence({comma_, element});
  return grammar_.Sequence({element, grammar_.Repeat(more, std::max(min, 1U) - 1, max == kUnbounded ? max : max - 1)});
}

[[gnu::noinline]] Rule ValueSyntax::Scalar(const Json& value) {
  if (value.is_null()) return Null();
  if (value.is_bool()) return Boolean(value.AsBool(""));
  return value.is_string() ? String(out_.Literal(value.AsString("")), false) : grammar_.Literal(value.Dump());
}

Rule ValueSyntax::Constant(const Json& value) {
  if (!value.is_array() && !value.is_object()) return Scalar(value);
  std::vector<Rule> parts;
  const size_t size = value.is_array() ? value.AsArray("").size() : value.AsObject("").size();
  for (size_t at = 0; at < size; ++at) {
    if (at > 0) parts.push_back(comma_);
    if (value.is_object()) parts.push_back(DeclaredKey(value.AsObject("")[at].first));
    parts.push_back(Constant(value.is_array() ? value.AsArray("")[at] : value.AsObject("")[at].second));
  }
  const Rule contents = size == 0 ? kNoMatch : grammar_.Sequence(std::move(parts));
  return value.is_array() ? Array(contents, size == 0) : Object(contents, size == 0);
}

// Each level has rules of its own, so a model cannot open brackets for ever.
Rule ValueSyntax::Any() {
  if (any_) return *any_;
  const Rule scalar =
      grammar_.Choice({Null(), Boolean(true), Boolean(false), Number({}, false), String(kAnyText, true)});
  const Rule key = OtherKey(kAnyText);
  Rule value = scalar;
  for (int depth = 0; depth < kMaxFreeDepth; ++depth) {
    const Rule array = Array(List(value, 0, kUnbounded), true);
    value = grammar_.Choice({scalar, array, Object(List(grammar_.Sequence({key, value}), 0, kUnbounded), true)});
  }
  any_ = value;
  return value;
}

}  // namespace lodger::grammar
