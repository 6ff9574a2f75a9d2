// Turns a pattern into an expression, from right to left. Each node is given what must follow it up to the end of the
// text, so a look-ahead is an intersection with that, and an anchor a test of it.
#include "text/grammar/pattern.h"

namespace lodger::grammar {

class Pattern::Compiler {
 public:
  // The rest of the text: if something has been read before it, and if nothing has.
  struct Rest {
    Expr later;
    Expr at_start;
  };

  Compiler(const Pattern& pattern, Expressions& expressions)
      : pattern_(pattern), out_(expressions), sets_(2 * pattern.classes_.size(), kUnbounded) {}

  Rest Before(const Node& node, Rest rest, Reading reading) {
    out_.budget().Spend(8);
    if (!node.asserts) return BeforeText(TextOf(node, reading), rest);
    switch (node.op) {
      case Op::kSequence:
        for (size_t at = node.parts.size(); at-- > 0;) rest = Before(Part(node, at), rest, reading);
        return rest;
      case Op::kChoice: {
        Rest any = {kNothing, kNothing};
        for (size_t at = 0; at < node.parts.size(); ++at) any = Either(any, Before(Part(node, at), rest, reading));
        return any;
      }
      case Op::kRepeat: {
        Rest rounds = rest;
        for (uint32_t done = node.max; done-- > 0;) {
          rounds = Before(Part(node, 0), rounds, reading);
          if (done >= node.min) rounds = Either(rounds, rest);
        }
        return rounds;
      }
      case Op::kStart:
        return {kNothing, rest.at_start};
      case Op::kEnd: {
        // Python's $ also matches before a last line feed.
        const Expr end = reading == Reading::kStrict ? kEmptyText : out_.Optional(out_.Range('\n', '\n'));
        return Both(rest, {end, end});
      }
      case Op::kAhead:
        return Both(rest, Before(Part(node, 0), {kAnyText, kAnyText}, reading));
      default: {
        const Rest ahead = Before(Part(node, 0), {kAnyText, kAnyText}, Opposite(reading));
        return Both(rest, {out_.Not(ahead.later), out_.Not(ahead.at_start)});
      }
    }
  }

 private:
  const Node& Part(const Node& node, size_t index) const { return pattern_.nodes_[node.parts[index]]; }

  [[gnu::noinline]] Rest Either(Rest a, Rest b) {
    return {out_.Or({a.later, b.later}), out_.Or({a.at_start, b.at_start})};
  }
  [[gnu::noinline]] Rest Both(Rest a, Rest b) {
    return {out_.And({a.later, b.later}), out_.And({a.at_start, b.at_start})};
  }

  [[gnu::noinline]] Rest BeforeText(Expr text, Rest rest) {
    const Expr joined = out_.Join(text, rest.later);
    if (rest.later == rest.at_start || !out_.MatchesEmpty(text)) return {joined, joined};
    return {joined, out_.Or({out_.Join(out_.And({text, out_.Not(kEmptyText)}), rest.later), rest.at_start})};
  }

  [[gnu::noinline]] Expr SetOf(uint32_t index, Reading reading) {
    const CharacterClass& members = pattern_.classes_[index];
    Expr& set = sets_[2 * index + static_cast<size_t>(reading)];
    if (set != kUnbounded) return set;
    if (members.ecma.ranges() == members.python.ranges()) return set = out_.Set(members.ecma);
    return set = out_.Set(reading == Reading::kStrict ? members.ecma & members.python : members.ecma | members.python);
  }

  Expr TextOf(const Node& node, Reading reading) {
    if (node.op == Op::kClass) return SetOf(node.min, reading);
    if (node.op == Op::kRepeat) return out_.Repeat(TextOf(Part(node, 0), reading), node.min, node.max);
    std::vector<Expr> parts(node.parts.size());
    for (size_t at = 0; at < parts.size(); ++at) parts[at] = TextOf(Part(node, at), reading);
    if (node.op == Op::kChoice) return out_.Or(parts);
    Expr joined = kEmptyText;
    for (size_t at = parts.size(); at-- > 0;) joined = out_.Join(parts[at], joined);
    return joined;
  }

  const Pattern& pattern_;
  Expressions& out_;
  std::vector<Expr> sets_;  // for each class and reading
};

Expr Pattern::Whole(Expressions& expressions) const {
  return Compiler(*this, expressions).Before(nodes_.back(), {kEmptyText, kEmptyText}, Reading::kStrict).at_start;
}

Expr Pattern::Anywhere(Expressions& expressions, Reading reading) const {
  const auto [later, at_start] = Compiler(*this, expressions).Before(nodes_.back(), {kAnyText, kAnyText}, reading);
  if (later == at_start) return later == kAnyText ? kAnyText : expressions.Join(kAnyText, later);
  return expressions.Or({at_start, expressions.Join({kAnyCharacter, kAnyText, later})});
}

}  // namespace lodger::grammar
