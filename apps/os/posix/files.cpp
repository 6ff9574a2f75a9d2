#include "os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "os/primitives.h"
#include "os/process.h"

namespace lodger::app::os {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void Fail(const char* action, const std::string& path, std::error_code error) {
  throw FileError(std::string("Cannot ") + action + " " + path + ": " + error.message() + ".");
}

[[noreturn]] void FailWithErrno(const char* action, const std::string& path) {
  Fail(action, path, {errno, std::generic_category()});
}

}  // namespace

std::string WithSystemSeparators(std::string path) { return path; }

bool CanStore(std::string_view /*relative_path*/) { return true; }

bool Exists(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool IsFolder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

std::optional<uint64_t> FileSize(const std::string& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

int64_t ChangeTime(const std::string& path) {
  std::error_code error;
  return fs::last_write_time(path, error).time_since_epoch().count();
}

bool SameFile(const std::string& a, const std::string& b) {
  std::error_code error;
  return fs::equivalent(a, b, error);
}

std::string RealPath(const std::string& path) {
  std::error_code error;
  return fs::canonical(path, error).string();
}

uint64_t FreeBytes(const std::string& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  return error || space.capacity == 0 ? UINT64_MAX : space.available;  // some network file systems cannot tell
}

std::vector<std::string> ListFolder(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void MakeFoldersFor(const std::string& path) {
  std::error_code error;
  const fs::path folder = fs::path(path).parent_path();
  fs::create_directories(folder, error);
  if (error) Fail("make the folder", folder.string(), error);
}

bool IsPlainFolder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(fs::symlink_status(path, error));
}

bool TrySymbolicLink(const std::string& target, const std::string& path) {
  return symlink(target.c_str(), path.c_str()) == 0;
}

void LinkOrCopy(const std::string& source, const std::string& path) {
  std::error_code error;
  fs::create_hard_link(source, path, error);
  if (error) fs::copy_file(source, path, error);
  if (error) Fail("create", path, error);
}

void Rename(const std::string& from, const std::string& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) Fail("create", to, error);
}

uint64_t RemoveEntry(const std::string& path) {
  std::error_code error;
  const bool last_name = fs::is_regular_file(fs::symlink_status(path, error)) && fs::hard_link_count(path, error) == 1;
  const uint64_t bytes = last_name ? FileSize(path).value_or(0) : 0;
  fs::remove(path, error);
  if (error) Fail("remove", path, error);
  return bytes;
}

File::File(std::string path, Mode mode) : path_(std::move(path)), mode_(mode) { Open(); }

File::~File() { close(descriptor_); }

void File::Open() {
  if (mode_ == Mode::kUpdate) MakeFoldersFor(path_);
  descriptor_ = open(path_.c_str(), O_CLOEXEC | (mode_ == Mode::kRead ? O_RDONLY : O_RDWR | O_CREAT), 0666);
  if (descriptor_ < 0) FailWithErrno(mode_ == Mode::kRead ? "read" : "write", path_);
}

std::string_view File::Read() {
  block_.resize(kBlockBytes);
  while (true) {
    ThrowIfInterrupted();
    const ssize_t size = read(descriptor_, block_.data(), block_.size());
    if (size >= 0) return {block_.data(), static_cast<size_t>(size)};
    if (errno != EINTR) FailWithErrno("read", path_);
  }
}

void File::WriteAt(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) FailWithErrno("write", path_);
    bytes.remove_prefix(size);
    offset += size;
  }
}

void File::Truncate() {
  if (ftruncate(descriptor_, 0) != 0) FailWithErrno("write", path_);
}

void File::Sync() {
  if (fsync(descriptor_) != 0 && errno != EINVAL) FailWithErrno("write", path_);
}

bool File::TryLock() {
  // On a file system without locks the work goes on unguarded, as it does in huggingface_hub.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK && errno != EINTR;
  // The last holder may have removed the file, and a lock on a removed file keeps nobody out.
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || status.st_nlink > 0) return true;
  close(std::exchange(descriptor_, -1));
  Open();
  return false;
}

}  // namespace lodger::app::os
