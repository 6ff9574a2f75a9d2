#include "platform/memory.h"

#include <algorithm>

#include "base/error.h"
#include "platform/windows/win32.h"

namespace lodger {

size_t SystemPageSize() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

// Windows refuses what it could not back with memory or the page file, however much memory is idle.
std::optional<uint64_t> AvailableMemory() {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  if (!GlobalMemoryStatusEx(&status)) return std::nullopt;
  return std::min(status.ullAvailPhys, status.ullAvailPageFile);
}

// Large pages need a privilege that users lack, and can never be paged out.
void PreferLargePages(std::span<std::byte> /*memory*/) noexcept {}

// All of it counts against the commit limit at once. In return, touching it later cannot fail.
SystemMemory::SystemMemory(size_t size) {
  if (size == 0) return;
  void* data = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (data == nullptr) {
    Fail(ErrorCode::kOutOfMemory, "Windows refused to commit ", Grouped(size),
         " bytes of memory. Close other programs, enlarge the page file, or use a smaller model, quantisation or "
         "context.");
  }
  bytes_ = {static_cast<std::byte*>(data), size};
}

SystemMemory::~SystemMemory() {
  if (!bytes_.empty()) VirtualFree(bytes_.data(), 0, MEM_RELEASE);
}

// The pages stay committed, since committing them again could fail. Unlocking takes them out of the working set.
void SystemMemory::Discard() const noexcept {
  if (bytes_.empty()) return;
  VirtualAlloc(bytes_.data(), bytes_.size(), MEM_RESET, PAGE_READWRITE);
  VirtualUnlock(bytes_.data(), bytes_.size());
}

}  // namespace lodger
