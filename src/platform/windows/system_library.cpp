#include "platform/system_library.h"

#include <cstring>

#include "base/error.h"
#include "platform/windows/win32.h"

namespace lodger {

std::optional<SystemLibrary> SystemLibrary::Open(const Names& names, std::string& reason) {
  if (names.windows == nullptr) {
    reason = "this system has no such library";
    return std::nullopt;
  }
  const std::wstring name(names.windows, names.windows + std::strlen(names.windows));
  // Otherwise a damaged library brings up a dialogue box, and the call waits for it.
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &mode);
  const HMODULE handle = LoadLibraryExW(name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  const DWORD cause = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (handle != nullptr) return SystemLibrary(handle);
  reason = Concat(names.windows, ": ", SystemMessage(cause));
  return std::nullopt;
}

void* SystemLibrary::Address(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

}  // namespace lodger
