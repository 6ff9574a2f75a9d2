#include "cli/line_editor.h"

#include <algorithm>
#include <utility>

#include "common/output.h"
#include "common/text.h"
#include "os/process.h"

namespace lodger::app {
namespace {

bool IsSpace(char c) { return c == ' ' || c == '\t' || c == '\n'; }

}  // namespace

LineEditor::LineEditor() {
  if (os::CanDraw()) mode_.emplace();
}

std::optional<std::string> LineEditor::ReadMessage() {
  if (!mode_) return ReadPlain();
  mode_->ReadControlKeys(true);
  os::ClearInterrupt();
  std::optional<std::string> message = ReadEdited();
  os::ClearInterrupt();
  mode_->ReadControlKeys(false);
  view_.Finish(text_);
  if (message && !Trimmed(*message).empty() && (history_.empty() || history_.back() != *message)) {
    history_.push_back(*message);
  }
  return message;
}

std::optional<std::string> LineEditor::ReadEdited() {
  text_.clear();
  cursor_ = 0;
  drafts_ = history_;
  drafts_.emplace_back();
  draft_ = history_.size();
  while (true) {
    if (!keys_.pending()) view_.Draw(text_, cursor_);
    const Key key = keys_.Next();
    if (key.action == Action::kEndOfInput || (key.action == Action::kDeleteOrLeave && text_.empty())) return {};
    if (key.action != Action::kEnter) {
      Edit(key);
    } else if (cursor_ > 0 && cursor_ == LineEnd(cursor_) && text_[cursor_ - 1] == '\\') {
      text_[cursor_ - 1] = '\n';
    } else {
      return text_;
    }
  }
}

std::optional<std::string> LineEditor::ReadPlain() {
  std::string message;
  os::ClearInterrupt();
  os::WriteError(kFirstPrompt);
  while (true) {
    if (!os::WaitForInput(-1)) {
      if (!os::InterruptPending()) continue;
      os::WriteError("\n");
      return "";
    }
    if (!os::ReadInput(message)) return {};
    if (message.ends_with("\\\n")) {
      message.erase(message.size() - 2, 1);
      os::WriteError(kNextPrompt);
    } else if (message.ends_with('\n')) {
      message.pop_back();
      return message;
    }
  }
}

void LineEditor::Edit(const Key& key) {
  switch (key.action) {
    case Action::kInsert:
      Insert(key.text);
      break;
    case Action::kLeft:
      cursor_ = Before(cursor_);
      break;
    case Action::kRight:
      cursor_ = EndOfGlyph(text_, cursor_);
      break;
    case Action::kUp:
      if (LineStart(cursor_) > 0) {
        MoveToLine(LineStart(LineStart(cursor_) - 1));
      } else if (draft_ > 0) {
        Recall(draft_ - 1);
      }
      break;
    case Action::kDown:
      if (LineEnd(cursor_) < text_.size()) {
        MoveToLine(LineEnd(cursor_) + 1);
      } else if (draft_ + 1 < drafts_.size()) {
        Recall(draft_ + 1);
      }
      break;
    case Action::kWordLeft:
      cursor_ = WordBefore();
      break;
    case Action::kWordRight:
      cursor_ = WordAfter();
      break;
    case Action::kHome:
      cursor_ = LineStart(cursor_);
      break;
    case Action::kEnd:
      cursor_ = LineEnd(cursor_);
      break;
    case Action::kBackspace:
      Erase(Before(cursor_), cursor_);
      break;
    case Action::kDelete:
    case Action::kDeleteOrLeave:
      Erase(cursor_, EndOfGlyph(text_, cursor_));
      break;
    case Action::kCutWordLeft:
      cut_ = Erase(WordBefore(), cursor_);
      break;
    case Action::kCutWordRight:
      cut_ = Erase(cursor_, WordAfter());
      break;
    case Action::kCutToHome:
      cut_ = Erase(std::min(LineStart(cursor_), Before(cursor_)), cursor_);
      break;
    case Action::kCutToEnd:
      cut_ = Erase(cursor_, std::max(LineEnd(cursor_), EndOfGlyph(text_, cursor_)));
      break;
    case Action::kPutBack:
      Insert(cut_);
      break;
    case Action::kSwap: {
      const size_t second = cursor_ == LineEnd(cursor_) ? Before(cursor_) : cursor_;
      const std::string first = Erase(Before(second), second);
      cursor_ = EndOfGlyph(text_, cursor_);
      Insert(first);
      break;
    }
    case Action::kClearScreen:
      os::WriteError("\x1b[H\x1b[2J");
      view_.Forget();
      break;
    case Action::kInterrupt:
      view_.Finish(text_);
      if (text_.empty()) os::WriteError(Styled(Style::kDim, "Ctrl-D or /exit leaves.") + "\n");
      Erase(0, text_.size());
      break;
    case Action::kSuspend:
      view_.Finish(text_);
      mode_->Suspend();
      break;
    default:
      break;
  }
}

void LineEditor::Insert(const std::string& text) {
  text_.insert(cursor_, text);
  cursor_ += text.size();
}

std::string LineEditor::Erase(size_t from, size_t to) {
  std::string erased = text_.substr(from, to - from);
  text_.erase(from, to - from);
  cursor_ = from;
  return erased;
}

// Keeps the number of characters before the cursor, as far as the other line has them.
void LineEditor::MoveToLine(size_t start) {
  const size_t end = LineEnd(start);
  size_t target = start;
  for (size_t at = LineStart(cursor_); at < cursor_ && target < end; at = EndOfGlyph(text_, at)) {
    target = EndOfGlyph(text_, target);
  }
  cursor_ = target;
}

void LineEditor::Recall(size_t index) {
  drafts_[draft_] = std::exchange(text_, drafts_[index]);
  draft_ = index;
  cursor_ = text_.size();
}

size_t LineEditor::Before(size_t at) const {
  if (at == 0) return 0;
  size_t start = LineStart(at - 1);
  while (EndOfGlyph(text_, start) < at) start = EndOfGlyph(text_, start);
  return start;
}

size_t LineEditor::LineStart(size_t at) const { return at == 0 ? 0 : text_.rfind('\n', at - 1) + 1; }

size_t LineEditor::LineEnd(size_t at) const { return std::min(text_.find('\n', at), text_.size()); }

size_t LineEditor::WordBefore() const {
  size_t at = cursor_;
  while (at > 0 && IsSpace(text_[at - 1])) --at;
  while (at > 0 && !IsSpace(text_[at - 1])) --at;
  return at;
}

size_t LineEditor::WordAfter() const {
  size_t at = cursor_;
  while (at < text_.size() && IsSpace(text_[at])) ++at;
  while (at < text_.size() && !IsSpace(text_[at])) ++at;
  return at;
}

}  // namespace lodger::app
