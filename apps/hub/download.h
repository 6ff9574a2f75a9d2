// Brings one file's contents into the cache.
#pragma once

#include <string>

#include "hub/cache.h"
#include "hub/remote.h"
#include "hub/repository.h"

namespace lodger::app::hub {

// Afterwards the blob is there with the right hash, unless it has been moved into the snapshot; after a failure it is
// not there at all. With `verify`, a blob that is already there is hashed too, and replaced if it is damaged.
void DownloadBlob(Remote& remote, const CachedRepository& cache, const std::string& commit, const RepositoryFile& file,
                  bool verify);

// Whether the file at `path` has the size and hash of `file`.
bool IsIntact(const std::string& path, const RepositoryFile& file);

}  // namespace lodger::app::hub
