#include "os/windows/win32.h"

#include "common/text.h"

namespace lodger::app::os {

std::string Utf8Of(std::wstring_view text) {
  std::string bytes;
  while (!text.empty()) {
    const bool pair = text.size() > 1 && IS_SURROGATE_PAIR(text[0], text[1]);
    AppendUtf8(bytes, pair ? 0x10000 + ((text[0] - 0xd800) << 10) + (text[1] - 0xdc00) : text[0]);
    text.remove_prefix(pair ? 2 : 1);
  }
  return bytes;
}

std::wstring Utf16Of(std::string_view text) {
  std::wstring units;
  while (!text.empty()) {
    Character c = CharacterAt(text, 0);
    if (!c.valid && text.size() >= 3 && text[0] == '\xed' && (text[1] & 0xe0) == 0xa0 && (text[2] & 0xc0) == 0x80) {
      c = {static_cast<char32_t>(0xd000 | (text[1] & 0x3f) << 6 | (text[2] & 0x3f)), 3, false};
    }
    if (c.code >= 0x10000) units += static_cast<wchar_t>(0xd800 + ((c.code - 0x10000) >> 10));
    units += static_cast<wchar_t>(c.code >= 0x10000 ? 0xdc00 + (c.code & 0x3ff) : c.code);
    text.remove_prefix(c.size);
  }
  return units;
}

std::string ErrorText(DWORD error, HMODULE library) {
  const DWORD sources = FORMAT_MESSAGE_FROM_SYSTEM | (library != nullptr ? FORMAT_MESSAGE_FROM_HMODULE : 0);
  std::wstring message(512, 0);
  message.resize(FormatMessageW(sources | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK, library, error,
                                0, message.data(), message.size(), nullptr));
  message.erase(message.find_last_not_of(L". \r\n") + 1);
  const std::string number = "Windows error " + std::to_string(error);
  return message.empty() ? number : Utf8Of(message) + " (" + number + ")";
}

HANDLE HandleOf(Standard stream) {
  if (stream == Standard::kInput) return GetStdHandle(STD_INPUT_HANDLE);
  return GetStdHandle(stream == Standard::kOutput ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

// A write of no bytes reaches a pipe's reader as a read of none. Only in a pipe of messages is that used to mean the
// end.
bool ReadSome(HANDLE source, std::span<char> block, DWORD& size) {
  while (::ReadFile(source, block.data(), block.size(), &size, nullptr)) {
    DWORD kind = 0;
    if (size > 0 || !GetNamedPipeInfo(source, &kind, nullptr, nullptr, nullptr) || (kind & PIPE_TYPE_MESSAGE) != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace lodger::app::os
