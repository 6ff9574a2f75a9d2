#include "platform/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "platform/file_shared.h"
#include "platform/memory.h"

namespace lodger {
namespace {

[[noreturn]] void FailOn(std::string_view verb, const std::string& path, int cause = errno) {
  ErrorCode code = ErrorCode::kIo;
  if (cause == ENOENT || cause == ENOTDIR) code = ErrorCode::kNotFound;
  if (cause == ENOMEM) code = ErrorCode::kOutOfMemory;
  Fail(code, "Cannot ", verb, " ", path, ": ", std::generic_category().message(cause), ".");
}

const char* Native(const std::string& path) {
  RequireNoNul(path);
  return path.c_str();
}

FileStatus Convert(const struct stat& raw) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  FileStatus status;
  if (S_ISREG(raw.st_mode)) status.kind = FileStatus::Kind::kFile;
  if (S_ISDIR(raw.st_mode)) status.kind = FileStatus::Kind::kFolder;
  status.size = raw.st_size;
#ifdef __APPLE__
  status.modified_ns = nanoseconds(raw.st_mtimespec);
  status.changed_ns = nanoseconds(raw.st_ctimespec);
#else
  status.modified_ns = nanoseconds(raw.st_mtim);
  status.changed_ns = nanoseconds(raw.st_ctim);
#endif
  status.device = raw.st_dev;
  status.serial = raw.st_ino;
  return status;
}

// Widens a part of a mapping to begin at a page.
std::span<std::byte> FromPageStart(std::span<const std::byte> part) {
  const size_t lead = reinterpret_cast<uintptr_t>(part.data()) % SystemPageSize();
  return {const_cast<std::byte*>(part.data()) - lead, lead + part.size()};
}

bool Advise(std::span<const std::byte> part, int advice) {
  const std::span<std::byte> pages = FromPageStart(part);
  return part.empty() || madvise(pages.data(), pages.size(), advice) == 0;
}

std::span<const std::byte> Map(const FileRegion& region, const std::string& path) {
  if (region.size == 0) return {};
  const size_t lead = region.offset % SystemPageSize();
  const void* pages = mmap(nullptr, lead + region.size, PROT_READ, MAP_SHARED, region.descriptor,
                           static_cast<off_t>(region.offset - lead));
  if (pages == MAP_FAILED) FailOn("map", path);
  return {static_cast<const std::byte*>(pages) + lead, static_cast<size_t>(region.size)};
}

FileStatus StatusOfReadable(int descriptor, const std::string& name) {
  const int flags = fcntl(descriptor, F_GETFL);
  struct stat raw{};
  const auto refuse = [&](std::string_view why) {
    Fail(ErrorCode::kInvalidArgument, "Descriptor ", descriptor, " ", why);
  };
  if (flags < 0 && errno == EBADF) refuse("is not open. Keep it open until the model has been opened.");
  if (flags < 0 || fstat(descriptor, &raw) != 0) FailOn("look at", name);
  if (S_ISDIR(raw.st_mode)) refuse("is a folder. Give a GGUF file, or open the folder by its path.");
  if (!S_ISREG(raw.st_mode))
    refuse("is a pipe, a socket or a device, which cannot be mapped. Copy the model to a file.");
  if ((flags & O_ACCMODE) == O_WRONLY) refuse("is open only for writing. Open the file for reading.");
  return Convert(raw);
}

// A regular file, open for reading. O_NONBLOCK keeps a named pipe from hanging the call.
class Reader {
 public:
  explicit Reader(const std::string& path) : descriptor_(open(Native(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) FailOn("open", path);
    struct stat raw{};
    const int cause = fstat(descriptor_, &raw) == 0 ? 0 : errno;
    status_ = Convert(raw);
    if (cause == 0 && status_.kind == FileStatus::Kind::kFile) return;
    close(descriptor_);
    if (cause != 0) FailOn("look at", path, cause);
    FailNotRegular(path);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  const FileStatus& status() const { return status_; }

 private:
  int descriptor_;
  FileStatus status_;
};

// False if there is nothing at the path.
bool LookAt(const std::string& path, struct stat& raw) {
  if (stat(Native(path), &raw) == 0) return true;
  if (errno != ENOENT && errno != ENOTDIR) FailOn("look at", path);
  return false;
}

// The file that a symbolic link leads to, since a rename would replace the link. Any other path stays as it is.
std::string BehindLinks(std::string path) {
  constexpr int kMostLinks = 40;
  std::array<char, PATH_MAX> target{};
  for (int link = 0; link < kMostLinks; ++link) {
    const ssize_t size = readlink(Native(path), target.data(), target.size());
    if (size < 0 && errno != EINVAL && errno != ENOENT && errno != ENOTDIR) FailOn("look at", path);
    if (size <= 0) break;
    path = JoinPath(target[0] == '/' ? "" : FolderOf(path), {target.data(), static_cast<size_t>(size)});
  }
  return path;
}

}  // namespace

std::optional<FileStatus> StatusOf(const std::string& path) {
  struct stat raw{};
  return LookAt(path, raw) ? std::optional(Convert(raw)) : std::nullopt;
}

std::vector<std::string> ListFolder(const std::string& path) {
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder(opendir(Native(path)));
  if (!folder) FailOn("list", path);
  std::vector<std::string> names;
  // Only errno tells a failure from the end.
  for (errno = 0; const dirent* entry = readdir(folder.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) FailOn("list", path);
  std::sort(names.begin(), names.end());
  return names;
}

void MakeFolders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (!StatusOf(folder) && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) FailOn("make the folder", folder);
  }
}

bool RemoveFile(const std::string& path) noexcept { return unlink(path.c_str()) == 0; }

void Touch(const std::string& path) noexcept { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

uint64_t FreeBytes(const std::string& folder) {
  struct statvfs disk{};
  if (statvfs(Native(folder), &disk) != 0) FailOn("look at", folder);
  return uint64_t{disk.f_bavail} * disk.f_frsize;
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return Concat(folder, folder.empty() || folder.ends_with('/') ? "" : "/", name);
}

std::string_view FileNameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view FolderOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string ReadFile(const std::string& path, uint64_t max_bytes) {
  const Reader file(path);
  std::string bytes;
  std::array<char, 8192> chunk{};
  // Files under /proc claim a size of 0, so the size is only a hint.
  if (file.status().size <= max_bytes) bytes.reserve(file.status().size);
  while (std::max<uint64_t>(file.status().size, bytes.size()) <= max_bytes) {
    const ssize_t count = read(file.descriptor(), chunk.data(), chunk.size());
    if (count == 0) return bytes;
    if (count > 0) bytes.append(chunk.data(), count);
    if (count < 0 && errno != EINTR) FailOn("read", path);
  }
  FailTooLarge(path, max_bytes);
}

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const Reader file(path_);
  status_ = file.status();
  bytes_ = Map({file.descriptor(), 0, status_.size}, path_);
}

MappedFile::MappedFile(const FileRegion& region)
    : path_(Concat("<descriptor ", region.descriptor, ">")),
      status_(StatusOfReadable(region.descriptor, path_)),
      offset_(region.offset) {
  if (offset_ > status_.size || region.size > status_.size - offset_) {
    Fail(ErrorCode::kInvalidArgument, "The file of descriptor ", region.descriptor, " has ", Grouped(status_.size),
         " bytes, too few for the offset ", Grouped(offset_), " and the size ", Grouped(region.size), ".");
  }
  bytes_ = Map({region.descriptor, offset_, region.size != 0 ? region.size : status_.size - offset_}, path_);
}

MappedFile::~MappedFile() {
  const std::span<std::byte> pages = FromPageStart(bytes_);
  if (!bytes_.empty()) munmap(pages.data(), pages.size());
}

void MappedFile::Evict(std::span<const std::byte> part) const noexcept { Advise(part, MADV_DONTNEED); }

void MappedFile::Populate(std::span<const std::byte> part) const noexcept {
  PreferLargePages(FromPageStart(bytes_));
#ifdef MADV_POPULATE_READ
  if (Advise(part, MADV_POPULATE_READ)) return;
#endif
  Advise(part, MADV_WILLNEED);
}

AtomicFile::AtomicFile(std::string path, Kind kind)
    : path_(kind == Kind::kPersonal ? BehindLinks(std::move(path)) : std::move(path)),
      temporary_path_(TemporaryPathBeside(path_)) {
  struct stat old{};
  const bool replaces = LookAt(path_, old) && S_ISREG(old.st_mode);
  // A rename asks only the folder's permission.
  if (replaces && (old.st_mode & 0222) == 0) {
    Fail(ErrorCode::kIo, "Cannot write ", path_, ": it is read-only. Make it writable, or give another path.");
  }
  mode_t mode = 0666;
  if (kind == Kind::kPersonal) mode = replaces ? old.st_mode & 0777 : 0600;
  descriptor_ = open(Native(temporary_path_), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) FailOn("write", path_);
  // This gives back what the umask took. A file system that has no permissions refuses, which does no harm.
  if (kind == Kind::kPersonal) fchmod(descriptor_, mode);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!committed_) RemoveFile(temporary_path_);
}

void AtomicFile::Append(std::span<const std::byte> bytes) {
  // Writing past this limit would raise a signal that kills the host.
  size_ += bytes.size();
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ > limit.rlim_cur) FailOn("write", path_, EFBIG);
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) FailOn("write", path_);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void AtomicFile::Commit() {
  if (fsync(descriptor_) != 0) FailOn("write", path_);
  CommitUnsynced();
}

void AtomicFile::CommitUnsynced() {
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) FailOn("write", path_);
  committed_ = true;
}

}  // namespace lodger
