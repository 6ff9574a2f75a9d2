#include "platform/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "platform/posix/kernel_files.h"

namespace lodger {

size_t SystemPageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::optional<uint64_t> AvailableMemory() { return KernelFiles().AvailableMemory(); }

void PreferLargePages([[maybe_unused]] std::span<std::byte> memory) noexcept {
#ifdef MADV_HUGEPAGE
  madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
#endif
}

SystemMemory::SystemMemory(size_t size) {
  if (size == 0) return;
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    Fail(ErrorCode::kOutOfMemory, "The system refused ", Grouped(size),
         " bytes of memory. Close other programs, or use a smaller model, quantisation or context.");
  }
  bytes_ = {static_cast<std::byte*>(data), size};
}

SystemMemory::~SystemMemory() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void SystemMemory::Discard() const noexcept {
  if (!bytes_.empty()) madvise(bytes_.data(), bytes_.size(), MADV_DONTNEED);
}

}  // namespace lodger
