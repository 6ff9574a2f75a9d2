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

std::span<const Move> Expressions::Moves(Expr expr) {
  if (facts_[expr].first_move == kUnbounded) Derive(expr);
  return std::span(moves_).subspan(facts_[expr].first_move, facts_[expr].move_count);
}

std::vector<Move> Expressions::CopyOfMoves(Expr expr) {
  const std::span<const Move> moves = Moves(expr);
  budget_.Spend(4 * moves.size());
  return {moves.begin(), moves.end()};
}

// Parts are derived before the whole, from a stack on the heap.
void Expressions::Derive(Expr expr) {
  std::vector<Expr> stack = {expr};
  const auto need = [&](Expr part) {
    if (facts_[part].first_move == kUnbounded) stack.push_back(part);
  };
  while (!stack.empty()) {
    const Expr top = stack.back();
    const size_t height = stack.size();
    if (facts_[top].first_move != kUnbounded) {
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

    const std::vector<Move> moves = MovesOf(top);
    budget_.Spend(4 * moves.size() + 16);
    const size_t first = moves_.size();
    for (const Move& move : moves) {
      if (move.to == kNothing) continue;
      if (moves_.size() > first && moves_.back().to == move.to && moves_.back().last + 1 == move.first) {
        moves_.back().last = move.last;
      } else {
        moves_.push_back(move);
      }
    }
    facts_[top].first_move = static_cast<uint32_t>(first);
    facts_[top].move_count = static_cast<uint32_t>(moves_.size() - first);
  }
}

std::vector<Move> Expressions::MovesOf(Expr expr) {
  const Node node = Read(expr);
  std::vector<Move> moves;
  const auto add_layer = [&](Expr part) {
    const std::span<const Move> more = Moves(part);
    budget_.Spend(4 * more.size());
    moves.insert(moves.end(), more.begin(), more.end());
  };
  const auto change = [&](auto to_new) {
    Expr before = kUnbounded;
    Expr after = kNothing;
    for (Move& move : moves) {
      if (move.to != before) after = to_new(before = move.to);
      move.to = after;
    }
  };
  switch (node.op) {
    case Op::kNone:
    case Op::kEmpty:
      break;
    case Op::kSet: {
      const Words words = nodes_[expr];
      for (size_t at = 1; at < words.size(); at += 2) moves.push_back({words[at], words[at + 1], kEmptyText});
      break;
    }
    case Op::kLiteral: {
      const char32_t code = texts_[node.a][node.b];
      return {{code, code, RestOfLiteral(node.a, node.b + 1)}};
    }
    case Op::kJoin:
      add_layer(node.a);
      change([&](Expr to) { return Join(to, node.b); });
      if (!MatchesEmpty(node.a)) break;
      add_layer(node.b);
      return Overlay(Op::kOr, moves, 1);
    case Op::kOr:
    case Op::kAnd: {
      const std::vector<Expr> parts = Parts(expr);
      for (const Expr part : parts) add_layer(part);
      return Overlay(node.op, moves, node.op == Op::kOr ? 1 : parts.size());
    }
    case Op::kNot:
      add_layer(kAnyCharacter);
      change([](Expr) { return kNothing; });
      add_layer(node.a);
      moves = Overlay(Op::kOr, moves, 1);
      change([&](Expr to) { return Not(to); });
      break;
    case Op::kRepeat: {
      const Expr rest = Repeat(node.a, OneFewer(node.b), OneFewer(node.c));
      add_layer(node.a);
      change([&](Expr to) { return Join(to, rest); });
      break;
    }
    case Op::kLength:
      add_layer(node.a);
      change([&](Expr to) { return Length(to, OneFewer(node.b), OneFewer(node.c)); });
      break;
    case Op::kMultiple:
      return MovesOfMultiple(node);
    case Op::kQuoted:
      return MovesInQuotes(node);
    case Op::kEscape:
      return MovesAfterBackslash(node);
    case Op::kHex:
      return MovesInHex(node);
  }
  return moves;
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

// Cuts overlapping moves into disjoint ones, and combines the targets wherever at least `layers` of them lie.
std::vector<Move> Expressions::Overlay(Op op, const std::vector<Move>& moves, size_t layers) {
  std::vector<uint32_t> cuts;
  cuts.reserve(2 * moves.size());
  for (const Move& move : moves) cuts.insert(cuts.end(), {move.first, move.last + 1});
  SortUnique(cuts);
  std::vector<uint64_t> covers;  // a piece's index, then a target
  covers.reserve(2 * moves.size());
  for (const Move& move : moves) {
    for (auto cut = std::ranges::lower_bound(cuts, uint32_t{move.first}); *cut <= move.last; ++cut) {
      budget_.Spend(8);
      covers.push_back(static_cast<uint64_t>(cut - cuts.begin()) << 32 | move.to);
    }
  }
  std::sort(covers.begin(), covers.end());
  std::vector<Move> pieces;
  pieces.reserve(cuts.size());
  std::vector<Expr> targets;
  for (size_t at = 0; at < covers.size();) {
    const size_t piece = covers[at] >> 32;
    targets.clear();
    for (; at < covers.size() && covers[at] >> 32 == piece; ++at) targets.push_back(static_cast<Expr>(covers[at]));
    if (targets.size() >= layers) pieces.push_back({cuts[piece], cuts[piece + 1] - 1, Combine(op, targets)});
  }
  return pieces;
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
    for (const Move& move : Moves(expr)) {
      budget_.Spend(16);
      const Facts& facts = facts_[move.to];
      if (facts.life == Life::kAlive) {
        for (Expr on_way = expr; on_way != kNothing; on_way = came_from[on_way]) facts_[on_way].life = Life::kAlive;
        return true;
      }
      if (facts.life == Life::kUnknown && came_from.emplace(move.to, expr).second) {
        queue.emplace(total - to_go + 1 + facts.shortest, facts.shortest, move.to);
      }
    }
  }
  for (const auto& [seen, before] : came_from) facts_[seen].life = Life::kDead;
  return false;
}

Move Expressions::Follow(Expr expr, char32_t code) {
  const std::span<const Move> moves = Moves(expr);
  const auto found = std::ranges::lower_bound(moves, code, {}, &Move::last);
  if (found == moves.end() || found->first > code) {
    return {found == moves.begin() ? 0 : (found - 1)->last + 1, found == moves.end() ? kUnbounded : found->first - 1,
            kNothing};
  }
  Move move = *found;
  if (!MatchesSome(move.to)) move.to = kNothing;
  return move;
}

bool Expressions::MatchesMoreThanEmpty(Expr expr) {
  if (!MatchesEmpty(expr)) return MatchesSome(expr);
  if (facts_[expr].exact) return facts_[expr].longest > 0;
  return std::ranges::any_of(CopyOfMoves(expr), [this](const Move& move) { return MatchesSome(move.to); });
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
