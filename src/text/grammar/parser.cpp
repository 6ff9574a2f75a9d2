#include "text/grammar/parser.h"

#include <utility>

namespace lodger::grammar {

Expectation Parser::Start() {
  Add({grammar_.root(), 0, {kOutside, 0}});
  return Close();
}

const Expectation& Parser::Resume(std::vector<Frame>& finished) {
  SortUnique(finished);
  words_.clear();
  for (const Frame& frame : finished) words_.insert(words_.end(), {frame.row, frame.callee});
  const auto [id, fresh] = resumed_.Add(words_);
  if (fresh) {
    for (const Frame& frame : finished) Return(frame);
    expectations_.push_back(Close());
  }
  return expectations_[id];
}

void Parser::Add(const Item& item) {
  expressions_.budget().Spend(8);
  items_.Add(std::array{item.rule.id, item.done, item.frame.row, item.frame.callee});
}

void Parser::Call(Rule callee, const Item& next) {
  waiting_.push_back({callee.id, next.rule.id, next.done, next.frame.row, next.frame.callee});
  Add({callee, 0, {kThisRow, callee.id}});
}

void Parser::Return(Frame frame) {
  if (frame.row == kOutside) expected_.can_end = true;
  if (frame.row >= kOutside) return;  // a caller in this row has already stepped over an empty match
  const Words row = rows_[frame.row];
  size_t at = FindRecord(row, kWaitingWords, 0, frame.callee);
  for (; at < row.size() && row[at] == frame.callee; at += kWaitingWords) {
    Add({{row[at + 1]}, row[at + 2], {row[at + 3] == kThisRow ? frame.row : row[at + 3], row[at + 4]}});
  }
}

void Parser::Expand(const Item& item) {
  const Grammar::Definition& rule = grammar_[item.rule];
  const std::span<const Rule> parts = grammar_.PartsOf(rule);
  switch (rule.form) {
    case Grammar::Form::kTerminal:
      if (expressions_.MatchesMoreThanEmpty(rule.terminal)) expected_.cursors.push_back({rule.terminal, item.frame});
      if (rule.matches_empty) Return(item.frame);
      break;
    case Grammar::Form::kChoice:
      for (const Rule part : parts) {
        if (grammar_[part].productive) Add({part, 0, item.frame});
      }
      break;
    case Grammar::Form::kSequence: {
      const Rule part = parts[item.done];
      const bool before_last = item.done + 2 == parts.size();
      const Item next = before_last ? Item{parts.back(), 0, item.frame} : Item{item.rule, item.done + 1, item.frame};
      Call(part, next);
      if (grammar_[part].matches_empty) Add(next);
      break;
    }
    case Grammar::Form::kRepeat: {
      // Empty rounds are never counted out: they only make up the minimum.
      const bool enough = item.done >= rule.min || rule.matches_empty;
      if (enough) Return(item.frame);
      if (item.done < rule.max && grammar_[parts[0]].productive) {
        Call(parts[0], {item.rule, enough && rule.max == kUnbounded ? item.done : item.done + 1, item.frame});
      }
      break;
    }
  }
}

Expectation Parser::Close() {
  for (uint32_t next = 0; next < items_.size(); ++next) {
    const Words item = items_[next];
    Expand({{item[0]}, item[1], {item[2], item[3]}});
  }
  SortUnique(waiting_);
  words_.clear();
  for (const auto& entry : waiting_) words_.insert(words_.end(), entry.begin(), entry.end());
  expressions_.budget().Spend(2 * words_.size());
  const uint32_t row = rows_.Add(words_).id;
  for (Cursor& cursor : expected_.cursors) {
    if (cursor.frame.row == kThisRow) cursor.frame.row = row;
  }
  cursor_count_ += expected_.cursors.size();
  items_.Clear();
  waiting_.clear();
  return std::exchange(expected_, {});
}

}  // namespace lodger::grammar
