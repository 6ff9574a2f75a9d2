// Composes a grammar from text, tokens, patterns, GBNF and the values of schemas. Any context-free grammar will do:
// no part is greedy, and ambiguity costs only time.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/dialect.h"
#include "text/grammar/rules.h"
#include "text/grammar/schema.h"
#include "text/grammar/value_syntax.h"

namespace lodger::grammar {

// A Rule may be used any number of times, in the builder that made it. Any call may throw kLimit.
class Builder {
 public:
  explicit Builder(std::shared_ptr<const TokenTrie> trie) : grammar_(std::make_shared<Grammar>(std::move(trie))) {}

  Rule Literal(std::string_view text) { return grammar_->Literal(text); }
  // An id that is neither a control token nor reserved stands for its bytes.
  Rule Token(int32_t id) { return grammar_->Token(id); }
  Rule Sequence(std::vector<Rule> parts) { return grammar_->Sequence(std::move(parts)); }
  Rule Choice(std::vector<Rule> parts) { return grammar_->Choice(std::move(parts)); }
  Rule Optional(Rule body) { return grammar_->Optional(body); }
  Rule Repeat(Rule body, uint32_t min, uint32_t max = kUnbounded) { return grammar_->Repeat(body, min, max); }

  // Any text, the empty one too, that holds none of these and no control token.
  Rule Text(const std::vector<std::string>& without = {});
  // Any text up to and including the first `marker`.
  Rule TextThrough(std::string_view marker);

  // A valid value, with no white space around it. Throws, with a path, if there is none or it cannot be enforced.
  Rule Value(const Schema& schema, const Dialect& dialect = {});
  // As Value, but a string is its bare text; and then `closer`.
  Rule RawValue(const Schema& schema, std::string_view closer, const Dialect& dialect = {});
  // The whole text matches.
  Rule Regex(std::string_view pattern);
  Rule Gbnf(std::string_view text);

  // Throws if no text matches, or none that the vocabulary can spell.
  std::shared_ptr<const Grammar> Build(Rule root) &&;

 private:
  ValueSyntax& SyntaxOf(const Dialect& dialect);

  std::shared_ptr<Grammar> grammar_;
  std::deque<ValueSyntax> syntaxes_;
};

}  // namespace lodger::grammar
