#include "cli/line_view.h"

#include <algorithm>
#include <string>

#include "common/output.h"
#include "common/text.h"
#include "os/process.h"
#include "os/terminal.h"

namespace lodger::app {
namespace {

constexpr char32_t kZeroWidthJoiner = 0x200d;
constexpr int kPromptWidth = kFirstPrompt.size();

struct Row {
  std::string text;
  int width;
};

struct Layout {
  std::vector<Row> rows;
  size_t cursor_row = 0;
  int cursor_column = 0;
};

int WidthOf(std::string_view text) {
  int width = 0;
  for (size_t at = 0; at < text.size();) {
    const Character c = CharacterAt(text, at);
    width += os::CharacterWidth(c.code);
    at += c.size;
  }
  return width;
}

// Rows are broken here and the last column stays free, because terminals differ in what they do at the edge.
Layout LayOut(std::string_view text, size_t cursor, int columns) {
  const std::string next_prompt = Styled(Style::kDim, kNextPrompt);
  Layout layout = {{{Styled(Style::kBold, kFirstPrompt), kPromptWidth}}};
  for (size_t at = 0;;) {
    const std::string_view glyph = text.substr(at, EndOfGlyph(text, at) - at);
    const std::string shown = glyph == "\t" ? "    " : glyph == "\n" ? "" : Printable(glyph);
    const int width = WidthOf(shown);
    if (width > 0 && layout.rows.back().width + width >= columns) {
      layout.rows.push_back({std::string(kPromptWidth, ' '), kPromptWidth});
    }
    Row& row = layout.rows.back();
    if (at <= cursor) {
      layout.cursor_row = layout.rows.size() - 1;
      layout.cursor_column = row.width;
    }
    if (glyph.empty()) return layout;
    row.text += shown;
    row.width += width;
    if (glyph == "\n") layout.rows.push_back({next_prompt, kPromptWidth});
    at += glyph.size();
  }
}

std::string Move(size_t count, char direction) { return count == 0 ? "" : "\x1b[" + std::to_string(count) + direction; }

}  // namespace

size_t EndOfGlyph(std::string_view text, size_t at) {
  if (at == text.size()) return at;
  const auto is_flag_half = [](char32_t code) { return code >= 0x1f1e6 && code <= 0x1f1ff; };
  Character last = CharacterAt(text, at);
  size_t end = at + last.size;
  while (end < text.size() && last.code >= ' ') {
    const Character next = CharacterAt(text, end);
    const bool skin_tone = next.code >= 0x1f3fb && next.code <= 0x1f3ff;
    const bool joined = last.code == kZeroWidthJoiner && next.code >= 0x2600;
    const bool ends_flag = end == at + last.size && is_flag_half(last.code) && is_flag_half(next.code);
    if (os::CharacterWidth(next.code) != 0 && !skin_tone && !joined && !ends_flag) break;
    end += next.size;
    last = next;
  }
  return end;
}

void LineView::Draw(std::string_view text, size_t cursor) { Paint(text, cursor, false); }

void LineView::Finish(std::string_view text) {
  Paint(text, text.size(), true);
  os::WriteError("\r\n");
  Forget();
}

void LineView::Forget() {
  widths_.clear();
  top_ = 0;
}

void LineView::Paint(std::string_view text, size_t cursor, bool whole) {
  const os::Size window = os::TerminalSize();
  const Layout layout = LayOut(text, cursor, window.columns);
  const size_t height = whole ? layout.rows.size() : std::min<size_t>(layout.rows.size(), window.rows);
  top_ = std::min({top_, layout.cursor_row, layout.rows.size() - height});
  if (layout.cursor_row >= top_ + height) top_ = layout.cursor_row + 1 - height;

  // If the window has become narrower, the terminal has wrapped the old rows again.
  size_t rows_to_cursor = 0;
  for (const int width : widths_) rows_to_cursor += 1 + (width - 1) / window.columns;
  // Erasing the rest of the screen from its top corner would make tmux copy it all into its history.
  std::string out = Move(std::max<size_t>(rows_to_cursor, 1) - 1, 'A') + "\r \x1b[J\r";
  widths_.clear();
  for (size_t row = top_; row < top_ + height; ++row) {
    out.append(row == top_ ? "" : "\r\n").append(layout.rows[row].text);
    if (row < layout.cursor_row) widths_.push_back(layout.rows[row].width);
  }
  widths_.push_back(layout.cursor_column + 1);
  if (cursor < text.size()) {
    out += Move(top_ + height - 1 - layout.cursor_row, 'A') + "\r" + Move(layout.cursor_column, 'C');
  }
  os::WriteError(out);
}

}  // namespace lodger::app
