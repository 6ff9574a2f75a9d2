// Makes nodes, each in its simplest form.
#include "text/grammar/expressions.h"

#include "base/utf8.h"

namespace lodger::grammar {

Expressions::Expressions(CharSet alphabet)
    : alphabet_(std::move(alphabet)),
      whole_alphabet_((~alphabet_).ranges().empty()),
      spells_escapes_((CharSet::Of("\\u0123456789abcdef") - alphabet_).ranges().empty()) {
  Make({Word(Op::kNone)});
  Make({Word(Op::kEmpty)});
  Set(CharSet::All());
  Make({Word(Op::kRepeat), kAnyCharacter, 0, kUnbounded});
  facts_[kAnyText].open = facts_[kAnyText].sticky = true;
}

size_t Expressions::bytes() const {
  return nodes_.bytes() + texts_.bytes() + partitions_.bytes() + facts_.size() * sizeof(Facts) +
         targets_.size() * sizeof(Expr);
}

Expressions::Node Expressions::Read(Expr expr) const {
  const Words words = nodes_[expr];
  const auto at = [&](size_t index) { return index < words.size() ? words[index] : 0; };
  return {static_cast<Op>(words[0]), at(1), at(2), at(3), at(4), at(5), at(6)};
}

std::vector<Expr> Expressions::Parts(Expr expr) const { return {nodes_[expr].begin() + 1, nodes_[expr].end()}; }

Expr Expressions::Make(Words words) {
  budget_.Spend(words.size() + 16);
  const auto [expr, fresh] = nodes_.Add(words);
  if (fresh) facts_.push_back(FactsOf(expr));
  return expr;
}

Expr Expressions::Set(const CharSet& set) {
  std::vector<uint32_t> words = {Word(Op::kSet)};
  for (const CharRange& range : set.ranges()) words.insert(words.end(), {range.first, range.last});
  return words.size() == 1 ? kNothing : Make(words);
}

Expr Expressions::Range(char32_t first, char32_t last) {
  return first > last ? kNothing : Make({Word(Op::kSet), first, last});
}

Expr Expressions::Literal(std::string_view text) {
  budget_.Spend(text.size());
  std::vector<uint32_t> codes;
  codes.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text, at);
    if (!next.valid) Fail(ErrorCode::kInvalidArgument, Quoted(text), " is not valid UTF-8.");
    codes.push_back(next.code);
    at += next.size;
  }
  return RestOfLiteral(texts_.Add(codes).id, 0);
}

Expr Expressions::RestOfLiteral(uint32_t text, uint32_t read) {
  const Words rest = texts_[text].subspan(read);
  if (rest.empty()) return kEmptyText;
  return rest.size() == 1 ? Range(rest[0], rest[0]) : Make({Word(Op::kLiteral), text, read});
}

Expr Expressions::Join(Expr head, Expr tail) {
  if (head == kNothing || tail == kNothing) return kNothing;
  if (head == kEmptyText) return tail;
  if (tail == kEmptyText) return head;
  if (tail == kAnyText && MatchesEmpty(head) && !facts_[head].tokens) return kAnyText;
  return Make({Word(Op::kJoin), head, tail});
}

Expr Expressions::Join(std::initializer_list<Expr> parts) {
  Expr joined = kEmptyText;
  for (const Expr* part = parts.end(); part != parts.begin();) joined = Join(*--part, joined);
  return joined;
}

Expr Expressions::Combine(Op op, const std::vector<Expr>& parts) {
  if (parts.size() == 1) return parts[0];
  const Expr neutral = op == Op::kOr ? kNothing : kAnyText;
  const Expr absorbing = op == Op::kOr ? kAnyText : kNothing;
  std::vector<uint32_t> flat;
  flat.reserve(parts.size() + 1);
  for (const Expr part : parts) {
    if (facts_[part].op == op) {
      flat.insert(flat.end(), nodes_[part].begin() + 1, nodes_[part].end());
      budget_.Spend(4 * nodes_[part].size());
    } else if (part != neutral) {
      flat.push_back(part);
    }
  }
  SortUnique(flat);
  if (flat.size() <= 1) return flat.empty() ? neutral : flat[0];
  const auto has_tokens = [this](Expr part) { return facts_[part].tokens; };
  if (std::ranges::binary_search(flat, absorbing) && (op == Op::kAnd || std::ranges::none_of(flat, has_tokens))) {
    return absorbing;
  }
  if (op == Op::kAnd && flat[0] == kEmptyText) {
    return std::ranges::all_of(flat, [this](Expr part) { return MatchesEmpty(part); }) ? kEmptyText : kNothing;
  }
  flat.insert(flat.begin(), Word(op));
  const Expr combined = Make(flat);
  return facts_[combined].shortest > facts_[combined].longest ? kNothing : combined;
}

Expr Expressions::Not(Expr inner) {
  if (inner == kNothing) return kAnyText;
  if (inner == kAnyText) return kNothing;
  return facts_[inner].op == Op::kNot ? Read(inner).a : Make({Word(Op::kNot), inner});
}

Expr Expressions::Repeat(Expr body, uint32_t min, uint32_t max) {
  if (min > max) return kNothing;
  if (body == kNothing) return min == 0 ? kEmptyText : kNothing;
  if (max == 0 || body == kEmptyText) return kEmptyText;
  if (MatchesEmpty(body)) min = 0;
  if (max == 1 && (min == 1 || MatchesEmpty(body))) return body;
  const Node node = Read(body);
  if (node.op == Op::kRepeat && node.b <= 1) {
    // Such runs can be cut anywhere, so only their total counts, and nested counts would be matched in many ways.
    const auto total = static_cast<uint32_t>(std::min<uint64_t>(uint64_t{node.c} * max, kUnbounded));
    return Make({Word(Op::kRepeat), node.a, node.b * min, total});
  }
  return Make({Word(Op::kRepeat), body, min, max});
}

Expr Expressions::Length(Expr inner, uint32_t min, uint32_t max) {
  Node node = Read(inner);
  if (node.op == Op::kLength) {
    inner = node.a;
    min = std::max(min, node.b);
    max = std::min(max, node.c);
    node = Read(inner);
  }
  if (node.op == Op::kRepeat && IsSet(node.a)) return Repeat(node.a, std::max(min, node.b), std::min(max, node.c));
  const Facts& facts = facts_[inner];
  if (inner == kNothing || min > max || facts.shortest > max || facts.longest < min) return kNothing;
  if (max == 0) return facts.matches_empty ? kEmptyText : kNothing;
  if (facts.shortest >= min) min = 0;
  if (facts.longest <= max) max = kUnbounded;
  return min == 0 && max == kUnbounded ? inner : Make({Word(Op::kLength), inner, min, max});
}

// An intersection that keeps a count on the outside, where Within finds it.
Expr Expressions::Restrict(Expr inner, Expr condition) {
  const Node node = Read(inner);
  if (node.op == Op::kLength) return Length(And({node.a, condition}), node.b, node.c);
  if (node.op == Op::kRepeat && node.a == kAnyCharacter) return Length(condition, node.b, node.c);
  return And({inner, condition});
}

Expr Expressions::Spellable(Expr inner) {
  return facts_[inner].foreign ? Restrict(inner, Repeat(Set(alphabet_), 0, kUnbounded)) : inner;
}

Expr Expressions::Within(Expr expr, uint32_t characters, int depth) {
  constexpr int kDeepest = 5;
  constexpr size_t kMostParts = 4;
  if (depth > kDeepest || facts_[expr].longest <= characters) return expr;
  const auto inside = [&](Expr part) { return Within(part, characters, depth + 1); };
  const Node node = Read(expr);
  switch (node.op) {
    case Op::kQuoted:
    case Op::kEscape:
      return Make({Word(node.op), inside(node.a), node.b, node.c});
    case Op::kRepeat:
      return Repeat(node.a, std::min(node.b, characters + 1), node.c > characters ? kUnbounded : node.c);
    case Op::kLength:
      return node.b == 0 && node.c > uint64_t{characters} + facts_[node.a].finish ? inside(node.a) : expr;
    case Op::kJoin: {
      const Expr head = inside(node.a);
      return Join(head, inside(node.b));
    }
    case Op::kOr: {
      if (nodes_[expr].size() > kMostParts + 1) return expr;
      std::vector<Expr> parts = Parts(expr);
      for (Expr& part : parts) part = inside(part);
      return Or(parts);
    }
    default:
      return expr;
  }
}

}  // namespace lodger::grammar
