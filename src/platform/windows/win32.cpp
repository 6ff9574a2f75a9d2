#include "platform/windows/win32.h"

#include <array>

#include "base/error.h"
#include "base/utf8.h"

namespace lodger {

std::string SystemMessage(DWORD cause) {
  constexpr DWORD kFlags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::array<wchar_t, 512> wide{};
  std::string text =
      Narrow({wide.data(), FormatMessageW(kFlags, nullptr, cause, 0, wide.data(), wide.size(), nullptr)});
  text.erase(text.find_last_not_of(". \r\n") + 1);
  return Concat(text, text.empty() ? "" : " ", "(Windows error ", cause, ")");
}

std::string Narrow(std::wstring_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    char32_t code = text[at];
    if (at + 1 < text.size() && IS_SURROGATE_PAIR(text[at], text[at + 1])) {
      code = 0x10000 + ((code & 0x3ff) << 10) + (text[++at] & 0x3ff);
    }
    AppendUtf8(out, code);
  }
  return out;
}

bool MeansAbsent(DWORD cause) {
  return cause == ERROR_FILE_NOT_FOUND || cause == ERROR_PATH_NOT_FOUND || cause == ERROR_DIRECTORY ||
         cause == ERROR_INVALID_NAME || cause == ERROR_BAD_PATHNAME || cause == ERROR_INVALID_DRIVE ||
         cause == ERROR_BAD_NETPATH || cause == ERROR_BAD_NET_NAME || cause == ERROR_DELETE_PENDING;
}

void FailOn(std::string_view verb, const std::string& path, DWORD cause) {
  ErrorCode code = MeansAbsent(cause) ? ErrorCode::kNotFound : ErrorCode::kIo;
  if (cause == ERROR_NOT_ENOUGH_MEMORY || cause == ERROR_OUTOFMEMORY || cause == ERROR_COMMITMENT_LIMIT) {
    code = ErrorCode::kOutOfMemory;
  }
  Fail(code, "Cannot ", verb, " ", path, ": ", SystemMessage(cause), ".");
}

}  // namespace lodger
