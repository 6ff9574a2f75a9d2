#include "hub/hub.h"

#include <algorithm>
#include <set>

#include "common/output.h"
#include "common/text.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/remote.h"
#include "hub/settings.h"
#include "os/files.h"
#include "os/process.h"

namespace lodger::app::hub {
namespace {

constexpr uint64_t kMaxIndexBytes = uint64_t{64} << 20;
constexpr uint64_t kAnnouncedBytes = 1'000'000;

LocalModel ModelAt(const std::string& snapshot, const Selection& selection) {
  if (selection.gguf.empty()) return {snapshot, false};
  return {os::WithSystemSeparators(snapshot + "/" + selection.gguf), true};
}

// Nothing unless every file that `listing` says the model has is in the snapshot.
std::optional<LocalModel> FindInSnapshot(const std::string& snapshot, const Listing& listing, bool partial,
                                         const Name& name, Need need) {
  const auto read = [&](const RepositoryFile& file) {
    return os::ReadFile(snapshot + "/" + file.path, kMaxIndexBytes);
  };
  try {
    const Selection selection = Select(listing, partial, name, need, read);
    for (const RepositoryFile& file : selection.files) {
      if (os::FileSize(snapshot + "/" + file.path) != file.size) return std::nullopt;
    }
    return ModelAt(snapshot, selection);
  } catch (const Failure&) {
    return std::nullopt;  // the hub may have more, and Pull says what is wrong if it does not
  }
}

// Without them a model of embeddings would still run, but as another model.
bool LacksTaskFiles(const CachedRepository& cache, const std::string& commit) {
  const Listing listing = cache.SavedListing(commit).value_or(Listing());
  return std::any_of(listing.begin(), listing.end(), [&](const RepositoryFile& file) {
    return IsTaskFile(file.path) && !os::Exists(cache.SnapshotPath(commit, file));
  });
}

// For when the hub is out of reach: a snapshot of any commit that has the essentials.
std::optional<LocalModel> FindAnyCached(const Name& name, Need need) {
  const CachedRepository cache(name.repository);
  for (const std::string& commit : cache.Commits()) {
    if (auto model = FindInSnapshot(cache.SnapshotPath(commit), cache.PresentFiles(commit), true, name, need)) {
      if (!model->is_gguf && need != Need::kText && LacksTaskFiles(cache, commit)) continue;
      Note("The hub cannot be asked about " + name.Text() + ", so this is used as it is: " + model->path);
      return model;
    }
  }
  return std::nullopt;
}

// Without links, a file is in the snapshot and has no blob. If only another commit has it, the blob is made from that.
bool NeedsBlob(const CachedRepository& cache, const std::string& commit, const RepositoryFile& file) {
  if (!os::CanStore(file.path)) {
    throw Failure("The model needs the file " + OneLine(file.path) + ", but Windows allows no file that name. " +
                  "Download it by hand under another name, and give its path.");
  }
  const std::string blob = cache.BlobPath(file);
  const std::string published = cache.SnapshotPath(commit, file);
  if (os::Exists(blob)) return true;
  if (IsIntact(published, file)) return false;
  for (const std::string& other : cache.PathsOfHash(file.hash())) {
    if (other == published || !IsIntact(other, file)) continue;
    os::Duplicate(os::RealPath(other), blob);
    break;
  }
  return true;
}

bool IsSettingsFile(std::string_view path) { return path == "config.json" || IsTaskFile(path); }

// The settings come first, since a tokenizer can have tens of megabytes.
void CheckSmallFiles(const CachedRepository& cache, const Listing& files, const FileReader& read,
                     const ConfigCheck& check) {
  const os::Draft folder(cache.BlobPath(files.front()));
  for (const auto is_wanted : {IsSettingsFile, IsTokenizerFile}) {
    for (const RepositoryFile& file : files) {
      if (is_wanted(file.path) && file.size <= kMaxIndexBytes)
        os::WriteFile(folder.path() + "/" + file.path, read(file));
    }
    check(folder.path());
  }
}

struct Removal {
  bool everything = true;
  std::vector<std::pair<std::string, Listing>> files;  // by commit
};

Removal PlanRemoval(const CachedRepository& cache, const Name& name) {
  const std::string absent = name.Text() + " is not in the cache. `lodger list` shows what is.";
  if (!os::IsFolder(cache.folder())) throw Failure(absent);
  Removal removal;
  if (name.quant.empty()) return removal;
  for (const std::string& commit : cache.Commits()) {
    const Listing files = cache.PresentFiles(commit);
    const std::vector<GgufModel> matches = MatchingModels(GgufModels(files), name.quant);
    if (matches.size() > 1) throw Failure(name.Text() + " matches several files. Give a name from `lodger list`.");
    if (!matches.empty()) removal.files.emplace_back(commit, matches[0].parts);
    if (files.size() > (matches.empty() ? 0 : matches[0].parts.size())) removal.everything = false;
  }
  if (removal.files.empty()) {
    throw Failure(name.Text() + " is not in the cache as a GGUF file. `lodger rm " + name.repository +
                  "` removes the whole repository, and `lodger list` shows what it has.");
  }
  return removal;
}

}  // namespace

std::optional<LocalModel> FindCached(const Name& name, Need need) {
  const CachedRepository cache(name.repository);
  const std::string commit = cache.MainCommit();
  if (commit.empty()) return std::nullopt;
  const std::string snapshot = cache.SnapshotPath(commit);
  if (const std::optional<Listing> listing = cache.SavedListing(commit)) {
    auto model = FindInSnapshot(snapshot, *listing, false, name, need);
    if (model || need != Need::kText) return model;
    model = FindInSnapshot(snapshot, cache.PresentFiles(commit), true, name, need);
    return model && model->is_gguf ? model : std::nullopt;
  }
  // Without a listing, a folder could lack settings that change how the model behaves.
  auto model = FindInSnapshot(snapshot, cache.PresentFiles(commit), true, name, need);
  if (!model || model->is_gguf) return model;
  for (const char* path : {"tokenizer.json", "tokenizer_config.json", "generation_config.json"}) {
    if (!os::Exists(snapshot + "/" + path) && !cache.KnownToLack(commit, path)) return std::nullopt;
  }
  // Only a listing tells which further files go with this one.
  return cache.KnownToLack(commit, "modules.json") ? model : std::nullopt;
}

LocalModel Pull(const Name& name, Need need, bool verify, const Approval& approve, const ConfigCheck& check) {
  if (IsOffline()) throw Failure("Cannot download " + name.Text() + ": HF_HUB_OFFLINE is set.");
  const os::InterruptScope interrupts;
  const CachedRepository cache(name.repository);
  Remote remote(name.repository);
  const std::string commit = remote.LatestCommit();
  const std::string snapshot = cache.SnapshotPath(commit);
  const Listing listing = remote.List(commit);
  const auto read = [&](const RepositoryFile& file) {
    if (file.size > kMaxIndexBytes) throw Failure(file.path + " of " + name.repository + " is over 64 MiB.");
    if (NeedsBlob(cache, commit, file)) DownloadBlob(remote, cache, commit, file, verify);
    try {
      return os::ReadFile(cache.BlobPath(file), kMaxIndexBytes);
    } catch (const os::FileError&) {
      if (os::Exists(cache.BlobPath(file))) throw;
      return os::ReadFile(cache.SnapshotPath(commit, file), kMaxIndexBytes);
    }
  };
  const Selection selection = Select(listing, false, name, need, read);
  approve(!selection.gguf.empty());
  if (check && need != Need::kText && selection.gguf.empty()) CheckSmallFiles(cache, selection.files, read, check);

  Listing needed;
  uint64_t bytes = 0;
  for (const RepositoryFile& file : selection.files) {
    if (!NeedsBlob(cache, commit, file)) continue;
    needed.push_back(file);
    bytes += os::Exists(cache.BlobPath(file)) ? 0 : file.size;
  }
  if (bytes >= kAnnouncedBytes) Note("Downloading " + name.Text() + " (" + ByteSize(bytes) + ") to " + CacheFolder());
  for (const RepositoryFile& file : needed) DownloadBlob(remote, cache, commit, file, verify);
  cache.Publish(commit, listing, selection.files);
  os::ThrowIfInterrupted();
  return ModelAt(snapshot, selection);
}

LocalModel Fetch(const Name& name, Need need, const Approval& approve, const ConfigCheck& check) {
  if (auto model = FindCached(name, need)) return *model;
  if (IsOffline()) {
    if (auto model = FindAnyCached(name, need)) return *model;
    throw Failure(name.Text() + " is not in the cache at " + CacheFolder() +
                  ", and HF_HUB_OFFLINE forbids a download.");
  }
  try {
    return Pull(name, need, false, approve, check);
  } catch (const os::NetworkError&) {
    if (auto model = FindAnyCached(name, need)) return *model;
    throw;
  }
}

std::vector<CacheEntry> ListCache() {
  std::vector<CacheEntry> entries;
  for (const std::string& repository : CachedRepository::All()) {
    const CachedRepository cache(repository);
    std::set<std::string> listed;
    const auto add = [&](const Name& name, const char* format, const Listing& files, const std::string& path) {
      uint64_t bytes = 0;
      for (const RepositoryFile& file : files) bytes += file.size;
      if (listed.insert(name.Text()).second) entries.push_back({name.Text(), format, bytes, path});
    };
    for (const std::string& commit : cache.Commits()) {
      const std::string snapshot = cache.SnapshotPath(commit);
      const Listing files = cache.PresentFiles(commit);
      const auto folder = FindInSnapshot(snapshot, files, true, {repository, ""}, Need::kWeights);
      if (folder && !folder->is_gguf) add({repository, ""}, "safetensors", files, snapshot);
      // A QUANT that is unique among the files on disk may not be so in the repository.
      const std::vector<GgufModel> all = GgufModels(cache.SavedListing(commit).value_or(files));
      for (const GgufModel& model : GgufModels(files)) {
        const std::vector<GgufModel> same = MatchingModels(all, model.stem);
        const std::string quant = same.size() == 1 ? same[0].quant : model.quant;
        if (model.whole) add({repository, quant}, "gguf", model.parts, cache.SnapshotPath(commit, model.parts[0]));
      }
    }
    if (listed.empty()) entries.push_back({repository, "", cache.Bytes(), cache.folder()});
  }
  return entries;
}

void RequireInCache(const Name& name) { PlanRemoval(CachedRepository(name.repository), name); }

uint64_t RemoveFromCache(const Name& name) {
  const CachedRepository cache(name.repository);
  const Removal removal = PlanRemoval(cache, name);
  if (removal.everything) return cache.RemoveAll();
  uint64_t freed = 0;
  for (const auto& [commit, files] : removal.files) freed += cache.RemoveFiles(commit, files);
  return freed;
}

}  // namespace lodger::app::hub
