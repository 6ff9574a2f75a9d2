// Draws the text being edited, on standard error.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace lodger::app {

inline constexpr std::string_view kFirstPrompt = "> ";
inline constexpr std::string_view kNextPrompt = ". ";

// The end of what looks like one character: it with its accents, or an emoji with its modifiers.
size_t EndOfGlyph(std::string_view text, size_t at);

class LineView {
 public:
  // Replaces what was drawn. Of a text taller than the window, it shows the part around the cursor.
  void Draw(std::string_view text, size_t cursor);
  // Draws all of the text for the last time, and moves to the line below it.
  void Finish(std::string_view text);
  // The cursor is at the start of a fresh line, and what was drawn is out of reach.
  void Forget();

 private:
  void Paint(std::string_view text, size_t cursor, bool whole);

  // The widths of the rows on screen, from the first up to the cursor.
  std::vector<int> widths_;
  size_t top_ = 0;
};

}  // namespace lodger::app
