// The cache that we share with huggingface_hub:
//
//   models--OWNER--REPO/blobs/HASH                  a file's contents; HASH.incomplete while it downloads
//                       snapshots/COMMIT/PATH       a relative link to a blob
//                       refs/main                   the commit in use
//                       trees/COMMIT.json           huggingface_hub's list of the commit's files
//                       trees/COMMIT.lodger.json    ours, in the same format
//   .locks/models--OWNER--REPO/HASH.lock
//   blobs/XX/XET_HASH                               its store for all repositories; a blob may be a link into it
//
// Without symbolic links, as on Windows, a finished blob is moved to its place in the snapshot.
//
// Our list has a name of its own because huggingface_hub takes its list as a promise that every file is present.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hub/repository.h"

namespace lodger::app::hub {

class CachedRepository {
 public:
  explicit CachedRepository(const std::string& repository);

  // Every model repository in the cache, as "owner/repo".
  static std::vector<std::string> All();

  const std::string& folder() const { return folder_; }
  std::string BlobPath(const RepositoryFile& file) const;
  std::string LockPath(const RepositoryFile& file) const;
  std::string SnapshotPath(const std::string& commit) const;
  std::string SnapshotPath(const std::string& commit, const RepositoryFile& file) const;

  // Empty if there is none.
  std::string MainCommit() const;
  // The main one first, then the newest.
  std::vector<std::string> Commits() const;

  // What the hub has at that commit, if that was written down.
  std::optional<Listing> SavedListing(const std::string& commit) const;
  // What the snapshot has; without hashes.
  Listing PresentFiles(const std::string& commit) const;
  // Whether huggingface_hub found that the commit has no such file.
  bool KnownToLack(const std::string& commit, const std::string& path) const;
  // The places, in any snapshot, of the files that should have this hash.
  std::vector<std::string> PathsOfHash(const std::string& hash) const;

  // Links the blobs of `wanted`, in order, and any others of `listing` that an earlier commit left. Then makes the
  // commit the main one.
  void Publish(const std::string& commit, const Listing& listing, const Listing& wanted) const;

  uint64_t Bytes() const;

  // These give the bytes freed.
  uint64_t RemoveFiles(const std::string& commit, const Listing& files) const;
  uint64_t RemoveAll() const;

 private:
  // What the snapshots' files really are, once links are followed.
  std::set<std::string> FilesInUse() const;
  void MoveOrDuplicate(const std::string& blob, const std::string& path) const;
  uint64_t RemoveBlob(const std::string& path) const;

  std::string root_;
  std::string folder_name_;
  std::string folder_;
};

}  // namespace lodger::app::hub
