// The lexer and the parser as one deterministic automaton over bytes, whose table is filled as it is read.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "text/grammar/parser.h"

namespace lodger::grammar {

using State = uint16_t;
inline constexpr State kUnknownState = 0;
inline constexpr State kDeadState = 1;  // from every other state, some text leads to an end

class Automaton {
 public:
  static constexpr size_t kMaxStates = 65'000;

  struct Edge {
    char32_t first;
    char32_t last;
    State to;
  };

  explicit Automaton(const Grammar& grammar);
  Automaton(const Automaton&) = delete;
  Automaton& operator=(const Automaton&) = delete;

  State Start();
  State Next(State state, uint8_t byte) {
    const State known = table_[size_t{state} * 256 + byte];
    return known != kUnknownState ? known : Fill(state, byte);
  }
  // 256 entries for each state. It moves when a state is added.
  const State* table() const { return table_.data(); }

  bool IsBetweenCharacters(State state) const { return states_[state][0] <= kMayEnd; }
  bool CanEnd(State state) const { return states_[state][0] == kMayEnd; }
  bool MustEnd(State state) const { return CanEnd(state) && states_[state].size() == 1; }

  // The rest take a state between characters.

  // Where a character or a control token leads, with a range around it that leads there too.
  Edge Read(State state, char32_t code);
  // A state that no token can tell from this one, and that is the same all along a counted run.
  State WithinToken(State state);
  // If a plain text can follow just when it has at most some number of characters, that number.
  std::optional<uint32_t> PlainReach(State state);
  // Forgets all other states, and returns this one's new number.
  State KeepOnly(State state);

  size_t size() const { return states_.size(); }
  size_t bytes() const { return expressions_.bytes() + parser_.bytes() + states_.bytes(); }
  Budget& budget() { return expressions_.budget(); }

 private:
  // The first word of a state, and what follows it.
  enum Tag : uint8_t {
    kGoesOn,    // cursors
    kMayEnd,    // cursors
    kPartial,   // the state before the character, its bits so far, bytes to come, and the least code of its length
    kDecided,   // the state after the character, and bytes to come, which can be any
    kReserved,  // a number
  };
  static constexpr size_t kCursorWords = 3;
  static constexpr State kSeveral = UINT16_MAX;
  static constexpr State kSomeDead = UINT16_MAX - 1;

  void Reset();
  State Intern(Words words);
  State FromCursors(bool can_end);
  Cursor CursorAt(State state, size_t index) const;
  size_t CursorCount(State state) const { return states_[state].size() / kCursorWords; }
  State Fill(State state, uint8_t byte);
  void FillRun(State state, uint32_t first, uint32_t last, State to);
  void FillUtf8(State state, uint32_t byte, uint32_t last_byte, const std::array<uint32_t, 4>& partial);
  bool IsOpen(State state) const;
  State AfterPlain(State state, std::vector<State>& successors);
  bool StaysPlain(State state);

  const Grammar& grammar_;
  Expressions expressions_;
  Parser parser_;
  Interner states_;
  std::vector<State> table_;
  std::vector<State> after_plain_;  // for each state, what AfterPlain returned, if it was asked

  std::vector<Cursor> cursors_;
  std::vector<Frame> finished_;
  std::vector<uint32_t> words_;
};

}  // namespace lodger::grammar
