#include "hub/download.h"

#include <chrono>

#include "common/output.h"
#include "common/text.h"
#include "hub/hash.h"
#include "os/files.h"
#include "os/process.h"

namespace lodger::app::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kLockInterval{50};

Hash NewHash(const RepositoryFile& file) { return file.lfs_sha256.empty() ? Hash::GitBlob(file.size) : Hash::Sha256(); }

double Fraction(uint64_t done, const RepositoryFile& file) {
  return file.size == 0 ? 1 : static_cast<double>(done) / static_cast<double>(file.size);
}

// Gives the number of bytes read.
uint64_t AddContents(os::File& source, const RepositoryFile& file, Hash& hash) {
  Progress progress("Checking " + OneLine(file.path));
  uint64_t size = 0;
  for (std::string_view block = source.Read(); !block.empty(); block = source.Read()) {
    hash.Add(block);
    progress.Update(Fraction(size += block.size(), file));
  }
  return size;
}

// Continues the file at `path` to its full size, and tells whether its hash is then right.
bool Complete(Remote& remote, const std::string& commit, const RepositoryFile& file, const std::string& path) {
  if (os::FileSize(path) > file.size) os::Remove(path);
  os::File part(path, os::File::Mode::kUpdate);
  Hash hash = NewHash(file);
  const uint64_t resumed_at = AddContents(part, file, hash);
  if (const uint64_t room = os::FreeBytes(path); room < file.size - resumed_at) {
    throw os::FileError(OneLine(file.path) + " needs " + ByteSize(file.size - resumed_at) + ", but its disk has " +
                        ByteSize(room) + " free.");
  }

  Progress progress("Downloading " + OneLine(file.path));
  const Clock::time_point start = Clock::now();
  uint64_t received = 0;
  remote.Download(commit, file, resumed_at, [&](uint64_t offset, std::string_view piece) {
    if (offset == 0 && !piece.empty()) {
      part.Truncate();
      hash = NewHash(file);
    }
    part.WriteAt(offset, piece);
    hash.Add(piece);
    received += piece.size();
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count() + 1e-3;
    progress.Update(Fraction(offset, file),
                    "of " + ByteSize(file.size) + ", " + ByteSize(static_cast<uint64_t>(received / seconds)) + "/s");
  });
  part.Sync();
  return hash.Digest() == file.hash();
}

}  // namespace

bool IsIntact(const std::string& path, const RepositoryFile& file) {
  if (os::FileSize(path) != file.size) return false;
  try {
    os::File source(path, os::File::Mode::kRead);
    Hash hash = NewHash(file);
    AddContents(source, file, hash);
    return hash.Digest() == file.hash();
  } catch (const os::FileError&) {
    if (os::Exists(path)) throw;
    return false;  // another program has just moved it
  }
}

void DownloadBlob(Remote& remote, const CachedRepository& cache, const std::string& commit, const RepositoryFile& file,
                  bool verify) {
  const std::string blob = cache.BlobPath(file);
  if (verify ? IsIntact(blob, file) : os::FileSize(blob) == file.size) return;

  os::File lock(cache.LockPath(file), os::File::Mode::kUpdate);
  if (!lock.TryLock()) {
    Note("Waiting for another program that is downloading " + OneLine(file.path) + ".");
    while (!lock.TryLock()) os::Sleep(kLockInterval);
  }
  const std::string published = cache.SnapshotPath(commit, file);
  if (IsIntact(blob, file) || (!os::Exists(blob) && IsIntact(published, file))) return;  // another program was quicker
  if (os::Exists(blob) || os::Exists(published)) {
    Note("The cached " + OneLine(file.path) + " is damaged, so it is downloaded again.");
    os::Remove(blob);
  }

  // The second try starts afresh, in case the fault was in what an earlier run left.
  const std::string incomplete = blob + ".incomplete";
  for (int tries = 0; tries < 2; ++tries) {
    bool intact = false;
    try {
      intact = Complete(remote, commit, file, incomplete);
    } catch (const os::FileError& error) {
      os::Remove(incomplete);  // rather than leave the disk full
      throw Failure(std::string(error.what()) + " Make room, or set HF_HOME to a folder on another disk.");
    } catch (...) {
      if (os::FileSize(incomplete) == 0) os::Remove(incomplete);
      throw;
    }
    if (intact) return os::Rename(incomplete, blob);  // if that fails, the next run has nothing left to fetch
    os::Remove(incomplete);
  }
  throw Failure(OneLine(file.path) + " arrived damaged twice: its " + (file.lfs_sha256.empty() ? "SHA-1" : "SHA-256") +
                " hash is not the one that the hub lists. Check HF_ENDPOINT and your proxy, and try again.");
}

}  // namespace lodger::app::hub
