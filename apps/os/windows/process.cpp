#include "os/process.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "common/failure.h"
#include "os/primitives.h"
#include "os/terminal.h"
#include "os/windows/win32.h"

// Some builds of MinGW would replace a prompt such as "why?" with the names of the files that it matches.
extern "C" {
int _dowildcard = 0;  // NOLINT(readability-identifier-naming)
}

namespace lodger::app::os {
namespace {

// Windows calls this on a thread of its own.
BOOL WINAPI OnControl(DWORD event) {
  const bool key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  if (key && AbsorbInterrupt()) {
    WakeInput();
    if (!IsTerminal(Standard::kOutput)) CancelIoEx(HandleOf(Standard::kOutput), nullptr);  // its reader may be stuck
    return TRUE;
  }
  RestoreTerminal();
  return key && TerminateProcess(GetCurrentProcess(), 130);
}

LONG WINAPI OnCrash(EXCEPTION_POINTERS* /*exception*/) {
  RestoreTerminal();
  return EXCEPTION_CONTINUE_SEARCH;
}

// A console takes UTF-16, so its code page neither matters nor has to be changed.
DWORD WriteToConsole(HANDLE console, std::string_view text) {
  constexpr size_t kMostUnits = 8192;
  const std::wstring units = Utf16Of(text);
  for (std::wstring_view rest = units; !rest.empty();) {
    size_t size = std::min(rest.size(), kMostUnits);
    if (size < rest.size() && IS_LOW_SURROGATE(rest[size])) --size;
    DWORD written = 0;
    if (!WriteConsoleW(console, rest.data(), size, &written, nullptr)) return GetLastError();
    rest.remove_prefix(written);
  }
  return 0;
}

// Gives 0 or an error's number.
DWORD WriteTo(Standard stream, std::string_view bytes) {
  if (IsTerminal(stream)) return WriteToConsole(HandleOf(stream), bytes);
  while (!bytes.empty()) {
    DWORD written = 0;
    if (!::WriteFile(HandleOf(stream), bytes.data(), std::min<size_t>(bytes.size(), 1 << 20), &written, nullptr)) {
      return GetLastError();
    }
    if (written == 0) ::Sleep(1);  // the parent has left a pipe non-blocking
    bytes.remove_prefix(written);
  }
  return 0;
}

constexpr DWORD kLongestVariable = 32767;

}  // namespace

void PrepareProcess() {
  // This also binds whatever the system's own DLLs load later.
  SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_SYSTEM32);
  SetErrorMode(GetErrorMode() | SEM_FAILCRITICALERRORS);  // an empty drive is an error, not a dialog
  SetConsoleCtrlHandler(OnControl, TRUE);
  SetUnhandledExceptionFilter(OnCrash);
  std::signal(SIGABRT, [](int /*signal*/) { RestoreTerminal(); });
  std::atexit(RestoreTerminal);
}

void CatchTermination() {}
bool TerminationPending() { return false; }

std::string ArgumentText(const wchar_t* argument) { return Utf8Of(argument); }

uint64_t ProcessNumber() { return GetCurrentProcessId(); }

bool IsTerminal(Standard stream) {
  DWORD mode = 0;
  return GetConsoleMode(HandleOf(stream), &mode);
}

void WriteOutput(std::string_view bytes) {
  const DWORD error = WriteTo(Standard::kOutput, bytes);
  if (error == ERROR_NO_DATA || error == ERROR_BROKEN_PIPE || error == ERROR_PIPE_NOT_CONNECTED) throw OutputClosed();
  if (error == ERROR_OPERATION_ABORTED) throw Interrupted();
  if (error != 0) throw Failure("Cannot write to standard output: " + ErrorText(error) + ".");
}

void WriteError(std::string_view bytes) noexcept {
  try {
    WriteTo(Standard::kError, bytes);
  } catch (const std::bad_alloc&) {
    // Nothing more can be said.
  }
}

std::string Environment(const std::string& name) {
  std::wstring value(kLongestVariable, 0);
  value.resize(GetEnvironmentVariableW(Utf16Of(name).c_str(), value.data(), kLongestVariable));
  return Utf8Of(value);
}

std::string WithPercentVariables(const std::string& text) {
  std::wstring filled(kLongestVariable, 0);
  const DWORD size = ExpandEnvironmentStringsW(Utf16Of(text).c_str(), filled.data(), kLongestVariable);
  return size == 0 || size > kLongestVariable ? text : Utf8Of({filled.data(), size - 1});
}

// As Python finds it, since huggingface_hub does. HOME plays no part.
std::string HomeFolder() {
  if (std::string profile = Environment("USERPROFILE"); !profile.empty()) return profile;
  if (const std::string path = Environment("HOMEPATH"); !path.empty()) return Environment("HOMEDRIVE") + path;
  throw Failure("USERPROFILE is not set. Set HF_HOME to a folder for downloaded models.");
}

void* OpenLibrary(const char* name) {
  return LoadLibraryExW(Utf16Of(name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
}

void* FindSymbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace lodger::app::os
