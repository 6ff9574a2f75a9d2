// Files and folders. Paths are UTF-8 on every platform, and errors name the path and the system's reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lodger {

struct FileStatus {
  enum class Kind : uint8_t { kFile, kFolder, kOther };
  Kind kind = Kind::kOther;
  uint64_t size = 0;
  int64_t modified_ns = 0;  // since 1970
  int64_t changed_ns = 0;   // moves on any change, and cannot be set back
  uint64_t device = 0;
  uint64_t serial = 0;  // with `device`, tells files apart
};

// Follows links. Empty if there is nothing at the path.
std::optional<FileStatus> StatusOf(const std::string& path);
std::vector<std::string> ListFolder(const std::string& path);  // names, sorted
void MakeFolders(const std::string& path);
bool RemoveFile(const std::string& path) noexcept;
void Touch(const std::string& path) noexcept;  // sets the modification time to now, if it may
uint64_t FreeBytes(const std::string& folder);

std::string JoinPath(std::string_view folder, std::string_view name);
std::string_view FileNameOf(std::string_view path);
std::string_view FolderOf(std::string_view path);  // "." for a bare name

// Throws kLimit if the file is larger than `max_bytes`.
std::string ReadFile(const std::string& path, uint64_t max_bytes);
// For a file that need not be there: empty wherever ReadFile would fail.
std::string ReadFileOrEmpty(const std::string& path, uint64_t max_bytes);

// A part of a file that the host has open. It may begin at any byte.
struct FileRegion {
  int descriptor = -1;
  uint64_t offset = 0;
  uint64_t size = 0;  // 0 reaches to the end
};

// A regular file, or a part of one, mapped read-only. It holds no descriptor.
class MappedFile {
 public:
  explicit MappedFile(std::string path);
  explicit MappedFile(const FileRegion& region);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }     // for a region, only a name for messages
  const FileStatus& status() const { return status_; }  // of the whole file, as it was when mapped
  uint64_t offset() const { return offset_; }           // of bytes() in that file
  std::span<const std::byte> bytes() const { return bytes_; }

  // Takes a part of bytes() out of the process's resident memory. It can still be read.
  void Evict(std::span<const std::byte> part) const noexcept;
  // Reads a part of bytes() now, into large pages where possible, because it will be read again and again.
  void Populate(std::span<const std::byte> part) const noexcept;

 private:
  std::string path_;
  FileStatus status_;
  uint64_t offset_ = 0;
  std::span<const std::byte> bytes_;
};

// A file that appears at its path whole, or not at all. Until Commit it has a temporary name beside that path, which
// ends in kSuffix, and destruction removes it. It never replaces a read-only file.
class AtomicFile {
 public:
  static constexpr std::string_view kSuffix = ".partial";

  // A personal file stays what its owner made it: it keeps its permissions and the symbolic links to it, and a new one
  // is for its owner alone. On Windows a file has the permissions of its folder, and people do not keep one behind a
  // link, so there the two are alike.
  enum class Kind : uint8_t { kOrdinary, kPersonal };

  explicit AtomicFile(std::string path, Kind kind = Kind::kOrdinary);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::string& path() const { return path_; }  // of a personal file, behind any links
  const std::string& temporary_path() const { return temporary_path_; }
  void Append(std::span<const std::byte> bytes);
  void Commit();  // waits for the disk, then renames
  // Only renames, so after a loss of power the file may hold anything.
  void CommitUnsynced();

 private:
  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
  bool committed_ = false;
};

}  // namespace lodger
