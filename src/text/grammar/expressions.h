// Regular expressions over characters, with intersection and complement, and their derivatives: what may still follow
// once a character has been read. Equal expressions share a number, so each is a state of an automaton that is built
// only as far as it is used. A count is a number in a node, and is never unrolled. Nothing here recurses on the input.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/char_set.h"
#include "text/grammar/interner.h"
#include "text/grammar/partitions.h"

namespace lodger::grammar {

using Expr = uint32_t;
inline constexpr Expr kNothing = 0;  // matches no text
inline constexpr Expr kEmptyText = 1;
inline constexpr Expr kAnyCharacter = 2;
inline constexpr Expr kAnyText = 3;

inline constexpr uint32_t kUnbounded = UINT32_MAX;
inline constexpr uint32_t kMaxCount = 1'000'000'000;

// Each character of the range leaves `to` to be matched.
struct Move {
  char32_t first;
  char32_t last;
  Expr to;
};

struct Quoting {
  char quote = '"';
  bool needless_escapes = false;  // whether "\u0041" may stand for "A"
};

class Expressions {
 public:
  // `alphabet` has the characters that the vocabulary can spell.
  explicit Expressions(CharSet alphabet = CharSet::All());

  Expr Set(const CharSet& set);
  Expr Range(char32_t first, char32_t last);
  Expr Literal(std::string_view text);
  Expr Join(Expr head, Expr tail);
  Expr Join(std::initializer_list<Expr> parts);
  Expr Or(const std::vector<Expr>& parts) { return Combine(Op::kOr, parts); }
  Expr And(const std::vector<Expr>& parts) { return Combine(Op::kAnd, parts); }
  Expr Not(Expr inner);
  Expr Repeat(Expr body, uint32_t min, uint32_t max);
  Expr Optional(Expr body) { return Repeat(body, 0, 1); }
  // The texts of `inner` that have from `min` to `max` characters.
  Expr Length(Expr inner, uint32_t min, uint32_t max);
  // The texts of `inner` that do not hold a text of `markers`.
  Expr Excluding(Expr inner, Expr markers) { return Restrict(inner, Not(Join({kAnyText, markers, kAnyText}))); }
  // Digits, with up to `places` of them after a point, whose value is a multiple of factor / 10^places.
  Expr Multiple(uint32_t factor, uint32_t places) { return Make({Word(Op::kMultiple), factor, 0, places, 0}); }
  // The texts of `content` between quotes, with JSON's escapes. `content` must not itself be quoted.
  Expr InQuotes(Expr content, Quoting quoting);
  // The texts of `inner` that keep to the alphabet.
  Expr Spellable(Expr inner);

  bool MatchesEmpty(Expr expr) const { return facts_[expr].matches_empty; }
  bool IsSet(Expr expr) const { return facts_[expr].op == Op::kSet; }
  // If so, every text of the trie's plain characters begins a match.
  bool IsOpen(Expr expr) const { return facts_[expr].open; }
  bool MatchesSome(Expr expr) { return facts_[expr].life == Life::kUnknown ? Search(expr) : IsKnownAlive(expr); }
  bool MatchesMoreThanEmpty(Expr expr);
  bool Matches(Expr expr, std::string_view text);

  // The derivative by `code`, with a range around `code` that shares it. It is kNothing unless it matches some text.
  Move Follow(Expr expr, char32_t code);
  // An expression that no text of up to `characters` can tell from `expr`, with counts beyond that reach taken out.
  // The states along a long counted run thus become one, and share a mask.
  Expr Within(Expr expr, uint32_t characters, int depth = 0);

  Budget& budget() { return budget_; }
  size_t bytes() const;

 private:
  // A node is its Op and then the words named here.
  enum class Op : uint8_t {
    kNone,
    kEmpty,
    kSet,       // first, last, first, last...
    kLiteral,   // index in texts_, characters already read
    kJoin,      // head, tail
    kOr,        // sorted parts
    kAnd,       // sorted parts
    kNot,       // inner
    kRepeat,    // body, min, max
    kLength,    // inner, min, max
    kMultiple,  // factor, remainder, places left, whether the point has been read
    kQuoted,    // content, quote, needless escapes: between two characters of a string
    kEscape,    // the same: after a backslash
    kHex,       // the same, then the digits' value so far, digits left, and the high surrogate before them or 0
  };
  enum class Life : uint8_t { kUnknown, kAlive, kDead };

  struct Facts {
    uint32_t shortest = 0;  // bounds on the length of a match
    uint32_t longest = kUnbounded;
    uint32_t gap = 0;              // if `exact`, no two successive lengths of matches differ by more
    uint32_t finish = kUnbounded;  // any beginning of a match can be completed within this many characters
    Partition partition;           // once it is derived: each block leads to one of `targets_`, from `first_target` on
    uint32_t first_target = 0;
    Op op = Op::kNone;
    Life life = Life::kUnknown;
    bool matches_empty = false;
    bool exact = false;    // `shortest` and `longest` are lengths of matches
    bool tokens = false;   // it may hold a control token
    bool foreign = false;  // it may hold a character outside the alphabet
    bool open = false;
    bool sticky = false;  // a match stays one, whatever is appended
  };

  struct Node {
    Op op;
    uint32_t a, b, c, d, e, f;
  };

  struct Derivative {
    Partition partition;
    std::vector<Expr> targets;  // for each block
  };

  static uint32_t Word(Op op) { return static_cast<uint32_t>(op); }
  bool IsKnownAlive(Expr expr) const { return facts_[expr].life == Life::kAlive; }
  Node Read(Expr expr) const;
  std::vector<Expr> Parts(Expr expr) const;

  // expressions.cpp
  Expr Make(std::initializer_list<uint32_t> words) { return Make(Words(words.begin(), words.size())); }
  Expr Make(Words words);
  Expr Combine(Op op, const std::vector<Expr>& parts);
  Expr Restrict(Expr inner, Expr condition);
  Expr RestOfLiteral(uint32_t text, uint32_t read);

  // expression_facts.cpp
  Facts FactsOf(Expr expr) const;
  Facts FactsOfCharacters(Words ranges) const;
  Facts FactsOfJoin(Expr head, Expr tail) const;
  Facts FactsOfOr(Words parts) const;
  Facts FactsOfAnd(Words parts) const;
  Facts FactsOfRepeat(const Node& node) const;
  Facts FactsOfLength(const Node& node) const;

  // derivatives.cpp
  bool IsDerived(Expr expr) const { return facts_[expr].partition.id != Partition().id; }
  std::span<const Expr> Targets(Expr expr);  // valid until the next call; some may match nothing
  Derivative DerivativeOf(Expr expr);
  void Derive(Expr expr);
  Derivative FromParts(Expr expr);
  Derivative FromMoves(const std::vector<Move>& moves);
  Derivative Overlay(Op op, const std::vector<Partition>& layers, const std::vector<Expr>& targets);
  std::vector<Move> MovesOfMultiple(const Node& node);
  bool Search(Expr start);

  // quoting.cpp
  Derivative DerivativeInQuotes(const Node& node);
  Partition PartitionInQuotes(Partition content, char32_t quote);
  std::vector<Move> MovesAfterBackslash(const Node& node);
  std::vector<Move> MovesInHex(const Node& node);
  bool MayEscape(const Node& node, char32_t first, char32_t last);
  bool IsBare(const Node& node, char32_t code) const;
  Expr AfterCharacter(const Node& node, char32_t code);

  CharSet alphabet_;
  bool whole_alphabet_;
  bool spells_escapes_;
  Budget budget_;
  Interner nodes_;
  Interner texts_;
  std::vector<Facts> facts_;
  Partitions partitions_;
  std::map<std::pair<uint32_t, char32_t>, Partition> quoted_partitions_;  // by the content's and the quote
  std::vector<Expr> targets_;
};

}  // namespace lodger::grammar
