#include "common/output.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "os/process.h"
#include "os/terminal.h"

namespace lodger::app {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBar{300};
constexpr milliseconds kNextBar{100};
constexpr milliseconds kFirstLine{2000};
constexpr milliseconds kNextLine{5000};
constexpr size_t kBarCells = 20;
constexpr std::string_view kEraseLine = "\r\x1b[K";

}  // namespace

void Print(std::string_view text) {
  if (os::IsTerminal(os::Standard::kOutput)) {
    os::WriteOutput(Printable(text));
  } else {
    os::WriteOutput(text);
  }
}

// JSON allows DEL and the C1 controls in strings as they are, but some terminals obey them.
void PrintJson(std::string_view json) {
  std::string out;
  for (size_t at = 0; at < json.size();) {
    const Character c = CharacterAt(json, at);
    const std::string_view bytes = json.substr(at, c.size);
    if (c.code >= 0x7f && c.code <= 0x9f) {
      out += "\\u00" + Printable(bytes).substr(2);
    } else {
      out += bytes;
    }
    at += c.size;
  }
  os::WriteOutput(out + "\n");
}

void Note(std::string_view message) {
  const std::string erase(os::CanDraw() ? kEraseLine : "");  // a bar may be on this line
  os::WriteError(erase + "lodger: " + Printable(message) + "\n");
}

std::string Styled(Style style, std::string_view text) {
  if (!os::CanDraw() || !os::Environment("NO_COLOR").empty()) return std::string(text);
  return (style == Style::kBold ? "\x1b[1m" : "\x1b[2m") + std::string(text) + "\x1b[0m";
}

Progress::Progress(std::string label)
    : label_(std::move(label)), redraws_(os::CanDraw()), next_(Clock::now() + (redraws_ ? kFirstBar : kFirstLine)) {}

Progress::~Progress() {
  if (drawn_) os::WriteError(kEraseLine);
}

void Progress::Update(double fraction, std::string_view detail) {
  const Clock::time_point now = Clock::now();
  if (now < next_) return;
  next_ = now + (redraws_ ? kNextBar : kNextLine);
  fraction = std::clamp(fraction, 0.0, 1.0);
  std::string status = std::to_string(static_cast<int>(fraction * 100)) + "%";
  if (!detail.empty()) status.append("  ").append(detail);
  if (!redraws_) {
    Note(label_ + ": " + status);
    return;
  }
  // A line that wraps could not be erased.
  const auto room = static_cast<size_t>(std::max(os::TerminalSize().columns - 4, 1));
  const auto fits = [&](size_t cells) { return label_.size() + cells + status.size() + 4 <= room; };
  const size_t cells = fits(kBarCells) ? kBarCells : kBarCells / 2;
  const auto filled = static_cast<size_t>(fraction * static_cast<double>(cells));
  const std::string bar = " [" + std::string(filled, '=') + std::string(cells - filled, ' ') + "] ";
  os::WriteError("\r" + OneLine(label_ + (fits(cells) ? bar : " ") + status, room) + "\x1b[K");
  drawn_ = true;
}

}  // namespace lodger::app
