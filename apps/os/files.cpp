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

#include "common/text.h"
#include "os/process.h"

namespace lodger::app::os {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBlockBytes = size_t{256} << 10;

[[noreturn]] void Fail(const char* action, const std::string& path, std::error_code error) {
  throw FileError(std::string("Cannot ") + action + " " + path + ": " + error.message() + ".");
}

[[noreturn]] void FailWithErrno(const char* action, const std::string& path) {
  Fail(action, path, {errno, std::generic_category()});
}

void MakeFoldersFor(const std::string& path) {
  std::error_code error;
  const fs::path folder = fs::path(path).parent_path();
  fs::create_directories(folder, error);
  if (error) Fail("make the folder", folder.string(), error);
}

// A name beside `path` for a file in the making. Whatever still has that name at the end is removed.
class Draft {
 public:
  explicit Draft(const std::string& path) : path_(path + "." + std::to_string(getpid()) + ".tmp") {
    MakeFoldersFor(path_);
    unlink(path_.c_str());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace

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

std::vector<std::string> ListTree(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& name : ListFolder(folder)) {
    std::error_code error;
    if (fs::is_directory(fs::symlink_status(folder + "/" + name, error))) {
      for (const std::string& inner : ListTree(folder + "/" + name)) paths.push_back(name + "/" + inner);
    } else {
      paths.push_back(name);
    }
  }
  return paths;
}

std::string ReadFile(const std::string& path, uint64_t max_bytes) {
  const auto check = [&](uint64_t size) {
    if (size > max_bytes) throw FileError(path + " is larger than the limit of " + Grouped(max_bytes) + " bytes.");
  };
  check(FileSize(path).value_or(0));
  File file(path, File::Mode::kRead);
  std::string bytes;
  for (std::string_view block = file.Read(); !block.empty(); block = file.Read()) {
    check(bytes.size() + block.size());
    bytes += block;
  }
  return bytes;
}

void WriteFile(const std::string& path, std::string_view bytes) {
  const Draft draft(path);
  {
    File file(draft.path(), File::Mode::kUpdate);
    file.WriteAt(0, bytes);
    file.Sync();
  }
  Rename(draft.path(), path);
}

void Link(const std::string& target, const std::string& path) {
  const Draft draft(path);
  const fs::path source = fs::path(path).parent_path() / target;
  std::error_code error;
  fs::create_symlink(target, draft.path(), error);
  if (error) fs::create_hard_link(source, draft.path(), error);
  if (error) fs::copy_file(source, draft.path(), error);
  if (error) Fail("create", path, error);
  Rename(draft.path(), path);
}

void Rename(const std::string& from, const std::string& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) Fail("create", to, error);
}

uint64_t Remove(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  uint64_t bytes = fs::is_regular_file(status) ? FileSize(path).value_or(0) : 0;
  if (fs::is_directory(status)) {
    for (const std::string& name : ListFolder(path)) bytes += Remove(path + "/" + name);
  }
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
