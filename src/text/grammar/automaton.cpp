#include "text/grammar/automaton.h"

namespace lodger::grammar {

Automaton::Automaton(const Grammar& grammar)
    : grammar_(grammar), expressions_(grammar.expressions()), parser_(grammar, expressions_) {
  budget().StartToken();
  Reset();
}

void Automaton::Reset() {
  states_.Clear();
  table_.clear();
  after_plain_.clear();
  for (const uint32_t state : {kUnknownState, kDeadState}) Intern(std::array<uint32_t, 2>{kReserved, state});
  FillRun(kDeadState, 0, 0xff, kDeadState);
}

State Automaton::KeepOnly(State state) {
  words_.assign(states_[state].begin(), states_[state].end());
  Reset();
  return Intern(words_);
}

State Automaton::Intern(Words words) {
  budget().Spend(2 * words.size() + 8);
  const auto [id, fresh] = states_.Add(words);
  if (id >= kMaxStates) {
    Fail(ErrorCode::kLimit, "The constraint has more than ", Grouped(kMaxStates),
         " states within the reach of one token. Give it fewer alternatives.");
  }
  if (fresh) {
    table_.resize(table_.size() + 256, kUnknownState);
    after_plain_.push_back(kUnknownState);
  }
  return static_cast<State>(id);
}

State Automaton::FromCursors(bool can_end) {
  SortUnique(cursors_);
  words_.assign(1, can_end ? kMayEnd : kGoesOn);
  for (const Cursor& cursor : cursors_) {
    for (const uint32_t word : {cursor.rest, cursor.frame.row, cursor.frame.callee}) words_.push_back(word);
  }
  return Intern(words_);
}

Cursor Automaton::CursorAt(State state, size_t index) const {
  const Words words = states_[state].subspan(1 + index * kCursorWords);
  return {words[0], {words[1], words[2]}};
}

State Automaton::Start() {
  Expectation start = parser_.Start();
  cursors_ = std::move(start.cursors);
  return FromCursors(start.can_end);
}

Automaton::Edge Automaton::Read(State state, char32_t code) {
  Edge edge = {0, kUnbounded, kDeadState};
  cursors_.clear();
  finished_.clear();
  const size_t count = CursorCount(state);
  budget().Spend(2 * count + 4);
  for (size_t index = 0; index < count; ++index) {
    const Cursor cursor = CursorAt(state, index);
    const Move move = expressions_.Follow(cursor.rest, code);
    edge.first = std::max(edge.first, move.first);
    edge.last = std::min(edge.last, move.last);
    if (move.to == kNothing) continue;
    if (expressions_.MatchesEmpty(move.to)) finished_.push_back(cursor.frame);
    if (expressions_.MatchesMoreThanEmpty(move.to)) cursors_.push_back({move.to, cursor.frame});
  }
  bool can_end = false;
  if (!finished_.empty()) {
    const Expectation& next = parser_.Resume(finished_);
    cursors_.insert(cursors_.end(), next.cursors.begin(), next.cursors.end());
    can_end = next.can_end;
  }
  if (can_end || !cursors_.empty()) edge.to = FromCursors(can_end);
  return edge;
}

void Automaton::FillRun(State state, uint32_t first, uint32_t last, State to) {
  std::fill_n(table_.data() + size_t{state} * 256 + first, last - first + 1, to);
}

State Automaton::Fill(State state, uint8_t byte) {
  const Words words = states_[state];
  if (IsBetweenCharacters(state)) {
    if (byte < 0x80) {
      const Edge edge = Read(state, byte);
      FillRun(state, edge.first, std::min<uint32_t>(edge.last, 0x7f), edge.to);
    } else if (byte < 0xc2 || byte > 0xf4) {
      FillRun(state, 0x80, 0xc1, kDeadState);
      FillRun(state, 0xf5, 0xff, kDeadState);
    } else if (byte < 0xe0) {
      FillUtf8(state, byte, 0xdf, {state, byte & 0x1fU, 1, 0x80});
    } else if (byte < 0xf0) {
      FillUtf8(state, byte, 0xef, {state, byte & 0x0fU, 2, 0x800});
    } else {
      FillUtf8(state, byte, 0xf4, {state, byte & 0x07U, 3, 0x10000});
    }
  } else if (byte < 0x80 || byte > 0xbf) {
    FillRun(state, 0, 0x7f, kDeadState);
    FillRun(state, 0xc0, 0xff, kDeadState);
  } else if (words[0] == kPartial) {
    FillUtf8(state, byte, 0xbf, {words[1], words[2] << 6 | (byte & 0x3fU), words[3] - 1, words[4]});
  } else {
    const auto after = static_cast<State>(words[1]);
    FillRun(state, 0x80, 0xbf, words[2] == 1 ? after : Intern(std::array<uint32_t, 3>{kDecided, after, words[2] - 1}));
  }
  return table_[size_t{state} * 256 + byte];
}

// Fills the entry of a byte that leaves a character at `partial`, and those up to `last_byte` that must be the same.
void Automaton::FillUtf8(State state, uint32_t byte, uint32_t last_byte, const std::array<uint32_t, 4>& partial) {
  const auto [before, bits, to_come, least] = partial;
  const uint32_t span = 1U << (6 * to_come);
  const uint32_t first = bits * span;
  const uint32_t last = first + span - 1;
  Edge edge = Read(static_cast<State>(before), std::max(first, least));
  if (first >= least && edge.last >= last) {
    const bool settled = edge.to == kDeadState || to_come == 0;
    const State to = settled ? edge.to : Intern(std::array<uint32_t, 3>{kDecided, edge.to, to_come});
    FillRun(state, byte, byte + std::min<uint32_t>((edge.last - last) / span, last_byte - byte), to);
    return;
  }
  while (edge.to == kDeadState && edge.last < last) edge = Read(static_cast<State>(before), edge.last + 1);
  const bool dead = edge.to == kDeadState || last < least;
  FillRun(state, byte, byte,
          dead ? kDeadState : Intern(std::array<uint32_t, 5>{kPartial, before, bits, to_come, least}));
}

State Automaton::WithinToken(State state) {
  cursors_.clear();
  for (size_t index = 0; index < CursorCount(state); ++index) {
    const Cursor cursor = CursorAt(state, index);
    cursors_.push_back({expressions_.Within(cursor.rest, grammar_.trie().longest() + 1), cursor.frame});
  }
  return FromCursors(CanEnd(state));
}

bool Automaton::IsOpen(State state) const {
  for (size_t index = 0; index < CursorCount(state); ++index) {
    if (expressions_.IsOpen(CursorAt(state, index).rest)) return true;
  }
  return false;
}

// The one state, perhaps the dead one, that all plain characters lead to; else kSomeDead or kSeveral.
State Automaton::AfterPlain(State state, std::vector<State>& successors) {
  State common = kUnknownState;
  for (const CharRange& range : grammar_.trie().plain_characters().ranges()) {
    for (char32_t code = range.first; code <= range.last;) {
      const Edge edge = Read(state, code);
      if (common != kUnknownState && (common == kDeadState) != (edge.to == kDeadState)) return kSomeDead;
      common = common == kUnknownState || common == edge.to ? edge.to : kSeveral;
      if (successors.empty() || successors.back() != edge.to) successors.push_back(edge.to);
      code = std::min(edge.last, range.last) + 1;
    }
  }
  return common == kUnknownState ? kDeadState : common;
}

// Whether plain text leads only round a few states, none of them dead.
bool Automaton::StaysPlain(State state) {
  constexpr size_t kMostStates = 16;
  std::vector<State> seen = {state};
  std::vector<State> successors;
  for (size_t next = 0; next < seen.size(); ++next) {
    if (IsOpen(seen[next])) continue;
    successors.clear();
    const State after = AfterPlain(seen[next], successors);
    if (after == kDeadState || after == kSomeDead) return false;
    for (const State successor : successors) {
      if (std::ranges::find(seen, successor) == seen.end()) seen.push_back(successor);
      if (seen.size() > kMostStates) return false;
    }
  }
  return true;
}

std::optional<uint32_t> Automaton::PlainReach(State state) {
  std::vector<State> successors;
  for (uint32_t count = 0; count < grammar_.trie().longest(); ++count) {
    if (after_plain_[state] == kUnknownState) {
      State after = IsOpen(state) ? state : AfterPlain(state, successors);
      if (after == kSeveral) after = StaysPlain(state) ? state : kSomeDead;
      after_plain_[state] = after;
    }
    const State after = after_plain_[state];
    if (after == kSomeDead) return std::nullopt;
    if (after == kDeadState) return count;
    if (after == state) break;
    state = after;
  }
  return kUnbounded;
}

}  // namespace lodger::grammar
