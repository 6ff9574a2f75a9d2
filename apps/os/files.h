// Files, folders, links and locks. Paths are UTF-8. What changes the disk throws FileError when it cannot.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/failure.h"

namespace lodger::app::os {

class FileError : public Failure {
 public:
  using Failure::Failure;
};

#ifdef _WIN32
inline constexpr std::string_view kSeparators = "/\\";
inline constexpr std::string_view kNullDevice = "NUL";
#else
inline constexpr std::string_view kSeparators = "/";
inline constexpr std::string_view kNullDevice = "/dev/null";
#endif

// '/' works everywhere, but a path for people or for other programs should look as they expect.
std::string WithSystemSeparators(std::string path);
// Whether files on this system can have these names.
bool CanStore(std::string_view relative_path);

// These follow links.
bool Exists(const std::string& path);
bool IsFolder(const std::string& path);
std::optional<uint64_t> FileSize(const std::string& path);  // nothing unless it is a regular file
int64_t ChangeTime(const std::string& path);                // only for comparing
bool SameFile(const std::string& a, const std::string& b);
std::string RealPath(const std::string& path);  // with '/'; empty if it leads nowhere
uint64_t FreeBytes(const std::string& folder);

// The names in a folder, sorted; none if it cannot be read.
std::vector<std::string> ListFolder(const std::string& folder);
// Everything but folders below a folder, as sorted relative paths with '/'. Links are not followed.
std::vector<std::string> ListTree(const std::string& folder);

// Reads pipes and devices too. Fails if there are more than `max_bytes`.
std::string ReadFile(const std::string& path, uint64_t max_bytes);

// These make the folders that they need, and the new file appears whole or not at all.
void WriteFile(const std::string& path, std::string_view bytes);
// A hard link, or else a copy.
void Duplicate(const std::string& source, const std::string& path);
// A symbolic link; `target` is relative to its folder. False on Windows, and wherever else there are none.
bool Link(const std::string& target, const std::string& path);

void Rename(const std::string& from, const std::string& to);
// Removes a file, a link or a whole folder, if it is there, and gives the bytes freed.
uint64_t Remove(const std::string& path);

// A name beside `path` for a file or a folder in the making. Whatever still has that name at the end is removed.
class Draft {
 public:
  explicit Draft(const std::string& path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { Clear(); }

  const std::string& path() const { return path_; }

 private:
  void Clear() const noexcept;

  std::string path_;
};

class File {
 public:
  enum class Mode { kRead, kUpdate };  // kUpdate creates the file and its folders, and keeps what it holds

  File(std::string path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // The next bytes, valid until the next call; empty at the end.
  std::string_view Read();
  void WriteAt(uint64_t offset, std::string_view bytes);
  void Truncate();
  // Returns when the disk has everything.
  void Sync();

  // Takes the lock that Python's filelock takes, until the file is closed; false if another process has it.
  bool TryLock();

 private:
  static constexpr size_t kBlockBytes = size_t{256} << 10;

  void Open();

  std::string path_;
  Mode mode_;
  int descriptor_ = -1;  // on Windows a handle, of which only 32 bits count
  std::string block_;
};

}  // namespace lodger::app::os
