// The Windows API, and the translation of text, paths and errors to and from it.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <string>
#include <string_view>

namespace lodger {

// Half of a surrogate pair becomes bytes that are not valid UTF-8, so such a name is refused and never mistaken for
// another.
std::string Narrow(std::wstring_view text);

// Absolute, and with the prefix that lifts the limit of 260 characters. Throws kInvalidArgument unless `path` is UTF-8.
std::wstring NativePath(const std::string& path);

std::string SystemMessage(DWORD cause);  // with no full stop
bool MeansAbsent(DWORD cause);
[[noreturn]] void FailOn(std::string_view verb, const std::string& path, DWORD cause = GetLastError());

// Null if there is none. Every process has ntdll.dll, so this loads nothing.
template <class Function>
Function* FromNtdll(const char* name) {
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name)));
}

}  // namespace lodger
