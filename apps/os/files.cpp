#include "os/files.h"

#include "common/text.h"
#include "os/primitives.h"

namespace lodger::app::os {

Draft::Draft(const std::string& path) : path_(path + "." + std::to_string(ProcessNumber()) + ".tmp") {
  MakeFoldersFor(path_);
  Clear();
}

void Draft::Clear() const noexcept {
  try {
    Remove(path_);
  } catch (const std::exception&) {
    // If that matters, the attempt to write there says why.
  }
}

std::vector<std::string> ListTree(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& name : ListFolder(folder)) {
    if (IsPlainFolder(folder + "/" + name)) {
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

void Duplicate(const std::string& source, const std::string& path) {
  const Draft draft(path);
  LinkOrCopy(source, draft.path());
  Rename(draft.path(), path);
}

bool Link(const std::string& target, const std::string& path) {
  const Draft draft(path);
  if (!TrySymbolicLink(target, draft.path())) return false;
  Rename(draft.path(), path);
  return true;
}

uint64_t Remove(const std::string& path) {
  uint64_t bytes = 0;
  if (IsPlainFolder(path)) {
    for (const std::string& name : ListFolder(path)) bytes += Remove(path + "/" + name);
  }
  return bytes + RemoveEntry(path);
}

}  // namespace lodger::app::os
