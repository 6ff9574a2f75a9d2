#include "platform/system.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#if __has_include(<sys/random.h>) && !defined(__ANDROID__)
#include <sys/random.h>
#define LODGER_HAS_GETENTROPY
#endif

#include "base/error.h"
#include "platform/file.h"
#include "platform/posix/kernel_files.h"

namespace lodger {

std::optional<std::string> Environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> UserCacheFolder() {
  if (auto folder = Environment("XDG_CACHE_HOME"); folder && folder->starts_with('/')) return folder;
  const std::optional<std::string> home = Environment("HOME");
  if (!home) return std::nullopt;
#ifdef __APPLE__
  return JoinPath(*home, "Library/Caches");
#else
  return JoinPath(*home, ".cache");
#endif
}

uint64_t RandomSeed() {
  uint64_t seed = 0;
#ifdef LODGER_HAS_GETENTROPY
  if (getentropy(&seed, sizeof seed) == 0) return seed;
#endif
  seed = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  return (seed ^ ProcessId() << 40) * 0x9e3779b97f4a7c15;
}

std::string BootId() { return KernelFiles().BootId(); }

uint64_t ProcessId() { return static_cast<uint64_t>(getpid()); }

std::string SystemName() {
  utsname names{};
  uname(&names);
#if defined(__ANDROID__)
  return Concat("Android, kernel ", &names.release[0]);
#elif defined(__GLIBC__)
  return Concat(&names.sysname[0], " ", &names.release[0], ", glibc ", gnu_get_libc_version());
#else
  return Concat(&names.sysname[0], " ", &names.release[0]);
#endif
}

}  // namespace lodger
