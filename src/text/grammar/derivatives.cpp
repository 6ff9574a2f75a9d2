// An expression's moves, and the search that tells whether any of them leads to a match.
#include <queue>
#include <tuple>
#include <unordered_map>

#include "base/utf8.h"
#include "text/grammar/expressions.h"

namespace lodger::grammar {
namespace {

uint32_t OneFewer(uint32_t count) { return count == 0 || count == kUnbounded ? count : count - 1; }

}  // namespace

std::span<const Expr> Expressions::Targets(Expr expr) {
  if (!IsDerived(expr)) Derive(expr);
  return std::span(targets_).subspan(facts_[expr].first_target, facts_[expr].partition.blocks);
}

Expressions::Derivative Expressions::DerivativeOf(Expr expr) {
  const std::span<const Expr> targets = Targets(expr);
  budget_.Spend(targets.size() + 8);
  return {facts_[expr].partition, {targets.begin(), targets.end()}};
}

// Parts are derived before the whole, from a stack on the heap.
void Expressions::Derive(Expr expr) {
  std::vector<Expr> stack = {expr};
  const auto need = [&](Expr part) {
    if (!IsDerived(part)) stack.push_back(part);
  };
  while (!stack.empty()) {
    const Expr top = stack.back();
    const size_t height = stack.size();
    if (IsDerived(top)) {
      stack.pop_back();
      continue;
    }
    const Node node = Read(top);
    if (node.op == Op::kOr || node.op == Op::kAnd) {
      for (const Expr part : nodes_[top].subspan(1)) need(part);
    } else if (node.op == Op::kJoin || node.op == Op::kNot || node.op == Op::kRepeat || node.op == Op::kLength) {
      need(node.a);
      if (node.op == Op::kJoin && MatchesEmpty(node.a)) need(node.b);
    }
    if (stack.size() > height) continue;

    const auto [partition, targets] = FromParts(top);
    budget_.Spend(targets.size() + 16);
    facts_[top].partition = partition;
    facts_[top].first_target = static_cast<uint32_t>(targets_.size());
    targets_.insert(targets_.end(), targets.begin(), targets.end());
  }
}

Expressions::Derivative Expressions::FromParts(Expr expr) {
  const Node node = Read(expr);
  const auto changed = [](Derivative derivative, auto to_new) {
    for (Expr& target : derivative.targets) target = to_new(target);
    return derivative;
  };
  const auto either = [this](Derivative a, const Derivative& b) {
    a.targets.insert(a.targets.end(), b.targets.begin(), b.targets.end());
    return Overlay(Op::kOr, {a.partition, b.partition}, a.targets);
  };
  switch (node.op) {
    case Op::kNone:
    case Op::kEmpty:
      break;
    case Op::kSet: {
      const Words words = nodes_[expr];
      std::vector<Partitions::Piece> pieces;
      for (size_t at = 1; at < words.size(); at += 2) pieces.push_back({words[at], words[at + 1], 0});
      return {partitions_.Add(pieces, 1, budget_), {kEmptyText}};
    }
    case Op::kLiteral: {
      const char32_t code = texts_[node.a][node.b];
      return FromMoves({{code, code, RestOfLiteral(node.a, node.b + 1)}});
    }
    case Op::kJoin: {
      Derivative head = changed(DerivativeOf(node.a), [&](Expr to) { return Join(to, node.b); });
      if (!MatchesEmpty(node.a)) return head;
      return either(std::move(head), DerivativeOf(node.b));
    }
    case Op::kOr:
    case Op::kAnd: {
      std::vector<Partition> layers;
      std::vector<Expr> all;
      for (const Expr part : Parts(expr)) {
        const std::span<const Expr> targets = Targets(part);
        budget_.Spend(targets.size() + 2);
        all.insert(all.end(), targets.begin(), targets.end());
        layers.push_back(facts_[part].partition);
      }
      return Overlay(node.op, layers, all);
    }
    case Op::kNot: {
      Derivative everywhere = changed(DerivativeOf(kAnyCharacter), [](Expr) { return kNothing; });
      return changed(either(std::move(everywhere), DerivativeOf(node.a)), [&](Expr to) { return Not(to); });
    }
    case Op::kRepeat: {
      const Expr rest = Repeat(node.a, OneFewer(node.b), OneFewer(node.c));
      return changed(DerivativeOf(node.a), [&](Expr to) { return Join(to, rest); });
    }
    case Op::kLength:
      return changed(DerivativeOf(node.a), [&](Expr to) { return Length(to, OneFewer(node.b), OneFewer(node.c)); });
    case Op::kMultiple:
      return FromMoves(MovesOfMultiple(node));
    case Op::kQuoted:
      return DerivativeInQuotes(node);
    case Op::kEscape:
      return FromMoves(MovesAfterBackslash(node));
    case Op::kHex:
      return FromMoves(MovesInHex(node));
  }
  return FromMoves({});
}

Expressions::Derivative Expressions::FromMoves(const std::vector<Move>& moves) {
  std::vector<Partitions::Piece> pieces(moves.size());
  std::vector<Expr> targets(moves.size());
  for (uint32_t at = 0; at < moves.size(); ++at) {
    pieces[at] = {moves[at].first, moves[at].last, at};
    targets[at] = moves[at].to;
  }
  return {partitions_.Add(pieces, pieces.size(), budget_), std::move(targets)};
}

std::vector<Move> Expressions::MovesOfMultiple(const Node& node) {
  const auto [op, factor, remainder, places, after_point, unused, unused_too] = node;
  std::vector<Move> moves;
  if (after_point == 0) moves.push_back({'.', '.', Make({Word(op), factor, remainder, places, 1})});
  for (uint32_t digit = 0; digit < 10 && after_point <= places; ++digit) {
    const Expr to = Make({Word(op), factor, (remainder * 10 + digit) % factor, places - after_point, after_point});
    moves.push_back({'0' + digit, '0' + digit, to});
  }
  return moves;
}

Expressions::Derivative Expressions::Overlay(Op op, const std::vector<Partition>& layers,
                                             const std::vector<Expr>& targets) {
  const Partitions::Overlay& overlay = partitions_.Lay(layers, budget_);
  budget_.Spend(4 * overlay.sources.size());
  Derivative combined = {overlay.partition, {}};
  std::vector<Expr> parts;
  for (auto source = overlay.sources.begin(); source != overlay.sources.end();) {
    parts.resize(*source++);
    for (Expr& part : parts) part = targets[*source++];
    combined.targets.push_back(op == Op::kAnd && parts.size() < layers.size() ? kNothing : Combine(op, parts));
  }
  return combined;
}

// A*, for the shortest match. What lies on the way to one is alive; if there is none, all that was seen is dead.
bool Expressions::Search(Expr start) {
  using Entry = std::tuple<uint64_t, uint32_t, Expr>;  // the least total length, and the least still to go
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  std::unordered_map<Expr, Expr> came_from = {{start, kNothing}};
  queue.emplace(facts_[start].shortest, facts_[start].shortest, start);
  while (!queue.empty()) {
    const auto [total, to_go, expr] = queue.top();
    queue.pop();
    // Without its count the inner expression has few states, and it is never a kLength itself.
    if (facts_[expr].op == Op::kLength && !MatchesSome(Read(expr).a)) continue;
    for (const Expr to : Targets(expr)) {
      budget_.Spend(16);
      const Facts& facts = facts_[to];
      if (facts.life == Life::kAlive) {
        for (Expr on_way = expr; on_way != kNothing; on_way = came_from[on_way]) facts_[on_way].life = Life::kAlive;
        return true;
      }
      if (facts.life == Life::kUnknown && came_from.emplace(to, expr).second) {
        queue.emplace(total - to_go + 1 + facts.shortest, facts.shortest, to);
      }
    }
  }
  for (const auto& [seen, before] : came_from) facts_[seen].life = Life::kDead;
  return false;
}

Move Expressions::Follow(Expr expr, char32_t code) {
  const std::span<const Expr> targets = Targets(expr);
  const auto [first, last, block] = partitions_.Find(facts_[expr].partition, code);
  const Expr to = block == Partitions::kNoBlock ? kNothing : targets[block];
  return {first, last, MatchesSome(to) ? to : kNothing};
}

bool Expressions::MatchesMoreThanEmpty(Expr expr) {
  if (!MatchesEmpty(expr)) return MatchesSome(expr);
  if (facts_[expr].exact) return facts_[expr].longest > 0;
  return std::ranges::any_of(DerivativeOf(expr).targets, [this](Expr to) { return MatchesSome(to); });
}

bool Expressions::Matches(Expr expr, std::string_view text) {
  budget_.Spend(text.size());
  for (size_t at = 0; at < text.size() && expr != kNothing && expr != kAnyText;) {
    const Utf8Char next = DecodeUtf8(text, at);
    expr = Follow(expr, next.code).to;
    at += next.size;
  }
  return MatchesEmpty(expr);
}

}  // namespace lodger::grammar
