#include "platform/crash_marker.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <tuple>

#include "base/error.h"
#include "platform/file.h"
#include "platform/file_shared.h"

namespace lodger {
namespace {

// It waits only for an IsAbandoned that is looking at the empty file.
bool LockMarker(int descriptor) {
  while (flock(descriptor, LOCK_EX) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

void WithdrawMarker(const std::string& path, int descriptor) noexcept {
  std::ignore = ftruncate(descriptor, 0);
  close(descriptor);
  RemoveFile(path);
}

}  // namespace

CrashMarker::CrashMarker(std::string path, bool durable) : path_(std::move(path)) {
  RequireNoNul(path_);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  // Past a limit on the size of files, a write would raise a signal.
  rlimit limit{};
  const bool allowed = getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur > 0;
  if (descriptor_ >= 0 && !allowed) errno = EFBIG;
  if (descriptor_ >= 0 && allowed && LockMarker(descriptor_) && write(descriptor_, "\n", 1) == 1) {
    if (durable) fsync(descriptor_);
    return;
  }
  const int cause = errno;
  if (descriptor_ >= 0) WithdrawMarker(path_, descriptor_);
  Fail(ErrorCode::kIo, "Cannot write ", path_, ": ", std::generic_category().message(cause), ".");
}

CrashMarker::~CrashMarker() { WithdrawMarker(path_, descriptor_); }

bool CrashMarker::IsAbandoned(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  struct stat status{};
  const bool abandoned =
      flock(descriptor, LOCK_SH | LOCK_NB) == 0 && fstat(descriptor, &status) == 0 && status.st_size > 0;
  close(descriptor);
  return abandoned;
}

}  // namespace lodger
