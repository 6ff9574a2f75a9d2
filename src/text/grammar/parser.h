// Earley's parser, with rows that are named by their contents and not by a position. Text that leaves the same things
// open leads to the same row, so the automaton above it meets the same states again. A rule in last place takes over
// its caller's frame, so right recursion is as cheap as left.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>

#include "text/grammar/rules.h"

namespace lodger::grammar {

// Who is told when a rule has matched: the items of `row` that wait for `callee`.
struct Frame {
  uint32_t row;
  uint32_t callee;
  auto operator<=>(const Frame&) const = default;
};

// A terminal that is being read.
struct Cursor {
  Expr rest;
  Frame frame;
  auto operator<=>(const Cursor&) const = default;
};

struct Expectation {
  std::vector<Cursor> cursors;
  bool can_end = false;
};

class Parser {
 public:
  Parser(const Grammar& grammar, Expressions& expressions) : grammar_(grammar), expressions_(expressions) {}

  Expectation Start();
  // What may come after the terminals of these frames, which end at one place. Valid until the next call.
  const Expectation& Resume(std::vector<Frame>& finished);

  size_t bytes() const { return rows_.bytes() + resumed_.bytes() + cursor_count_ * sizeof(Cursor); }

 private:
  static constexpr uint32_t kThisRow = UINT32_MAX;
  static constexpr uint32_t kOutside = UINT32_MAX - 1;

  struct Item {
    Rule rule;
    uint32_t done;  // parts of a sequence, or rounds of a repeat
    Frame frame;
  };
  static constexpr size_t kWaitingWords = 5;  // the callee, then the item that goes on after it

  void Add(const Item& item);
  void Call(Rule callee, const Item& next);
  void Return(Frame frame);
  void Expand(const Item& item);
  Expectation Close();

  const Grammar& grammar_;
  Expressions& expressions_;
  Interner rows_;
  Interner resumed_;
  std::vector<Expectation> expectations_;  // for each of `resumed_`
  size_t cursor_count_ = 0;

  // The row that is being made.
  Interner items_;
  std::vector<std::array<uint32_t, kWaitingWords>> waiting_;
  Expectation expected_;
  std::vector<uint32_t> words_;
};

}  // namespace lodger::grammar
