// The Windows API, and text and errors to and from it.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <span>
#include <string>
#include <string_view>

#include "os/process.h"

namespace lodger::app::os {

// Half of a surrogate pair becomes three bytes that are not valid UTF-8, and that UTF-8's checks then refuse.
std::string Utf8Of(std::wstring_view text);
// The way back, for such halves too. Any other broken byte becomes U+FFFD.
std::wstring Utf16Of(std::string_view text);

// In the user's language, without a full stop. `library` may have messages of its own.
std::string ErrorText(DWORD error, HMODULE library = nullptr);

HANDLE HandleOf(Standard stream);

// As ReadFile, but `size` is 0 only at the end.
bool ReadSome(HANDLE source, std::span<char> block, DWORD& size);

// Ends a wait for input, as a signal does elsewhere.
void WakeInput();

}  // namespace lodger::app::os
