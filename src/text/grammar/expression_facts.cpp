// What is known of a node from its parts alone. It spares nearly every search for a match.
#include "text/grammar/expressions.h"

namespace lodger::grammar {
namespace {

uint32_t Capped(uint64_t length) { return static_cast<uint32_t>(std::min<uint64_t>(length, kUnbounded)); }
uint32_t Excess(uint32_t length, uint32_t over) { return length > over ? length - over : 0; }

}  // namespace

Expressions::Facts Expressions::FactsOf(Expr expr) const {
  const Node node = Read(expr);
  const Words words = nodes_[expr].subspan(1);
  Facts facts;
  switch (node.op) {
    case Op::kNone:
      facts.longest = 0;
      facts.life = Life::kDead;
      break;
    case Op::kEmpty:
      facts.longest = facts.finish = 0;
      facts.matches_empty = facts.exact = true;
      break;
    case Op::kSet:
      facts = FactsOfCharacters(words);
      break;
    case Op::kLiteral: {
      const Words rest = texts_[node.a].subspan(node.b);
      facts.shortest = facts.longest = facts.finish = Capped(rest.size());
      facts.exact = true;
      // Only a whole literal is ever asked whether it can be spelled.
      facts.foreign = !whole_alphabet_ && node.b == 0 &&
                      !std::ranges::all_of(rest, [this](char32_t code) { return alphabet_.Contains(code); });
      break;
    }
    case Op::kJoin:
      facts = FactsOfJoin(node.a, node.b);
      break;
    case Op::kOr:
      facts = FactsOfOr(words);
      break;
    case Op::kAnd:
      facts = FactsOfAnd(words);
      break;
    case Op::kNot:
      facts.matches_empty = !MatchesEmpty(node.a);
      facts.foreign = !whole_alphabet_;
      facts.open = facts_[node.a].longest != kUnbounded;
      if (facts.open) facts.life = Life::kAlive;
      if (facts_[node.a].sticky) facts.finish = 0;
      break;
    case Op::kRepeat:
      facts = FactsOfRepeat(node);
      break;
    case Op::kLength:
      facts = FactsOfLength(node);
      break;
    case Op::kMultiple: {
      uint32_t remainder = node.b;
      for (uint32_t place = 0; place < node.c; ++place) remainder = remainder * 10 % node.a;
      facts.matches_empty = remainder == 0;
      // The fewest digits that can make up what is lacking.
      for (uint32_t span = 1; node.c == 0 && (node.a - remainder) % node.a >= span; span *= 10) {
        remainder = remainder * 10 % node.a;
        ++facts.shortest;
      }
      facts.foreign = !whole_alphabet_;
      break;
    }
    case Op::kQuoted:
    case Op::kEscape:
    case Op::kHex:
      facts.shortest = 1;
      facts.life = Life::kAlive;  // they are made only around content that can be completed
      facts.open = node.op == Op::kQuoted && node.b == '"' && IsOpen(node.a);
      break;
  }
  facts.op = node.op;
  if (facts.exact || facts.matches_empty) facts.life = Life::kAlive;
  return facts;
}

Expressions::Facts Expressions::FactsOfCharacters(Words ranges) const {
  Facts facts{.shortest = 1, .longest = 1, .finish = 1, .exact = true, .tokens = ranges[0] >= kFirstToken};
  for (size_t at = 0; at < ranges.size() && !whole_alphabet_ && !facts.tokens; at += 2) {
    facts.foreign = facts.foreign || !alphabet_.Contains({ranges[at], ranges[at + 1]});
  }
  return facts;
}

Expressions::Facts Expressions::FactsOfJoin(Expr head, Expr tail) const {
  const Facts& first = facts_[head];
  const Facts& second = facts_[tail];
  return {
      .shortest = Capped(uint64_t{first.shortest} + second.shortest),
      .longest = Capped(uint64_t{first.longest} + second.longest),
      .gap = std::max(first.gap, second.gap),
      .finish = Capped(uint64_t{first.finish} + second.finish),
      .life = IsKnownAlive(head) && IsKnownAlive(tail) ? Life::kAlive : Life::kUnknown,
      .matches_empty = first.matches_empty && second.matches_empty,
      .exact = first.exact && second.exact,
      .tokens = first.tokens || second.tokens,
      .foreign = first.foreign || second.foreign,
      .open = first.open && IsKnownAlive(tail),
      .sticky = second.sticky,
  };
}

Expressions::Facts Expressions::FactsOfOr(Words parts) const {
  Facts facts{.shortest = kUnbounded, .longest = 0, .finish = 0, .exact = true, .sticky = true};
  uint32_t latest_start = 0;
  uint32_t earliest_end = kUnbounded;
  for (const Expr expr : parts) {
    const Facts& part = facts_[expr];
    facts.shortest = std::min(facts.shortest, part.shortest);
    facts.longest = std::max(facts.longest, part.longest);
    facts.gap = std::max(facts.gap, part.gap);
    facts.finish = std::max(facts.finish, part.finish);
    latest_start = std::max(latest_start, part.shortest);
    earliest_end = std::min(earliest_end, part.longest);
    if (part.life == Life::kAlive) facts.life = Life::kAlive;
    facts.matches_empty |= part.matches_empty;
    facts.exact &= part.exact;
    facts.tokens |= part.tokens;
    facts.foreign |= part.foreign;
    facts.open |= part.open;
    facts.sticky &= part.sticky;
  }
  facts.gap = std::max(facts.gap, Excess(latest_start, earliest_end));
  return facts;
}

Expressions::Facts Expressions::FactsOfAnd(Words parts) const {
  Facts facts{.matches_empty = true, .foreign = true};
  for (const Expr expr : parts) {
    const Facts& part = facts_[expr];
    facts.shortest = std::max(facts.shortest, part.shortest);
    facts.longest = std::min(facts.longest, part.longest);
    facts.matches_empty &= part.matches_empty;
    facts.tokens |= part.tokens;
    facts.foreign &= part.foreign;
  }
  return facts;
}

Expressions::Facts Expressions::FactsOfRepeat(const Node& node) const {
  const Facts& body = facts_[node.a];
  const uint64_t min = node.b;
  // The widest step from one count's lengths to the next one's is the first.
  const uint32_t step = node.b == node.c ? 0 : Excess(Capped((min + 1) * body.shortest), Capped(min * body.longest));
  return {
      .shortest = Capped(min * body.shortest),
      .longest = Capped(uint64_t{node.c} * body.longest),
      .gap = std::max(body.gap, step),
      .finish = Capped(std::max<uint64_t>(min, 1) * body.finish),
      .life = IsKnownAlive(node.a) ? Life::kAlive : Life::kUnknown,
      .matches_empty = min == 0,
      .exact = body.exact,
      .tokens = body.tokens,
      .foreign = body.foreign,
  };
}

Expressions::Facts Expressions::FactsOfLength(const Node& node) const {
  const Facts& inner = facts_[node.a];
  const bool fits = inner.exact && (node.b == 0 || node.c - node.b + uint64_t{1} >= inner.gap);
  return {
      .shortest = std::max(inner.shortest, node.b),
      .longest = std::min(inner.longest, node.c),
      .life = fits ? Life::kAlive : Life::kUnknown,
      .matches_empty = inner.matches_empty && node.b == 0,
      .foreign = inner.foreign,
  };
}

}  // namespace lodger::grammar
