#include "os/terminal.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "common/failure.h"
#include "os/process.h"
#include "os/windows/win32.h"

namespace lodger::app::os {
namespace {

constexpr DWORD kUnchanged = MAXDWORD;

// A console outlives the process, and so would its modes. Ctrl-C's handler can reach nothing but globals.
std::atomic<DWORD> original_input_mode = kUnchanged;
std::atomic<DWORD> original_output_mode = kUnchanged;

bool EnableSequences() {
  constexpr DWORD kWanted = ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING;
  DWORD mode = 0;
  if (!GetConsoleMode(HandleOf(Standard::kError), &mode)) return false;
  original_output_mode = mode;
  return SetConsoleMode(HandleOf(Standard::kError), (mode | kWanted) & ~DISABLE_NEWLINE_AUTO_RETURN);
}

void SetKeyMode(bool control_keys) {
  constexpr DWORD kOff = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT | ENABLE_MOUSE_INPUT;
  const DWORD mode = (original_input_mode & ~kOff) | ENABLE_WINDOW_INPUT | (control_keys ? 0 : ENABLE_PROCESSED_INPUT);
  HANDLE input = HandleOf(Standard::kInput);
  if (!SetConsoleMode(input, mode | ENABLE_VIRTUAL_TERMINAL_INPUT)) SetConsoleMode(input, mode);
}

void RestoreInput() {
  const DWORD mode = original_input_mode.exchange(kUnchanged);
  if (mode == kUnchanged) return;
  WriteError("\x1b[?2004l");
  SetConsoleMode(HandleOf(Standard::kInput), mode);
}

struct CodeRange {
  char32_t first;
  char32_t last;
};

// Those that Windows's own table does not call non-spacing.
constexpr auto kInvisible = std::to_array<CodeRange>({{0x1160, 0x11ff},
                                                      {0x200b, 0x200f},
                                                      {0x202a, 0x202e},
                                                      {0x2060, 0x206f},
                                                      {0xfe00, 0xfe0f},
                                                      {0xfeff, 0xfeff},
                                                      {0xe0000, 0xe0fff}});

// Unicode 14's East Asian Wide and Fullwidth characters, joined across unassigned codes.
constexpr auto kDoubleWidth = std::to_array<CodeRange>(
    {{0x1100, 0x115f},   {0x231a, 0x231b},   {0x2329, 0x232a},   {0x23e9, 0x23ec},   {0x23f0, 0x23f0},
     {0x23f3, 0x23f3},   {0x25fd, 0x25fe},   {0x2614, 0x2615},   {0x2648, 0x2653},   {0x267f, 0x267f},
     {0x2693, 0x2693},   {0x26a1, 0x26a1},   {0x26aa, 0x26ab},   {0x26bd, 0x26be},   {0x26c4, 0x26c5},
     {0x26ce, 0x26ce},   {0x26d4, 0x26d4},   {0x26ea, 0x26ea},   {0x26f2, 0x26f3},   {0x26f5, 0x26f5},
     {0x26fa, 0x26fa},   {0x26fd, 0x26fd},   {0x2705, 0x2705},   {0x270a, 0x270b},   {0x2728, 0x2728},
     {0x274c, 0x274c},   {0x274e, 0x274e},   {0x2753, 0x2755},   {0x2757, 0x2757},   {0x2795, 0x2797},
     {0x27b0, 0x27b0},   {0x27bf, 0x27bf},   {0x2b1b, 0x2b1c},   {0x2b50, 0x2b50},   {0x2b55, 0x2b55},
     {0x2e80, 0x303e},   {0x3041, 0x3247},   {0x3250, 0x4dbf},   {0x4e00, 0xa4c6},   {0xa960, 0xa97c},
     {0xac00, 0xd7a3},   {0xf900, 0xfad9},   {0xfe10, 0xfe19},   {0xfe30, 0xfe6b},   {0xff01, 0xff60},
     {0xffe0, 0xffe6},   {0x16fe0, 0x1b2fb}, {0x1f004, 0x1f004}, {0x1f0cf, 0x1f0cf}, {0x1f18e, 0x1f18e},
     {0x1f191, 0x1f19a}, {0x1f200, 0x1f320}, {0x1f32d, 0x1f335}, {0x1f337, 0x1f37c}, {0x1f37e, 0x1f393},
     {0x1f3a0, 0x1f3ca}, {0x1f3cf, 0x1f3d3}, {0x1f3e0, 0x1f3f0}, {0x1f3f4, 0x1f3f4}, {0x1f3f8, 0x1f43e},
     {0x1f440, 0x1f440}, {0x1f442, 0x1f4fc}, {0x1f4ff, 0x1f53d}, {0x1f54b, 0x1f54e}, {0x1f550, 0x1f567},
     {0x1f57a, 0x1f57a}, {0x1f595, 0x1f596}, {0x1f5a4, 0x1f5a4}, {0x1f5fb, 0x1f64f}, {0x1f680, 0x1f6c5},
     {0x1f6cc, 0x1f6cc}, {0x1f6d0, 0x1f6d2}, {0x1f6d5, 0x1f6df}, {0x1f6eb, 0x1f6ec}, {0x1f6f4, 0x1f6fc},
     {0x1f7e0, 0x1f7f0}, {0x1f90c, 0x1f93a}, {0x1f93c, 0x1f945}, {0x1f947, 0x1f9ff}, {0x1fa70, 0x1faf6},
     {0x20000, 0x3fffd}});

bool Holds(std::span<const CodeRange> ranges, char32_t code) {
  return std::ranges::any_of(ranges, [&](CodeRange range) { return code >= range.first && code <= range.last; });
}

}  // namespace

bool CanDraw() {
  static const bool can = Environment("TERM") != "dumb" && EnableSequences();
  return can;
}

Size TerminalSize() {
  CONSOLE_SCREEN_BUFFER_INFO screen;
  if (!GetConsoleScreenBufferInfo(HandleOf(Standard::kError), &screen)) return {80, 24};
  const SMALL_RECT& window = screen.srWindow;
  return {std::max(window.Right - window.Left + 1, 1), std::max(window.Bottom - window.Top + 1, 1)};
}

int CharacterWidth(char32_t code) {
  if (code < 0x300) return 1;
  const auto unit = static_cast<wchar_t>(code);
  WORD type = 0;
  if (code < 0x10000) GetStringTypeW(CT_CTYPE3, &unit, 1, &type);
  if ((type & C3_NONSPACING) != 0 || Holds(kInvisible, code)) return 0;
  return Holds(kDoubleWidth, code) ? 2 : 1;
}

InputMode::InputMode() {
  DWORD mode = 0;
  if (!GetConsoleMode(HandleOf(Standard::kInput), &mode)) throw Failure("Cannot read the console's settings.");
  original_input_mode = mode;
  SetKeyMode(false);
  WriteError("\x1b[?2004h");
}

InputMode::~InputMode() { RestoreInput(); }

void InputMode::ReadControlKeys(bool as_keys) { SetKeyMode(as_keys); }

// Windows has no job control.
void InputMode::Suspend() {}

bool InputMode::active() { return original_input_mode != kUnchanged; }

void RestoreTerminal() {
  RestoreInput();
  const DWORD mode = original_output_mode.exchange(kUnchanged);
  if (mode != kUnchanged) SetConsoleMode(HandleOf(Standard::kError), mode);
}

}  // namespace lodger::app::os
