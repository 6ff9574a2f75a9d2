// JSON's strings. The content is an expression over the characters that the string stands for, so a pattern or a
// length holds however they are escaped, and a surrogate comes only as half of a pair.
#include "text/grammar/expressions.h"

namespace lodger::grammar {
namespace {

constexpr char32_t kHighSurrogates = 0xd800;
constexpr char32_t kLowSurrogates = 0xdc00;
constexpr char32_t kPastSurrogates = 0xe000;

char32_t FromSurrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - kHighSurrogates) << 10) + (low - kLowSurrogates);
}

}  // namespace

Expr Expressions::InQuotes(Expr content, Quoting quoting) {
  const auto quote = static_cast<char32_t>(quoting.quote);
  if (!spells_escapes_) {
    const CharSet bare = alphabet_ - CharSet({{0, 0x1f}, {quote, quote}, {'\\', '\\'}});
    content = And({content, Repeat(Set(bare), 0, kUnbounded)});
  }
  if (!MatchesSome(content)) return kNothing;
  const Expr opening = Range(quote, quote);
  return Join(opening, Make({Word(Op::kQuoted), content, quote, quoting.needless_escapes ? 1U : 0U}));
}

// Whether `code` is a printable ASCII character that needs no escape.
bool Expressions::IsBare(const Node& node, char32_t code) const {
  return code >= ' ' && code <= '~' && code != node.b && code != '\\' && alphabet_.Contains(code);
}

// Whether the content can go on with a character of the range that may be written as \u.
bool Expressions::MayEscape(const Node& node, char32_t first, char32_t last) {
  for (char32_t code = first; code <= last;) {
    const Move move = Follow(node.a, code);
    const char32_t end = std::min(move.last, last);
    while (move.to != kNothing && node.c == 0 && code <= end && IsBare(node, code)) ++code;
    if (move.to != kNothing && code <= end) return true;
    code = end + 1;
  }
  return false;
}

Expr Expressions::AfterCharacter(const Node& node, char32_t code) {
  const Expr rest = Follow(node.a, code).to;
  return rest == kNothing ? kNothing : Make({Word(Op::kQuoted), rest, node.b, node.c});
}

// The content's blocks, as far as they can be written bare, then one for the quote and one for the backslash.
Partition Expressions::PartitionInQuotes(Partition content, char32_t quote) {
  Partition& known = quoted_partitions_[{content.id, quote}];
  if (known.blocks > 0) return known;
  const CharRange unescaped[] = {{' ', quote - 1}, {quote + 1, '\\' - 1}, {'\\' + 1, kLastCharacter}};
  const std::vector<CharRange>& spelled = alphabet_.ranges();
  std::vector<Partitions::Piece> pieces = {{quote, quote, content.blocks}, {'\\', '\\', content.blocks + 1}};
  for (const Partitions::Piece& piece : partitions_.PiecesOf(content)) {
    auto range = std::ranges::lower_bound(spelled, piece.first, {}, &CharRange::last);
    for (; range != spelled.end() && range->first <= piece.last; ++range) {
      for (const CharRange& allowed : unescaped) {
        const char32_t first = std::max({piece.first, range->first, allowed.first});
        const char32_t last = std::min({piece.last, range->last, allowed.last});
        if (first <= last) pieces.push_back({first, last, piece.block});
      }
    }
  }
  std::ranges::sort(pieces, {}, &Partitions::Piece::first);
  return known = partitions_.Add(pieces, content.blocks + 2, budget_);
}

Expressions::Derivative Expressions::DerivativeInQuotes(const Node& node) {
  auto [partition, targets] = DerivativeOf(node.a);
  for (Expr& to : targets) to = MatchesSome(to) ? Make({Word(Op::kQuoted), to, node.b, node.c}) : kNothing;
  const bool escapes = spells_escapes_ && MayEscape(node, 0, kLastCharacter);
  targets.push_back(MatchesEmpty(node.a) ? kEmptyText : kNothing);
  targets.push_back(escapes ? Make({Word(Op::kEscape), node.a, node.b, node.c}) : kNothing);
  return {PartitionInQuotes(partition, node.b), std::move(targets)};
}

std::vector<Move> Expressions::MovesAfterBackslash(const Node& node) {
  const std::pair<char32_t, char32_t> escapes[] = {{node.b, node.b}, {'/', '/'},  {'\\', '\\'}, {'b', '\b'},
                                                   {'f', '\f'},      {'n', '\n'}, {'r', '\r'},  {'t', '\t'}};
  std::vector<Move> moves;
  for (const auto& [letter, code] : escapes) {
    if (alphabet_.Contains(letter) && MayEscape(node, code, code)) {
      moves.push_back({letter, letter, AfterCharacter(node, code)});
    }
  }
  moves.push_back({'u', 'u', Make({Word(Op::kHex), node.a, node.b, node.c, 0, 4, 0})});
  return moves;
}

std::vector<Move> Expressions::MovesInHex(const Node& node) {
  const uint32_t left = node.e - 1;
  const char32_t high = node.f;
  const auto after = [&](uint32_t value) -> Expr {
    const char32_t first = value << (4 * left);
    const char32_t last = first + (1U << (4 * left)) - 1;
    const char32_t half_first = std::max(first, high != 0 ? kLowSurrogates : kHighSurrogates);
    const char32_t half_last = std::min<char32_t>(last, (high != 0 ? kPastSurrogates : kLowSurrogates) - 1);
    const bool as_half = half_first <= half_last &&
                         (high != 0 ? MayEscape(node, FromSurrogates(high, half_first), FromSurrogates(high, half_last))
                                    : MayEscape(node, FromSurrogates(half_first, kLowSurrogates),
                                                FromSurrogates(half_last, kPastSurrogates - 1)));
    if (!as_half && (high != 0 || !MayEscape(node, first, last))) return kNothing;
    if (left > 0) return Make({Word(Op::kHex), node.a, node.b, node.c, value, left, high});
    if (high != 0) return AfterCharacter(node, FromSurrogates(high, first));
    if (!as_half) return AfterCharacter(node, first);
    const Expr opening = Literal("\\u");
    return Join(opening, Make({Word(Op::kHex), node.a, node.b, node.c, 0, 4, first}));
  };
  std::vector<Move> moves;
  for (const char32_t letter : std::string_view("0123456789ABCDEFabcdef")) {
    const uint32_t digit = letter <= '9' ? letter - '0' : (letter | 0x20) - 'a' + 10;
    if (alphabet_.Contains(letter)) moves.push_back({letter, letter, after(node.d * 16 + digit)});
  }
  return moves;
}

}  // namespace lodger::grammar
