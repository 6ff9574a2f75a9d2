// Preloaded, it kills the process at the point numbered KILL_AT: before and after each call by which a save changes the
// disk, and in the middle of each write.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int Point(int result) {
  static int passed;
  if (passed++ == atoi(getenv("KILL_AT"))) raise(SIGKILL);
  return result;
}

ssize_t write(int descriptor, const void* data, size_t size) {
  if (descriptor <= STDERR_FILENO) return REAL(write)(descriptor, data, size);
  Point(0);
  const ssize_t half = REAL(write)(descriptor, data, size / 2);
  Point(0);
  return half + REAL(write)(descriptor, (const char*)data + half, size - half);
}

int fchmod(int descriptor, mode_t mode) { return Point(0) + REAL(fchmod)(descriptor, mode); }
int fsync(int descriptor) { return Point(0) + REAL(fsync)(descriptor); }

int rename(const char* from, const char* to) {
  Point(0);
  return Point(REAL(rename)(from, to));
}
