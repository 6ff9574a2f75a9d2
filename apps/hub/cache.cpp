#include "hub/cache.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/json.h"
#include "common/text.h"
#include "hub/settings.h"
#include "os/files.h"

namespace lodger::app::hub {
namespace {

constexpr std::string_view kPrefix = "models--";
constexpr uint64_t kMaxRecordBytes = uint64_t{64} << 20;
// The signature is the one at bford.info/cachedir; backup programs skip a folder that has it.
constexpr std::string_view kCacheTag =
    "Signature: 8a477f597d28d172789f06886806bc55\n# This folder holds downloads from the Hugging Face hub.\n";

// Empty if it cannot be read: the cache's records can all be made again.
std::string ReadRecord(const std::string& path) {
  try {
    return os::ReadFile(path, kMaxRecordBytes);
  } catch (const os::FileError&) {
    return "";
  }
}

// Leaves a record that is up to date alone, so a read-only cache works.
void WriteRecord(const std::string& path, const std::string& text) {
  if (ReadRecord(path) != text) os::WriteFile(path, text);
}

std::optional<Listing> ParseListing(const std::string& text) {
  Json record;
  try {
    if (!text.empty()) record = Json::Parse(text, "A list of files");
  } catch (const Failure&) {
    return std::nullopt;
  }
  if (record["format_version"].Count() != 1) return std::nullopt;
  Listing listing;
  for (const auto& [path, entry] : record["files"].Members()) {
    if (!IsSafePath(path)) continue;
    listing.push_back({path, entry["size"].Count(), entry["blob_id"].Text(), entry["lfs_sha256"].Text()});
  }
  return listing;
}

std::string DumpListing(const Listing& listing) {
  JsonObject files;
  for (const RepositoryFile& file : listing) {
    JsonObject entry;
    entry.Add("size", std::to_string(file.size)).Add("blob_id", JsonString(file.blob_id));
    if (!file.lfs_sha256.empty()) entry.Add("lfs_sha256", JsonString(file.lfs_sha256));
    files.Add(file.path, entry.Dump());
  }
  return JsonObject().Add("format_version", "1").Add("files", files.Dump()).Dump();
}

bool HasHash(const RepositoryFile& file) { return IsHash(file.hash(), file.lfs_sha256.empty() ? 40 : 64); }

}  // namespace

CachedRepository::CachedRepository(const std::string& repository)
    : root_(CacheFolder()),
      folder_name_(std::string(kPrefix) + Join(Split(repository, '/'), "--")),
      folder_(os::WithSystemSeparators(root_ + "/" + folder_name_)) {}

std::vector<std::string> CachedRepository::All() {
  std::vector<std::string> repositories;
  for (const std::string& folder : os::ListFolder(CacheFolder())) {
    const size_t dashes = folder.find("--", kPrefix.size());
    if (!folder.starts_with(kPrefix) || dashes == std::string::npos) continue;
    const std::string name = folder.substr(kPrefix.size(), dashes - kPrefix.size()) + "/" + folder.substr(dashes + 2);
    if (ParseName(name)) repositories.push_back(name);
  }
  return repositories;
}

std::string CachedRepository::BlobPath(const RepositoryFile& file) const {
  if (!HasHash(file)) {  // the hub masks the hashes of a gated repository
    throw Failure("The hub gave no valid hash for " + OneLine(file.path) +
                  ". If the repository is gated, accept its terms on its page and set HF_TOKEN.");
  }
  return folder_ + "/blobs/" + file.hash();
}

std::string CachedRepository::LockPath(const RepositoryFile& file) const {
  return root_ + "/.locks/" + folder_name_ + "/" + file.hash() + ".lock";
}

std::string CachedRepository::SnapshotPath(const std::string& commit) const {
  return os::WithSystemSeparators(folder_ + "/snapshots/" + commit);
}

std::string CachedRepository::SnapshotPath(const std::string& commit, const RepositoryFile& file) const {
  return os::WithSystemSeparators(SnapshotPath(commit) + "/" + file.path);
}

std::string CachedRepository::MainCommit() const {
  const std::string commit(Trimmed(ReadRecord(folder_ + "/refs/main")));
  return IsHash(commit, 40) ? commit : "";
}

std::vector<std::string> CachedRepository::Commits() const {
  const std::string main = MainCommit();
  std::multimap<int64_t, std::string, std::greater<>> by_age;
  for (const std::string& commit : os::ListFolder(folder_ + "/snapshots")) {
    by_age.emplace(commit == main ? INT64_MAX : os::ChangeTime(SnapshotPath(commit)), commit);
  }
  std::vector<std::string> commits;
  commits.reserve(by_age.size());
  for (const auto& [time, commit] : by_age) commits.push_back(commit);
  return commits;
}

std::optional<Listing> CachedRepository::SavedListing(const std::string& commit) const {
  const std::optional<Listing> ours = ParseListing(ReadRecord(folder_ + "/trees/" + commit + ".lodger.json"));
  return ours ? ours : ParseListing(ReadRecord(folder_ + "/trees/" + commit + ".json"));
}

Listing CachedRepository::PresentFiles(const std::string& commit) const {
  Listing files;
  for (const std::string& path : os::ListTree(SnapshotPath(commit))) {
    if (const auto size = os::FileSize(SnapshotPath(commit) + "/" + path)) files.push_back({path, *size});
  }
  return files;
}

bool CachedRepository::KnownToLack(const std::string& commit, const std::string& path) const {
  return os::Exists(folder_ + "/.no_exist/" + commit + "/" + path);
}

std::vector<std::string> CachedRepository::PathsOfHash(const std::string& hash) const {
  std::vector<std::string> paths;
  for (const std::string& commit : Commits()) {
    for (const RepositoryFile& file : SavedListing(commit).value_or(Listing())) {
      if (file.hash() == hash && os::CanStore(file.path)) paths.push_back(SnapshotPath(commit, file));
    }
  }
  return paths;
}

std::set<std::string> CachedRepository::FilesInUse() const {
  std::set<std::string> files;
  for (const std::string& path : os::ListTree(folder_ + "/snapshots")) {
    files.insert(os::RealPath(folder_ + "/snapshots/" + path));
  }
  return files;
}

// Where Windows lets it, huggingface_hub does make links, and a blob that one leads to must stay.
void CachedRepository::MoveOrDuplicate(const std::string& blob, const std::string& path) const {
  try {
    const std::string real = os::RealPath(blob);
    if (FilesInUse().contains(real)) return os::Duplicate(real, path);
    os::Rename(blob, path);
  } catch (const os::FileError&) {
    if (os::Exists(blob) || !os::Exists(path)) throw;  // or else another program has just moved it
  }
}

void CachedRepository::Publish(const std::string& commit, const Listing& listing, const Listing& wanted) const {
  std::map<std::string, std::string> placed;  // by hash, for files that have the same contents
  const auto link = [&](const RepositoryFile& file) {
    if (!HasHash(file) || !os::CanStore(file.path)) return;
    const std::string path = SnapshotPath(commit, file);
    const std::string blob = BlobPath(file);
    if (os::FileSize(blob) != file.size) {
      if (placed.contains(file.hash())) os::Duplicate(placed[file.hash()], path);
      return;
    }
    if (os::SameFile(path, blob)) return;
    std::string target = "../../blobs/" + file.hash();
    for (size_t depth = Split(file.path, '/').size(); depth > 1; --depth) target.insert(0, "../");
    if (!os::Link(target, path)) MoveOrDuplicate(blob, path);
    placed[file.hash()] = path;
  };
  WriteRecord(folder_ + "/trees/" + commit + ".lodger.json", DumpListing(listing));
  if (!os::Exists(root_ + "/CACHEDIR.TAG")) os::WriteFile(root_ + "/CACHEDIR.TAG", kCacheTag);
  for (const RepositoryFile& file : wanted) link(file);
  // Where links are copies, linking a file again would copy it again.
  for (const RepositoryFile& file : listing) {
    const auto same = [&](const RepositoryFile& other) { return other.path == file.path; };
    if (std::none_of(wanted.begin(), wanted.end(), same)) link(file);
  }
  WriteRecord(folder_ + "/refs/main", commit);
}

uint64_t CachedRepository::Bytes() const {
  std::set<std::string> files;
  for (const std::string& path : os::ListTree(folder_)) files.insert(os::RealPath(folder_ + "/" + path));
  uint64_t bytes = 0;
  for (const std::string& path : files) bytes += os::FileSize(path).value_or(0);
  return bytes;
}

uint64_t CachedRepository::RemoveFiles(const std::string& commit, const Listing& files) const {
  uint64_t freed = 0;
  std::set<std::string> unused;
  for (const RepositoryFile& file : files) {
    const std::string path = SnapshotPath(commit, file);
    unused.insert(os::RealPath(path));
    freed += os::Remove(path);
  }
  for (const std::string& path : FilesInUse()) unused.erase(path);
  for (const std::string& name : os::ListFolder(folder_ + "/blobs")) {
    const std::string blob = folder_ + "/blobs/" + name;
    if (unused.contains(os::RealPath(blob))) freed += RemoveBlob(blob);
  }
  return freed;
}

uint64_t CachedRepository::RemoveAll() const {
  // Links go first, so that stopping half-way leaves none that dangle.
  uint64_t freed = os::Remove(folder_ + "/refs");
  freed += os::Remove(folder_ + "/snapshots");
  for (const std::string& name : os::ListFolder(folder_ + "/blobs")) freed += RemoveBlob(folder_ + "/blobs/" + name);
  return freed + os::Remove(folder_);
}

// An entry of the common store lists its users in a ".refs" file. It goes with the last of them, and stays if in doubt.
uint64_t CachedRepository::RemoveBlob(const std::string& path) const {
  const std::string entry = os::RealPath(path);
  const std::string store = os::RealPath(root_ + "/blobs");
  const uint64_t freed = os::Remove(path);
  if (store.empty() || !entry.starts_with(store + "/")) return freed;
  os::File lock(entry + ".lock", os::File::Mode::kUpdate);
  if (!lock.TryLock()) return freed;
  const std::string users = ReadRecord(entry + ".refs");
  if (users.empty()) return freed;
  for (const std::string& user : Split(users, '\n')) {
    if (os::SameFile(root_ + "/" + std::string(Trimmed(user)), entry)) return freed;
  }
  os::Remove(entry + ".refs");
  return freed + os::Remove(entry);
}

}  // namespace lodger::app::hub
