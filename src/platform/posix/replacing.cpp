#include "platform/replacing.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "platform/file.h"

namespace lodger {

std::string BehindLinks(const std::string& path) {
  constexpr int kMostLinks = 40;
  std::string found = path;
  std::array<char, PATH_MAX> target{};
  for (int link = 0; link < kMostLinks; ++link) {
    const ssize_t size = readlink(found.c_str(), target.data(), target.size());
    if (size <= 0) break;
    found = JoinPath(target[0] == '/' ? "" : FolderOf(found), {target.data(), static_cast<size_t>(size)});
  }
  return found;
}

void InheritPermissions(const std::string& replacement, const std::string& original) {
  struct stat raw{};
  // A file system that has no permissions refuses, which does no harm.
  chmod(replacement.c_str(), stat(original.c_str(), &raw) == 0 ? raw.st_mode & 0777 : 0600);
}

}  // namespace lodger
