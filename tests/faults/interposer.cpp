#include "faults/interposer.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

// glibc's allocator under its second names, since dlsym itself allocates.
void* RealMalloc(size_t size) asm("__libc_malloc");
void* RealCalloc(size_t count, size_t size) asm("__libc_calloc");
void* RealRealloc(void* memory, size_t size) asm("__libc_realloc");
void* RealAligned(size_t alignment, size_t size) asm("__libc_memalign");
void RealFree(void* memory) asm("__libc_free");

namespace lodger::faults {
namespace {

thread_local Caller::Kind caller = Caller::kTest;
thread_local size_t thread_number = 0;

Fault planned;
Trace* first_failure = nullptr;
std::atomic<bool> armed{false};
std::atomic<bool> struck{false};
std::atomic<size_t> threads_started{0};
std::array<std::array<std::atomic<int64_t>, kMostThreads>, kNeeds> calls_made;

std::atomic<int64_t> held_allocations{0};
std::atomic<int64_t> held_descriptors{0};
std::atomic<int64_t> held_mapped_bytes{0};
std::atomic<int64_t> held_threads{0};
std::atomic<mode_t> last_mode{0};

bool IsOfFiles(Need need) { return need == Need::kFile || need == Need::kTransfer; }

// Counts a call, and sets errno if it is to fail.
bool Fails(Need need, bool even_later = true) {
  if (caller != Caller::kLibrary || !armed) return false;
  const int64_t call = calls_made[static_cast<size_t>(need)].at(thread_number)++;
  if (need == planned.need && thread_number == planned.thread && call == planned.call) {
    const Caller test(Caller::kTest);
    backtrace(first_failure->data(), static_cast<int>(first_failure->size()));
    struck = true;
  } else {
    const bool alike = need == planned.need || (IsOfFiles(need) && IsOfFiles(planned.need));
    if (!(struck && planned.lasting && alike && even_later)) return false;
  }
  errno = planned.cause;
  return true;
}

void Hold(std::atomic<int64_t>& held, int64_t amount) {
  if (caller != Caller::kTest) held += amount;
}

void* Allocated(void* memory) {
  Hold(held_allocations, memory != nullptr ? 1 : 0);
  return memory;
}

// What the C library allocates for itself inside a call is its own affair.
template <class Result, class... Arguments>
Result Real(const char* name, Arguments... arguments) {
  const Caller test(Caller::kTest);
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class... Arguments>
int FileCall(const char* name, Arguments... arguments) {
  return Fails(Need::kFile) ? -1 : Real<int>(name, arguments...);
}

ssize_t Transfer(const char* name, int descriptor, const void* data, size_t size) {
  if (!Fails(Need::kTransfer)) return Real<ssize_t>(name, descriptor, data, size);
  return planned.cause != 0 ? -1 : Real<ssize_t>(name, descriptor, data, (size + 1) / 2);
}

struct ThreadStart {
  void* (*run)(void*);
  void* argument;
  size_t number;
};

void* RunLibraryThread(void* given) {
  const ThreadStart start = *std::unique_ptr<ThreadStart>(static_cast<ThreadStart*>(given));
  thread_number = start.number;
  const Caller library(Caller::kLibrary);
  return start.run(start.argument);
}

}  // namespace

Caller::Caller(Kind kind) : outer_(std::exchange(caller, kind)) {}
Caller::~Caller() { caller = outer_; }

void NumberThreadsAnew() { threads_started = 0; }

void Arm(const Fault& fault, Trace& trace) {
  for (auto& of_need : calls_made) {
    for (std::atomic<int64_t>& count : of_need) count = 0;
  }
  planned = fault;
  first_failure = &trace;
  struck = false;
  armed = true;
}

void Disarm() { armed = false; }
bool HasStruck() { return struck; }

CallCounts CallsMade() {
  CallCounts counts{};
  for (size_t need = 0; need < kNeeds; ++need) {
    for (size_t thread = 0; thread < kMostThreads; ++thread) counts[need][thread] = calls_made[need][thread];
  }
  return counts;
}

Holdings HeldByLibrary() { return {held_allocations, held_descriptors, held_mapped_bytes, held_threads}; }
mode_t ModeOfLastNewFile() { return last_mode; }

// Only the linker knows these by the C library's names, so their types need not repeat those of its headers.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define INTERPOSE(symbol, declaration)                     \
  [[gnu::visibility("default")]] declaration asm(#symbol); \
  declaration
// NOLINTEND(bugprone-macro-parentheses)

INTERPOSE(malloc, void* Malloc(size_t size)) { return Fails(Need::kMemory) ? nullptr : Allocated(RealMalloc(size)); }

INTERPOSE(calloc, void* Calloc(size_t count, size_t size)) {
  return Fails(Need::kMemory) ? nullptr : Allocated(RealCalloc(count, size));
}

INTERPOSE(realloc, void* Realloc(void* memory, size_t size)) {
  if (memory == nullptr) return Malloc(size);
  return Fails(Need::kMemory) ? nullptr : RealRealloc(memory, size);
}

INTERPOSE(aligned_alloc, void* AlignedAlloc(size_t alignment, size_t size)) {
  return Fails(Need::kMemory) ? nullptr : Allocated(RealAligned(alignment, size));
}

INTERPOSE(posix_memalign, int PosixMemalign(void** memory, size_t alignment, size_t size)) {
  *memory = AlignedAlloc(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}

// The contents are spoilt, so that a use after this shows.
INTERPOSE(free, void Free(void* memory)) {
  if (memory == nullptr) return;
  if (caller != Caller::kTest) std::memset(memory, 0xdb, malloc_usable_size(memory));
  Hold(held_allocations, -1);
  RealFree(memory);
}

INTERPOSE(mmap, void* Mmap(void* at, size_t size, int access, int flags, int descriptor, off_t offset)) {
  if (Fails(descriptor < 0 ? Need::kMemory : Need::kFile)) return MAP_FAILED;
  void* pages = Real<void*>("mmap", at, size, access, flags, descriptor, offset);
  Hold(held_mapped_bytes, pages != MAP_FAILED ? static_cast<int64_t>(size) : 0);
  return pages;
}

INTERPOSE(munmap, int Munmap(void* pages, size_t size)) {
  Hold(held_mapped_bytes, -static_cast<int64_t>(size));
  return Real<int>("munmap", pages, size);
}

INTERPOSE(open, int Open(const char* path, int flags, mode_t mode)) {
  if ((flags & O_CREAT) != 0 && caller != Caller::kTest) last_mode = mode;
  const int descriptor = FileCall("open", path, flags, mode);
  Hold(held_descriptors, descriptor >= 0 ? 1 : 0);
  return descriptor;
}

// As on Linux, the descriptor is gone even if the call fails.
INTERPOSE(close, int Close(int descriptor)) {
  const int result = Real<int>("close", descriptor);
  Hold(held_descriptors, -1);
  return Fails(Need::kFile) ? -1 : result;
}

INTERPOSE(opendir, void* Opendir(const char* path)) {
  void* folder = Fails(Need::kFile) ? nullptr : Real<void*>("opendir", path);
  Hold(held_descriptors, folder != nullptr ? 1 : 0);
  return folder;
}

INTERPOSE(closedir, int Closedir(void* folder)) {
  Hold(held_descriptors, -1);
  return Real<int>("closedir", folder);
}

INTERPOSE(readdir, void* Readdir(void* folder)) {
  return Fails(Need::kFile) ? nullptr : Real<void*>("readdir", folder);
}

INTERPOSE(readlink, ssize_t Readlink(const char* path, char* target, size_t size)) {
  return Fails(Need::kFile) ? -1 : Real<ssize_t>("readlink", path, target, size);
}

// A lasting fault spares it, since nobody could clear up otherwise.
INTERPOSE(unlink, int Unlink(const char* path)) {
  return Fails(Need::kFile, /*even_later=*/false) ? -1 : Real<int>("unlink", path);
}

// No test loses power, so none needs to wait for the disk.
INTERPOSE(fsync, int Fsync(int /*descriptor*/)) { return Fails(Need::kFile) ? -1 : 0; }

INTERPOSE(read, ssize_t Read(int from, void* data, size_t size)) { return Transfer("read", from, data, size); }
INTERPOSE(write, ssize_t Write(int to, const void* data, size_t size)) { return Transfer("write", to, data, size); }
INTERPOSE(access, int Access(const char* path, int mode)) { return FileCall("access", path, mode); }
INTERPOSE(fchmod, int Fchmod(int file, mode_t mode)) { return FileCall("fchmod", file, mode); }
INTERPOSE(fcntl, int Fcntl(int file, int command, void* value)) { return FileCall("fcntl", file, command, value); }
INTERPOSE(flock, int Flock(int file, int operation)) { return FileCall("flock", file, operation); }
INTERPOSE(fstat, int Fstat(int file, void* status)) { return FileCall("fstat", file, status); }
INTERPOSE(ftruncate, int Ftruncate(int file, off_t size)) { return FileCall("ftruncate", file, size); }
INTERPOSE(getentropy, int Getentropy(void* data, size_t size)) { return FileCall("getentropy", data, size); }
INTERPOSE(getrlimit, int Getrlimit(int resource, void* limit)) { return FileCall("getrlimit", resource, limit); }
INTERPOSE(madvise, int Madvise(void* pages, size_t size, int advice)) {
  return FileCall("madvise", pages, size, advice);
}
INTERPOSE(mkdir, int Mkdir(const char* path, mode_t mode)) { return FileCall("mkdir", path, mode); }
INTERPOSE(rename, int Rename(const char* from, const char* to)) { return FileCall("rename", from, to); }
INTERPOSE(stat, int Stat(const char* path, void* status)) { return FileCall("stat", path, status); }
INTERPOSE(statvfs, int Statvfs(const char* path, void* status)) { return FileCall("statvfs", path, status); }

INTERPOSE(utimensat, int Utimensat(int folder, const char* path, const void* times, int flags)) {
  return FileCall("utimensat", folder, path, times, flags);
}

INTERPOSE(pthread_create, int PthreadCreate(pthread_t* thread, const void* how, void* (*run)(void*), void* argument)) {
  if (caller == Caller::kTest) return Real<int>("pthread_create", thread, how, run, argument);
  const size_t number = ++threads_started;
  if (Fails(Need::kThread)) return planned.cause;
  Hold(held_threads, 1);
  const Caller test(Caller::kTest);
  return Real<int>("pthread_create", thread, how, &RunLibraryThread, new ThreadStart{run, argument, number});
}

INTERPOSE(pthread_join, int PthreadJoin(pthread_t thread, void** result)) {
  Hold(held_threads, -1);
  return Real<int>("pthread_join", thread, result);
}

}  // namespace lodger::faults
