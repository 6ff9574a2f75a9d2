#include "os/files.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/text.h"
#include "os/primitives.h"
#include "os/process.h"
#include "os/windows/win32.h"

namespace lodger::app::os {
namespace {

constexpr DWORD kLongestPath = 32767;
constexpr DWORD kShareEverything = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr std::wstring_view kLongPrefix = LR"(\\?\)";
constexpr std::wstring_view kDevicePrefix = LR"(\\.\)";

// With the prefix that lifts the limit of 260 characters, behind which Windows resolves nothing.
std::wstring LongPath(const std::string& path) {
  std::wstring name = Utf16Of(WithSystemSeparators(path));
  if (name.starts_with(kLongPrefix)) return name;
  std::wstring full(kLongestPath, 0);
  full.resize(GetFullPathNameW(name.c_str(), kLongestPath, full.data(), nullptr));
  if (full.empty() || full.starts_with(kDevicePrefix)) return full;
  if (full.starts_with(LR"(\\)")) full.replace(0, 1, L"UNC");
  return full.insert(0, kLongPrefix);
}

bool IsHeld(DWORD error) { return error == ERROR_SHARING_VIOLATION || error == ERROR_ACCESS_DENIED; }

[[noreturn]] void Fail(const char* action, const std::string& path, DWORD error) {
  const bool may_be_held = IsHeld(error) && Exists(path) && !IsFolder(path);
  throw FileError(std::string("Cannot ") + action + " " + WithSystemSeparators(path) + ": " + ErrorText(error) + "." +
                  (may_be_held ? " If another program is using it, close that program." : ""));
}

// Gives 0 or an error's number. A virus scanner or another download may hold a file, a large one for seconds. Denied
// access is more often meant to last.
template <class Attempt>
DWORD Patiently(const Attempt& attempt) {
  constexpr int kTries = 40;
  constexpr int kTriesWhileShared = 400;
  constexpr DWORD kPauseMs = 25;
  for (int tries = 1; !attempt(); ++tries) {
    const DWORD error = GetLastError();
    const int most = error == ERROR_SHARING_VIOLATION && !InterruptPending() ? kTriesWhileShared : kTries;
    if (tries >= most || !(IsHeld(error) || error == ERROR_DIR_NOT_EMPTY)) return error;
    ::Sleep(kPauseMs);
  }
  return 0;
}

// What is at a path. Pipes and devices are left unopened, since to open one may use it up.
class Entry {
 public:
  enum class Links { kFollow, kKeep };

  explicit Entry(const std::string& path, Links links = Links::kFollow) {
    const std::wstring name = LongPath(path);
    if (name.starts_with(kDevicePrefix)) return;
    const DWORD flags = FILE_FLAG_BACKUP_SEMANTICS | (links == Links::kKeep ? FILE_FLAG_OPEN_REPARSE_POINT : 0);
    handle_ = CreateFileW(name.c_str(), FILE_READ_ATTRIBUTES, kShareEverything, nullptr, OPEN_EXISTING, flags, nullptr);
    exists_ = handle_ != INVALID_HANDLE_VALUE && GetFileInformationByHandle(handle_, &facts_);
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    if (handle_ != INVALID_HANDLE_VALUE) CloseHandle(handle_);
  }

  bool exists() const { return exists_; }
  bool has(DWORD attribute) const { return (facts_.dwFileAttributes & attribute) != 0; }
  const BY_HANDLE_FILE_INFORMATION& facts() const { return facts_; }
  uint64_t size() const { return uint64_t{facts_.nFileSizeHigh} << 32 | facts_.nFileSizeLow; }
  std::array<DWORD, 3> identity() const {
    return {facts_.dwVolumeSerialNumber, facts_.nFileIndexHigh, facts_.nFileIndexLow};
  }

  // A symbolic link or a junction. A folder that OneDrive manages is a reparse point too, but leads nowhere else.
  bool IsLink() const {
    FILE_ATTRIBUTE_TAG_INFO tag{};
    return has(FILE_ATTRIBUTE_REPARSE_POINT) &&
           (!GetFileInformationByHandleEx(handle_, FileAttributeTagInfo, &tag, sizeof tag) ||
            IsReparseTagNameSurrogate(tag.ReparseTag));
  }

  std::wstring FinalPath() const {
    std::wstring name(kLongestPath, 0);
    name.resize(GetFinalPathNameByHandleW(handle_, name.data(), kLongestPath, 0));
    return name;
  }

 private:
  HANDLE handle_ = INVALID_HANDLE_VALUE;
  BY_HANDLE_FILE_INFORMATION facts_{};
  bool exists_ = false;
};

// Such a name means a device in any folder, and before Windows 11 also with an ending.
bool IsDeviceName(const std::string& name) {
  const std::string stem = Lowercase(Trimmed(name.substr(0, name.find('.'))));
  if (stem.starts_with("com") || stem.starts_with("lpt")) {
    const std::string number = stem.substr(3);
    return (number.size() == 1 && ParseInteger(number)) || number == "¹" || number == "²" || number == "³";
  }
  return stem == "con" || stem == "prn" || stem == "aux" || stem == "nul" || stem == "conin$" || stem == "conout$";
}

}  // namespace

std::string WithSystemSeparators(std::string path) {
  std::ranges::replace(path, '/', '\\');
  return path;
}

bool CanStore(std::string_view relative_path) {
  return std::ranges::none_of(Split(relative_path, '/'), [](const std::string& name) {
    return name.find_first_of(R"(<>:"\|?*)") != std::string::npos || name.ends_with('.') || name.ends_with(' ') ||
           IsDeviceName(name);
  });
}

bool Exists(const std::string& path) { return Entry(path).exists(); }

bool IsFolder(const std::string& path) { return Entry(path).has(FILE_ATTRIBUTE_DIRECTORY); }

bool IsPlainFolder(const std::string& path) {
  const Entry entry(path, Entry::Links::kKeep);
  return entry.has(FILE_ATTRIBUTE_DIRECTORY) && !entry.IsLink();
}

std::optional<uint64_t> FileSize(const std::string& path) {
  const Entry entry(path);
  return entry.exists() && !entry.has(FILE_ATTRIBUTE_DIRECTORY) ? std::optional(entry.size()) : std::nullopt;
}

int64_t ChangeTime(const std::string& path) {
  const FILETIME time = Entry(path).facts().ftLastWriteTime;
  return int64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime;
}

bool SameFile(const std::string& a, const std::string& b) {
  const Entry first(a);
  const Entry second(b);
  // Some network drives give every file the number 0.
  const bool numbered = (first.facts().nFileIndexHigh | first.facts().nFileIndexLow) != 0;
  return first.exists() && second.exists() &&
         (numbered ? first.identity() == second.identity() : RealPath(a) == RealPath(b));
}

std::string RealPath(const std::string& path) {
  const Entry entry(path);
  if (!entry.exists()) return "";
  const std::wstring name = entry.FinalPath();  // some RAM disks cannot tell
  std::string real = Utf8Of(name.empty() ? LongPath(path) : name);
  std::ranges::replace(real, '\\', '/');
  return real;
}

uint64_t FreeBytes(const std::string& folder) {
  std::wstring name = LongPath(folder) + L"\\";
  if (!IsFolder(folder)) name.resize(name.rfind(L'\\', name.size() - 2) + 1);
  ULARGE_INTEGER bytes{};
  return GetDiskFreeSpaceExW(name.c_str(), &bytes, nullptr, nullptr) ? bytes.QuadPart : UINT64_MAX;
}

std::vector<std::string> ListFolder(const std::string& folder) {
  std::wstring pattern = LongPath(folder);
  pattern += pattern.ends_with(L'\\') ? L"*" : L"\\*";
  std::vector<std::wstring> found;
  WIN32_FIND_DATAW entry;
  if (HANDLE search = FindFirstFileW(pattern.c_str(), &entry); search != INVALID_HANDLE_VALUE) {
    for (bool more = true; more; more = FindNextFileW(search, &entry)) found.emplace_back(&entry.cFileName[0]);
    FindClose(search);
  }
  std::vector<std::string> names;
  for (const std::wstring& name : found) {
    if (name != L"." && name != L"..") names.push_back(Utf8Of(name));
  }
  std::ranges::sort(names);
  return names;
}

void MakeFoldersFor(const std::string& path) {
  const size_t end = path.find_last_of(kSeparators);
  if (end == std::string::npos || IsFolder(path.substr(0, end + 1))) return;
  const std::string folder = path.substr(0, end);
  DWORD error = CreateDirectoryW(LongPath(folder).c_str(), nullptr) ? 0 : GetLastError();
  if (error == ERROR_PATH_NOT_FOUND) {
    MakeFoldersFor(folder);
    error = CreateDirectoryW(LongPath(folder).c_str(), nullptr) ? 0 : GetLastError();
  }
  if (error != 0 && !IsFolder(folder)) Fail("make the folder", folder, error);
}

// Most users may not make them, and a cache should not depend on who filled it.
bool TrySymbolicLink(const std::string& /*target*/, const std::string& /*path*/) { return false; }

void LinkOrCopy(const std::string& source, const std::string& path) {
  const std::wstring from = LongPath(source);
  const std::wstring to = LongPath(path);
  if (CreateHardLinkW(to.c_str(), from.c_str(), nullptr) || CopyFileW(from.c_str(), to.c_str(), TRUE)) return;
  Fail("create", path, GetLastError());
}

void Rename(const std::string& from, const std::string& to) {
  const std::wstring old_name = LongPath(from);
  const std::wstring new_name = LongPath(to);
  const auto attempt = [&] { return MoveFileExW(old_name.c_str(), new_name.c_str(), MOVEFILE_REPLACE_EXISTING); };
  const DWORD error = Patiently(attempt);
  if (error != 0) Exists(to) ? Fail("replace", to, error) : Fail("rename", from, error);
}

uint64_t RemoveEntry(const std::string& path) {
  const std::wstring name = LongPath(path);
  uint64_t bytes = 0;
  bool folder = false;
  if (const Entry entry(path, Entry::Links::kKeep); entry.exists()) {
    folder = entry.has(FILE_ATTRIBUTE_DIRECTORY);
    if (!folder && !entry.IsLink() && entry.facts().nNumberOfLinks <= 1) bytes = entry.size();
    if (entry.has(FILE_ATTRIBUTE_READONLY)) SetFileAttributesW(name.c_str(), FILE_ATTRIBUTE_NORMAL);
  }
  const DWORD error = Patiently([&] { return folder ? RemoveDirectoryW(name.c_str()) : DeleteFileW(name.c_str()); });
  if (error != 0 && error != ERROR_FILE_NOT_FOUND && error != ERROR_PATH_NOT_FOUND) Fail("remove", path, error);
  return bytes;
}

File::File(std::string path, Mode mode) : path_(std::move(path)), mode_(mode) { Open(); }

File::~File() { CloseHandle(LongToHandle(descriptor_)); }

// Python's filelock removes a lock's file when it lets go. While we have it open for update, nobody can.
void File::Open() {
  const bool update = mode_ == Mode::kUpdate;
  if (update) MakeFoldersFor(path_);
  if (IsFolder(path_)) throw FileError(WithSystemSeparators(path_) + " is a folder, not a file.");
  const std::wstring name = LongPath(path_);
  const DWORD error = Patiently([&] {
    descriptor_ =
        HandleToLong(update ? CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE,
                                          FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_ALWAYS, 0, nullptr)
                            : CreateFileW(name.c_str(), GENERIC_READ, kShareEverything, nullptr, OPEN_EXISTING,
                                          FILE_FLAG_SEQUENTIAL_SCAN, nullptr));
    return descriptor_ != -1;
  });
  if (error != 0) Fail(update ? "write" : "read", path_, error);
}

std::string_view File::Read() {
  ThrowIfInterrupted();
  block_.resize(kBlockBytes);
  DWORD size = 0;
  if (!ReadSome(LongToHandle(descriptor_), block_, size)) {
    if (const DWORD error = GetLastError(); error != ERROR_BROKEN_PIPE) Fail("read", path_, error);
  }
  return {block_.data(), size};
}

void File::WriteAt(uint64_t offset, std::string_view bytes) {
  for (DWORD size = 0; !bytes.empty(); offset += size, bytes.remove_prefix(size)) {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(offset);
    place.OffsetHigh = static_cast<DWORD>(offset >> 32);
    if (!::WriteFile(LongToHandle(descriptor_), bytes.data(), std::min(bytes.size(), kBlockBytes), &size, &place)) {
      Fail("write", path_, GetLastError());
    }
  }
}

void File::Truncate() {
  HANDLE file = LongToHandle(descriptor_);
  if (!SetFilePointerEx(file, {}, nullptr, FILE_BEGIN) || !SetEndOfFile(file)) Fail("write", path_, GetLastError());
}

void File::Sync() {
  if (FlushFileBuffers(LongToHandle(descriptor_))) return;
  if (const DWORD error = GetLastError(); error != ERROR_INVALID_FUNCTION) Fail("write", path_, error);
}

// The first byte, as filelock does. On a drive without locks the work goes on unguarded.
bool File::TryLock() {
  OVERLAPPED start{};
  return LockFileEx(LongToHandle(descriptor_), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &start) ||
         GetLastError() != ERROR_LOCK_VIOLATION;
}

}  // namespace lodger::app::os
