#include "text/grammar/rules.h"

#include <utility>

namespace lodger::grammar {

Grammar::Grammar(std::shared_ptr<const TokenTrie> trie) : trie_(std::move(trie)), expressions_(trie_->alphabet()) {
  terminals_[kNothing] = Add({.form = Form::kTerminal}, {});
  Terminal(kEmptyText);
}

Rule Grammar::Add(Definition definition, std::span<const Rule> parts) {
  expressions_.budget().Spend(2 * parts.size() + 16);
  definition.first_part = static_cast<uint32_t>(parts_.size());
  definition.part_count = static_cast<uint32_t>(parts.size());
  parts_.insert(parts_.end(), parts.begin(), parts.end());
  definitions_.push_back(definition);
  return {static_cast<uint32_t>(definitions_.size() - 1)};
}

Rule Grammar::Terminal(Expr expr) {
  if (const auto found = terminals_.find(expr); found != terminals_.end()) return found->second;
  const Expr spellable = expressions_.Spellable(expr);
  if (!expressions_.MatchesSome(spellable)) {
    lacks_characters_ = lacks_characters_ || expressions_.MatchesSome(expr);
    return kNoMatch;
  }
  return terminals_[expr] = Add({Form::kTerminal, true, expressions_.MatchesEmpty(expr), spellable}, {});
}

Rule Grammar::Token(int32_t id) {
  if (trie_->IsControl(id)) return Terminal(expressions_.Range(kFirstToken + id, kFirstToken + id));
  if (trie_->Piece(id).empty()) Fail(ErrorCode::kInvalidArgument, "The vocabulary has no token ", id, ".");
  return Literal(trie_->Piece(id));
}

Rule Grammar::Sequence(std::vector<Rule> parts) {
  if (std::ranges::find(parts, kNoMatch) != parts.end()) return kNoMatch;
  std::erase(parts, kEmptyRule);
  if (parts.size() <= 1) return parts.empty() ? kEmptyRule : parts[0];
  return Add({.form = Form::kSequence}, parts);
}

// The terminals become one, so that the parser has one thing to try for a long list of words.
Rule Grammar::Choice(std::vector<Rule> parts) {
  std::erase(parts, kNoMatch);
  const auto is_terminal = [this](Rule part) { return (*this)[part].form == Form::kTerminal; };
  if (std::ranges::count_if(parts, is_terminal) > 1) {
    std::vector<Expr> terminals;
    for (const Rule part : parts) {
      if (is_terminal(part)) terminals.push_back((*this)[part].terminal);
    }
    std::erase_if(parts, is_terminal);
    parts.push_back(Terminal(expressions_.Or(terminals)));
  }
  if (parts.size() <= 1) return parts.empty() ? kNoMatch : parts[0];
  return Add({.form = Form::kChoice}, parts);
}

Rule Grammar::Repeat(Rule body, uint32_t min, uint32_t max) {
  if (min > max) return kNoMatch;
  if (max == 0) return kEmptyRule;
  if ((*this)[body].form == Form::kTerminal) return Terminal(expressions_.Repeat((*this)[body].terminal, min, max));
  if (max == 1) return min == 0 ? Optional(body) : body;
  return Add({.form = Form::kRepeat, .min = min, .max = max}, {&body, 1});
}

Rule Grammar::Declare() { return Add({.form = Form::kChoice}, {&kNoMatch, 1}); }

void Grammar::Settle() {
  Spread(&Definition::productive);
  Spread(&Definition::matches_empty);
  settled_ = static_cast<uint32_t>(definitions_.size());
}

// Passes a property from parts to wholes, among the rules that are not settled, in linear time.
void Grammar::Spread(bool Definition::* property) {
  struct Use {
    uint32_t whole;
    uint32_t next;
  };
  const size_t count = definitions_.size() - settled_;
  std::vector<int64_t> lacking(count);
  std::vector<uint32_t> first_use(count, kUnbounded);
  std::vector<Use> uses;
  std::vector<uint32_t> ready;
  for (uint32_t index = 0; index < count; ++index) {
    const Definition& whole = definitions_[settled_ + index];
    if (whole.form == Form::kTerminal) continue;
    lacking[index] = whole.form == Form::kSequence ? whole.part_count : whole.form == Form::kChoice || whole.min > 0;
    for (const Rule part : PartsOf(whole)) {
      if ((*this)[part].*property) {
        --lacking[index];
      } else if (part.id >= settled_) {
        uses.push_back({index, std::exchange(first_use[part.id - settled_], static_cast<uint32_t>(uses.size()))});
      }
    }
    if (lacking[index] <= 0) ready.push_back(index);
  }
  while (!ready.empty()) {
    const uint32_t index = ready.back();
    ready.pop_back();
    definitions_[settled_ + index].*property = true;
    for (uint32_t use = first_use[index]; use != kUnbounded; use = uses[use].next) {
      if (--lacking[uses[use].whole] == 0) ready.push_back(uses[use].whole);
    }
  }
}

void Grammar::Require(Rule rule, std::string_view what) {
  Settle();
  if ((*this)[rule].productive) return;
  if (lacks_characters_) {
    Fail(ErrorCode::kUnsupported, what,
         " needs a character that this model's vocabulary cannot spell. Change it, or use another model.");
  }
  Fail(ErrorCode::kInvalidArgument, what, " matches no text.");
}

}  // namespace lodger::grammar
