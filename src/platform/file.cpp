#include "platform/file.h"

#include "base/error.h"
#include "platform/file_shared.h"
#include "platform/system.h"

namespace lodger {

void RequireNoNul(const std::string& path) {
  if (path.find('\0') != std::string::npos) {
    Fail(ErrorCode::kInvalidArgument, "The path ", Quoted(path), " holds a NUL character.");
  }
}

void FailNotRegular(const std::string& path) {
  Fail(ErrorCode::kIo, "Cannot read ", path, ": it is not a regular file.");
}

void FailTooLarge(const std::string& path, uint64_t max_bytes) {
  Fail(ErrorCode::kLimit, path, " is larger than the limit of ", Grouped(max_bytes), " bytes for such a file.");
}

std::string TemporaryPathBeside(const std::string& path) {
  return Concat(path, ".", RandomSeed() % 1'000'000'000'000, AtomicFile::kSuffix);
}

std::string ReadFileOrEmpty(const std::string& path, uint64_t max_bytes) {
  try {
    return ReadFile(path, max_bytes);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace lodger
