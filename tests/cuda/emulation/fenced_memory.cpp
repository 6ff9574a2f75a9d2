#include "cuda/emulation/fenced_memory.h"

#include <algorithm>
#include <cstring>
#include <new>

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>

extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*, size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*, size_t);
// NOLINTEND(readability-identifier-naming)
}
#endif

namespace lodger::emulation {
namespace {

constexpr size_t kPageBytes = 4096;

#ifdef _WIN32
// Wine keeps a byte for each reserved page.
constexpr size_t kFenceBytes = size_t{1} << 20;

std::byte* MapFenced(size_t room) {
  auto* start =
      static_cast<std::byte*>(VirtualAlloc(nullptr, kPageBytes + room + kFenceBytes, MEM_RESERVE, PAGE_NOACCESS));
  if (start && VirtualAlloc(start + kPageBytes, room, MEM_COMMIT, PAGE_READWRITE)) return start + kPageBytes;
  if (start) VirtualFree(start, 0, MEM_RELEASE);
  throw std::bad_alloc();
}
void UnmapFenced(std::byte* pages, size_t) { VirtualFree(pages - kPageBytes, 0, MEM_RELEASE); }
void Watch(std::byte*, size_t, bool) {}
#else
// As far as a 32-bit index of words reaches, so it also catches one that has gone below zero.
constexpr size_t kFenceBytes = size_t{16} << 30;

void UnmapFenced(std::byte* pages, size_t room) { munmap(pages - kPageBytes, kPageBytes + room + kFenceBytes); }

std::byte* MapFenced(size_t room) {
  void* start = mmap(nullptr, kPageBytes + room + kFenceBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::byte* pages = static_cast<std::byte*>(start) + kPageBytes;
  if (mprotect(pages, room, PROT_READ | PROT_WRITE) == 0) return pages;
  UnmapFenced(pages, room);
  throw std::bad_alloc();
}

void Watch(std::byte* start, size_t bytes, bool watched) {
  const auto call = watched ? __asan_poison_memory_region : __asan_unpoison_memory_region;
  if (call) call(start, bytes);
}
#endif

size_t RoundedUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

void FillAsUnwritten(std::byte* start, size_t bytes) {
  static_assert(kUnwritten >> 16 == (kUnwritten & 0xffff));
  std::memcpy(start, &kUnwritten, std::min(bytes, sizeof kUnwritten));
  for (size_t done = sizeof kUnwritten; done < bytes; done *= 2) {
    std::memcpy(start + done, start, std::min(done, bytes - done));
  }
}

FencedMemory::FencedMemory(size_t capacity) : room_(RoundedUp(capacity, kPageBytes)), pages_(MapFenced(room_)) {
  Resize(capacity);
}

FencedMemory::~FencedMemory() {
  Watch(pages_, room_, false);
  UnmapFenced(pages_, room_);
}

void FencedMemory::Resize(size_t bytes) {
  if (data_ && bytes == size_) return;
  if (data_) Watch(pages_, room_, false);
  std::byte* end = pages_ + room_;
  size_ = bytes;
  data_ = end - RoundedUp(bytes, 16);
  Watch(pages_, data_ - pages_, true);
  Watch(data_ + size_, end - data_ - size_, true);
}

void ForgetFrames(std::byte* stack, size_t bytes) { Watch(stack, bytes, false); }

}  // namespace lodger::emulation
