// Windows paths: either slash separates, and the root may be a drive or a share.
#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "platform/file.h"
#include "platform/file_shared.h"
#include "platform/windows/win32.h"

namespace lodger {
namespace {

constexpr std::string_view kSeparators = "\\/";

bool SeparatorAt(std::string_view path, size_t at) { return at < path.size() && (path[at] == '\\' || path[at] == '/'); }

// The length of what is no file's name: \ or C: or C:\ or \\server\share\ or \\?\C:\ or \\?\UNC\server\share\ .
size_t RootSize(std::string_view path) {
  if (path.size() >= 2 && path[1] == ':') return SeparatorAt(path, 2) ? 3 : 2;
  if (!SeparatorAt(path, 0)) return 0;
  if (!SeparatorAt(path, 1)) return 1;
  const bool long_share = SeparatorAt(path, 7) && path[2] == '?' && AsciiLower(path.substr(4, 3)) == "unc";
  size_t size = long_share ? 8 : 2;
  for (int part = 0; part < 2; ++part) size = std::min(path.find_first_of(kSeparators, size), path.size() - 1) + 1;
  return size;
}

std::wstring WidePath(const std::string& path) {
  RequireNoNul(path);
  if (FindBrokenUtf8(path) != std::string::npos) {
    Fail(ErrorCode::kInvalidArgument, "The path ", Quoted(path),
         " is not valid UTF-8. Paths are UTF-8 on Windows too, whatever its code page.");
  }
  std::wstring wide(path.size(), 0);
  const int size = static_cast<int>(path.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, path.data(), size, wide.data(), size));
  std::ranges::replace(wide, L'/', L'\\');
  return wide;
}

}  // namespace

std::wstring NativePath(const std::string& path) {
  constexpr DWORD kLongest = 32767;
  std::wstring given = WidePath(path);
  if (given.empty() || given.starts_with(LR"(\\?\)")) return given;
  // Behind the prefix, Windows no longer resolves "." and "..".
  std::wstring full(kLongest, 0);
  const DWORD size = GetFullPathNameW(given.c_str(), kLongest, full.data(), nullptr);
  if (size == 0 || size >= kLongest) return given;  // its use will fail, and say why
  full.resize(size);
  if (full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  const size_t last = folder.find_last_of(kSeparators);
  const bool bare_drive = folder.size() == 2 && folder[1] == ':';
  if (folder.empty() || last == folder.size() - 1 || bare_drive) return Concat(folder, name);
  return Concat(folder, last == std::string_view::npos ? '\\' : folder[last], name);
}

std::string_view FileNameOf(std::string_view path) {
  return path.substr(std::max(path.find_last_of(kSeparators) + 1, RootSize(path)));
}

std::string_view FolderOf(std::string_view path) {
  const size_t name = path.size() - FileNameOf(path).size();
  return name == 0 ? "." : path.substr(0, std::max(name - 1, RootSize(path)));
}

}  // namespace lodger
