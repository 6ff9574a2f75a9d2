// The process's surroundings: standard streams, Ctrl-C, the environment and shared libraries.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace lodger::app::os {

// Call first. Makes Ctrl-C exit with 130, and a closed pipe or a file size limit an error instead of a signal.
void PrepareProcess();

// One of the program's arguments, as UTF-8 if it can be.
#ifdef _WIN32
std::string ArgumentText(const wchar_t* argument);
#else
std::string ArgumentText(const char* argument);
#endif

// While one of these lives, Ctrl-C only sets a flag, so that the work can stop in good order. A third press exits.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();
};

// While one of these lives, the first Ctrl-C or SIGTERM only sets the flag, and the second exits.
class ShutdownScope : InterruptScope {
 public:
  ShutdownScope();
  ShutdownScope(const ShutdownScope&) = delete;
  ShutdownScope& operator=(const ShutdownScope&) = delete;
  ~ShutdownScope();
};

// Whether it was SIGTERM that set the flag.
bool TerminationPending();
bool InterruptPending();
void ClearInterrupt();
void ThrowIfInterrupted();

// Throws Interrupted.
void Sleep(std::chrono::milliseconds duration);

enum class Standard { kInput, kOutput, kError };

bool IsTerminal(Standard stream);

// Whether a read would return at once. Gives up after `timeout_ms` (negative: never), or when a signal arrives.
bool WaitForInput(int timeout_ms);
// Appends some bytes of standard input to `out`; false at its end.
bool ReadInput(std::string& out);
// Unbuffered. Throws OutputClosed or Failure.
void WriteOutput(std::string_view bytes);
// Unbuffered. A failure has nowhere to be reported.
void WriteError(std::string_view bytes) noexcept;

// Empty if unset.
std::string Environment(const std::string& name);
// On Windows, fills in each %NAME%.
std::string WithPercentVariables(const std::string& text);
std::string HomeFolder();

// Null if it cannot be opened. It stays open for the life of the process. On Windows it must be one of the system's.
void* OpenLibrary(const char* name);
void* FindSymbol(void* library, const char* name);

}  // namespace lodger::app::os
