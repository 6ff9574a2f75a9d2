#include "platform/file.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.h"
#include "platform/file_shared.h"
#include "platform/windows/win32.h"

namespace lodger {
namespace {

// As on other systems, our having a file open stops nobody from writing, renaming or removing it.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Opens folders too. Null if it fails, with the cause in GetLastError.
Handle OpenExisting(const std::wstring& path, DWORD access, DWORD flags = 0) {
  constexpr DWORD kStatusDeletePending = 0xc0000056;
  const auto last_status = FromNtdll<DWORD NTAPI()>("RtlGetLastNtStatus");
  HANDLE handle =
      CreateFileW(path.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (handle != INVALID_HANDLE_VALUE) return Handle(handle);
  // A removed file may keep its name until its last user lets go, and is reported as forbidden until then.
  if (GetLastError() == ERROR_ACCESS_DENIED && last_status != nullptr && last_status() == kStatusDeletePending) {
    SetLastError(ERROR_DELETE_PENDING);
  }
  return nullptr;
}

// Windows counts in steps of 100 ns from 1601.
int64_t SinceEpoch(LARGE_INTEGER time) {
  constexpr uint64_t kEpoch = 116'444'736'000'000'000;
  return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - kEpoch) * 100);
}

FileStatus StatusOfOpen(HANDLE file, const std::string& path) {
  FileStatus status;
  if (GetFileType(file) != FILE_TYPE_DISK) return status;
  BY_HANDLE_FILE_INFORMATION facts{};
  FILE_BASIC_INFO times{};
  if (!GetFileInformationByHandle(file, &facts) ||
      !GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times)) {
    FailOn("look at", path);
  }
  const bool folder = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  status.kind = folder ? FileStatus::Kind::kFolder : FileStatus::Kind::kFile;
  status.size = uint64_t{facts.nFileSizeHigh} << 32 | facts.nFileSizeLow;
  status.modified_ns = SinceEpoch(times.LastWriteTime);
  status.changed_ns = times.ChangeTime.QuadPart != 0 ? SinceEpoch(times.ChangeTime) : status.modified_ns;  // FAT
  status.device = facts.dwVolumeSerialNumber;
  status.serial = uint64_t{facts.nFileIndexHigh} << 32 | facts.nFileIndexLow;
  return status;
}

// A regular file, open for reading.
struct Reader {
  explicit Reader(const std::string& path) {
    const std::wstring native = NativePath(path);
    handle = OpenExisting(native, GENERIC_READ);
    if (!handle) FailOn("open", path);
    status = StatusOfOpen(handle.get(), path);
    if (status.kind != FileStatus::Kind::kFile) FailNotRegular(path);
  }

  Handle handle;
  FileStatus status;
};

void MarkModified(HANDLE file) {
  FILETIME now;
  GetSystemTimeAsFileTime(&now);
  SetFileTime(file, nullptr, nullptr, &now);
}

// DeleteFileW may refuse a file that is mapped. The second way is allowed even then.
bool Delete(const std::wstring& path) {
  if (DeleteFileW(path.c_str())) return true;
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0 &&
         OpenExisting(path, DELETE, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT);
}

// A file that is open or mapped cannot be replaced, but it can be renamed out of the way.
bool ReplaceInUse(const std::wstring& from, const std::wstring& to, const std::wstring& aside) {
  if ((GetFileAttributesW(to.c_str()) & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY)) != 0) return false;
  if (!MoveFileExW(to.c_str(), aside.c_str(), 0)) return false;
  const bool replaced = MoveFileExW(from.c_str(), to.c_str(), 0);
  // If the name is taken again, another writer has replaced the old file meanwhile.
  if (replaced || (!MoveFileExW(aside.c_str(), to.c_str(), 0) && GetLastError() == ERROR_ALREADY_EXISTS)) Delete(aside);
  return replaced;
}

}  // namespace

std::optional<FileStatus> StatusOf(const std::string& path) {
  const std::wstring native = NativePath(path);
  if (const Handle file = OpenExisting(native, FILE_READ_ATTRIBUTES)) return StatusOfOpen(file.get(), path);
  if (!MeansAbsent(GetLastError())) FailOn("look at", path);
  return std::nullopt;
}

std::vector<std::string> ListFolder(const std::string& path) {
  const std::wstring pattern = NativePath(JoinPath(path, "*"));
  WIN32_FIND_DATAW entry;
  HANDLE first = FindFirstFileExW(pattern.c_str(), FindExInfoBasic, &entry, FindExSearchNameMatch, nullptr, 0);
  if (first == INVALID_HANDLE_VALUE) {
    if (GetLastError() == ERROR_FILE_NOT_FOUND) return {};  // an empty drive has not even "."
    FailOn("list", path);
  }
  const std::unique_ptr<void, decltype(&FindClose)> search(first, &FindClose);
  std::vector<std::string> names;
  do {
    std::string name = Narrow(&entry.cFileName[0]);
    if (name != "." && name != "..") names.push_back(std::move(name));
  } while (FindNextFileW(search.get(), &entry));
  if (GetLastError() != ERROR_NO_MORE_FILES) FailOn("list", path);
  std::ranges::sort(names);
  return names;
}

void MakeFolders(const std::string& path) {
  if (StatusOf(path)) return;
  if (const std::string_view parent = FolderOf(path); parent != path) MakeFolders(std::string(parent));
  const std::wstring native = NativePath(path);
  if (!CreateDirectoryW(native.c_str(), nullptr) && GetLastError() != ERROR_ALREADY_EXISTS) {
    FailOn("make the folder", path);
  }
}

bool RemoveFile(const std::string& path) noexcept {
  try {
    return Delete(NativePath(path));
  } catch (const std::exception&) {
    return false;
  }
}

void Touch(const std::string& path) noexcept {
  try {
    if (const Handle file = OpenExisting(NativePath(path), FILE_WRITE_ATTRIBUTES)) MarkModified(file.get());
  } catch (const std::exception&) {
    // The time stays as it was.
  }
}

uint64_t FreeBytes(const std::string& folder) {
  const std::wstring native = NativePath(JoinPath(folder, ""));  // a share needs the final separator
  ULARGE_INTEGER bytes{};
  if (!GetDiskFreeSpaceExW(native.c_str(), &bytes, nullptr, nullptr)) FailOn("look at", folder);
  return bytes.QuadPart;
}

std::string ReadFile(const std::string& path, uint64_t max_bytes) {
  const Reader file(path);
  if (file.status.size > max_bytes) FailTooLarge(path, max_bytes);
  std::string bytes(file.status.size, 0);
  for (size_t at = 0; at < bytes.size();) {
    DWORD count = 0;
    const auto wanted = static_cast<DWORD>(std::min<size_t>(bytes.size() - at, 1 << 24));
    if (!::ReadFile(file.handle.get(), &bytes[at], wanted, &count, nullptr)) FailOn("read", path);
    if (count == 0) bytes.resize(at);
    at += count;
  }
  return bytes;
}

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const Reader file(path_);
  status_ = file.status;
  if (status_.size == 0) return;
  const Handle section(CreateFileMappingW(file.handle.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* view = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, status_.size) : nullptr;
  if (view == nullptr) FailOn("map", path_);
  bytes_ = {static_cast<const std::byte*>(view), status_.size};
}

MappedFile::MappedFile(const FileRegion& /*region*/) {
  Fail(ErrorCode::kUnsupported,
       "On Windows a model cannot be opened from a descriptor, since each C runtime numbers its own. Give its path.");
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::Evict(std::span<const std::byte> part) const noexcept {
  if (!part.empty()) VirtualUnlock(const_cast<std::byte*>(part.data()), part.size());
}

void MappedFile::Populate(std::span<const std::byte> part) const noexcept {
  WIN32_MEMORY_RANGE_ENTRY range = {const_cast<std::byte*>(part.data()), part.size()};
  if (!part.empty()) PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

// A handle has only 32 significant bits, so it fits in `descriptor_`.
AtomicFile::AtomicFile(std::string path, Kind /*kind*/)
    : path_(std::move(path)), temporary_path_(TemporaryPathBeside(path_)) {
  const std::wstring native = NativePath(temporary_path_);
  HANDLE file = CreateFileW(native.c_str(), GENERIC_WRITE, kShareAll, nullptr, CREATE_NEW, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) FailOn("write", path_);
  descriptor_ = HandleToLong(file);
}

AtomicFile::~AtomicFile() {
  CloseHandle(LongToHandle(descriptor_));
  if (!committed_) RemoveFile(temporary_path_);
}

void AtomicFile::Append(std::span<const std::byte> bytes) {
  for (const uint64_t end = size_ + bytes.size(); size_ < end;) {
    const std::span<const std::byte> rest = bytes.last(end - size_);
    DWORD count = 0;
    if (!WriteFile(LongToHandle(descriptor_), rest.data(), std::min<size_t>(rest.size(), 1 << 24), &count, nullptr)) {
      FailOn("write", path_);
    }
    size_ += count;
  }
  // Left to itself, Windows may set the time only when the file is closed, after a reader has noted it.
  MarkModified(LongToHandle(descriptor_));
}

void AtomicFile::Commit() {
  if (!FlushFileBuffers(LongToHandle(descriptor_))) FailOn("write", path_);
  CommitUnsynced();
}

void AtomicFile::CommitUnsynced() {
  // Virus scanners and indexers hold a new file for a moment.
  constexpr int kTries = 40;
  constexpr DWORD kPauseMs = 25;
  const std::wstring from = NativePath(temporary_path_);
  const std::wstring to = NativePath(path_);
  for (int tries = 1; !MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING); ++tries) {
    const DWORD cause = GetLastError();
    const bool in_use = cause == ERROR_ACCESS_DENIED || cause == ERROR_SHARING_VIOLATION ||
                        cause == ERROR_USER_MAPPED_FILE || cause == ERROR_ALREADY_EXISTS;
    if (!in_use || tries == kTries) FailOn("write", path_, cause);
    if (ReplaceInUse(from, to, NativePath(TemporaryPathBeside(path_)))) break;
    Sleep(kPauseMs);
  }
  committed_ = true;
}

}  // namespace lodger
