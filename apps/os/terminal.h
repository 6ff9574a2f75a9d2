// The terminal's size and input modes. Drawing is done with ANSI sequences on standard error.
#pragma once

namespace lodger::app::os {

// Whether standard error is a terminal that can move its cursor.
bool CanDraw();

struct Size {
  int columns;
  int rows;
};

Size TerminalSize();

// How many columns the character takes: 0, 1 or 2.
int CharacterWidth(char32_t code);

// While this lives, the terminal hands over each key at once, echoes nothing and marks pasted text. It is put back as
// it was however the process ends or stops. Only one may exist at a time.
class InputMode {
 public:
  InputMode();
  InputMode(const InputMode&) = delete;
  InputMode& operator=(const InputMode&) = delete;
  ~InputMode();

  // Whether Ctrl-C and Ctrl-Z are read as keys instead of raising signals.
  void ReadControlKeys(bool as_keys);
  // What Ctrl-Z does. Returns when the process is continued.
  void Suspend();

  static bool active();
};

// Undoes an InputMode. Safe in a signal handler.
void RestoreTerminal();

}  // namespace lodger::app::os
