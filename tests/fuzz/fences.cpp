// AddressSanitizer does not watch mapped memory, which holds the files, the weights and the state. So the linker sends
// the library's mappings here, where each gains a forbidden stretch after its last byte.
#include <sys/mman.h>

namespace {

constexpr size_t kFenceBytes = 1 << 16;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the sanitizer and the linker choose these names.
extern "C" {

void __asan_poison_memory_region(const volatile void* start, size_t size);
void __asan_unpoison_memory_region(const volatile void* start, size_t size);
decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;

void* __wrap_mmap(void* address, size_t size, int protection, int flags, int descriptor, off_t offset) {
  void* pages = __real_mmap(address, size + kFenceBytes, protection, flags, descriptor, offset);
  if (pages != MAP_FAILED) __asan_poison_memory_region(static_cast<char*>(pages) + size, kFenceBytes);
  return pages;
}

int __wrap_munmap(void* pages, size_t size) {
  __asan_unpoison_memory_region(static_cast<char*>(pages) + size, kFenceBytes);
  return __real_munmap(pages, size + kFenceBytes);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
