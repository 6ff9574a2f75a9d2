#include "platform/crash_marker.h"

#include "platform/file.h"
#include "platform/windows/win32.h"

namespace lodger {
namespace {

void WithdrawMarker(const std::string& path, HANDLE file) noexcept {
  SetFilePointer(file, 0, nullptr, FILE_BEGIN);
  SetEndOfFile(file);
  CloseHandle(file);
  RemoveFile(path);
}

}  // namespace

// The lock is that the file is open and not shared.
CrashMarker::CrashMarker(std::string path, bool durable) : path_(std::move(path)) {
  const std::wstring native = NativePath(path_);
  HANDLE file = CreateFileW(native.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) FailOn("write", path_);
  DWORD count = 0;
  if (!WriteFile(file, "\n", 1, &count, nullptr)) {
    const DWORD cause = GetLastError();
    WithdrawMarker(path_, file);
    FailOn("write", path_, cause);
  }
  if (durable) FlushFileBuffers(file);
  descriptor_ = HandleToLong(file);
}

CrashMarker::~CrashMarker() { WithdrawMarker(path_, LongToHandle(descriptor_)); }

bool CrashMarker::IsAbandoned(const std::string& path) {
  HANDLE file = CreateFileW(NativePath(path).c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                            OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return false;
  LARGE_INTEGER size{};
  const bool abandoned = GetFileSizeEx(file, &size) && size.QuadPart > 0;
  CloseHandle(file);
  return abandoned;
}

}  // namespace lodger
