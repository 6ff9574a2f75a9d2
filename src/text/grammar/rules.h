// A context-free grammar whose terminals are regular expressions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/expressions.h"
#include "text/grammar/token_trie.h"

namespace lodger::grammar {

struct Rule {
  uint32_t id = 0;
  bool operator==(const Rule&) const = default;
};
inline constexpr Rule kNoMatch{0};
inline constexpr Rule kEmptyRule{1};

class Grammar {
 public:
  enum class Form : uint8_t { kTerminal, kSequence, kChoice, kRepeat };

  struct Definition {
    Form form;
    bool productive = false;  // it matches some text; this and the next are known after Settle
    bool matches_empty = false;
    Expr terminal = kNothing;
    uint32_t first_part = 0;
    uint32_t part_count = 0;
    uint32_t min = 0;
    uint32_t max = 0;
  };

  explicit Grammar(std::shared_ptr<const TokenTrie> trie);

  Rule Terminal(Expr expr);
  Rule Literal(std::string_view text) { return Terminal(expressions_.Literal(text)); }
  Rule Token(int32_t id);
  Rule Sequence(std::vector<Rule> parts);
  Rule Choice(std::vector<Rule> parts);
  Rule Repeat(Rule body, uint32_t min, uint32_t max);
  Rule Optional(Rule body) { return Choice({body, kEmptyRule}); }
  // For recursion: a rule that can be used before it is defined, as it must be by the next Settle.
  Rule Declare();
  void Define(Rule declared, Rule meaning) { parts_[definitions_[declared.id].first_part] = meaning; }

  void Settle();
  // Throws unless `rule` matches some text. `what` is the subject of the message.
  void Require(Rule rule, std::string_view what);
  void set_root(Rule rule) { root_ = rule; }

  const Definition& operator[](Rule rule) const { return definitions_[rule.id]; }
  std::span<const Rule> PartsOf(const Definition& definition) const {
    return std::span(parts_).subspan(definition.first_part, definition.part_count);
  }
  Rule root() const { return root_; }
  // Whether some terminal was dropped because the vocabulary cannot spell it.
  bool lacks_characters() const { return lacks_characters_; }
  const TokenTrie& trie() const { return *trie_; }
  Expressions& expressions() { return expressions_; }
  const Expressions& expressions() const { return expressions_; }

 private:
  Rule Add(Definition definition, std::span<const Rule> parts);
  void Spread(bool Definition::* property);

  std::shared_ptr<const TokenTrie> trie_;
  Expressions expressions_;
  std::vector<Definition> definitions_;
  std::vector<Rule> parts_;
  std::unordered_map<Expr, Rule> terminals_;
  uint32_t settled_ = 0;
  Rule root_;
  bool lacks_characters_ = false;
};

}  // namespace lodger::grammar
