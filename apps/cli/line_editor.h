// Reads messages from the terminal, with editing and history.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/keys.h"
#include "cli/line_view.h"
#include "os/terminal.h"

namespace lodger::app {

// Between messages the terminal stays in its mode, so what is typed during a reply is kept and does not garble it.
// Where nothing can be drawn, the terminal's own line editing is used instead.
class LineEditor {
 public:
  LineEditor();

  // Nothing once the user leaves.
  std::optional<std::string> ReadMessage();

 private:
  std::optional<std::string> ReadEdited();
  std::optional<std::string> ReadPlain();
  void Edit(const Key& key);
  void Insert(const std::string& text);
  std::string Erase(size_t from, size_t to);
  void MoveToLine(size_t start);
  void Recall(size_t index);

  size_t Before(size_t at) const;
  size_t LineStart(size_t at) const;
  size_t LineEnd(size_t at) const;
  size_t WordBefore() const;
  size_t WordAfter() const;

  std::optional<os::InputMode> mode_;
  KeyReader keys_;
  LineView view_;
  std::string text_;
  size_t cursor_ = 0;
  std::string cut_;
  std::vector<std::string> history_;
  std::vector<std::string> drafts_;  // the history and the new message, as edited since the last Enter
  size_t draft_ = 0;
};

}  // namespace lodger::app
