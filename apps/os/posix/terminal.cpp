#include "os/terminal.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cwchar>

#include "common/failure.h"
#include "os/process.h"

namespace lodger::app::os {
namespace {

constexpr std::array kSignals = {SIGTSTP, SIGWINCH, SIGHUP, SIGQUIT, SIGTERM, SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE};

// A signal handler can reach nothing but globals.
struct {
  std::atomic<bool> active = false;
  termios original;
  termios wanted;
  std::array<struct sigaction, kSignals.size()> earlier_actions;
} state;

void ApplyMode() {
  tcsetattr(STDIN_FILENO, TCSANOW, &state.wanted);
  WriteError("\x1b[?2004h");
}

void RestoreSignals() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &state.earlier_actions[i], nullptr);
}

void OnSignal(int signal) {
  if (signal == SIGWINCH) return;  // it has done its job by ending the wait for a key
  const int saved_errno = errno;
  RestoreTerminal();
  if (signal == SIGTSTP) {
    struct sigaction stop = {};
    struct sigaction ours = {};
    stop.sa_handler = SIG_DFL;
    sigaction(signal, &stop, &ours);
    raise(signal);
    sigaction(signal, &ours, nullptr);
    ApplyMode();
  } else {
    RestoreSignals();
    raise(signal);
  }
  errno = saved_errno;
}

}  // namespace

bool CanDraw() { return IsTerminal(Standard::kError) && Environment("TERM") != "dumb"; }

Size TerminalSize() {
  winsize size = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return {80, 24};
  return {size.ws_col, size.ws_row};
}

int CharacterWidth(char32_t code) {
  if (code < 0x300) return 1;
  // The C library's table is the one that terminals use, but it answers only in a UTF-8 locale.
  static const locale_t utf8 = [] {
    const locale_t neutral = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return neutral != nullptr ? neutral : newlocale(LC_CTYPE_MASK, "", nullptr);
  }();
  const locale_t earlier = uselocale(utf8);
  const int width = wcwidth(static_cast<wchar_t>(code));
  uselocale(earlier);
  return width < 0 ? 1 : width;
}

InputMode::InputMode() {
  if (tcgetattr(STDIN_FILENO, &state.original) != 0) throw Failure("Cannot read the terminal's settings.");
  state.wanted = state.original;
  state.wanted.c_lflag &= ~(ICANON | ECHO | IEXTEN);
  state.wanted.c_iflag &= ~(ICRNL | INLCR | IGNCR | ISTRIP);
  state.wanted.c_cc[VMIN] = 1;
  state.wanted.c_cc[VTIME] = 0;
  state.active = true;
  struct sigaction action = {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_NODEFER;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &state.earlier_actions[i]);
  ApplyMode();
}

InputMode::~InputMode() {
  RestoreTerminal();
  state.active = false;
  RestoreSignals();
}

void InputMode::ReadControlKeys(bool as_keys) {
  state.wanted.c_lflag = as_keys ? state.wanted.c_lflag & ~ISIG : state.wanted.c_lflag | ISIG;
  tcsetattr(STDIN_FILENO, TCSANOW, &state.wanted);
}

void InputMode::Suspend() { kill(0, SIGTSTP); }

bool InputMode::active() { return state.active; }

void RestoreTerminal() {
  if (!state.active) return;
  WriteError("\x1b[?2004l");
  tcsetattr(STDIN_FILENO, TCSANOW, &state.original);
}

}  // namespace lodger::app::os
