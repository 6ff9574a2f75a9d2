// The seam between the code in this folder that every system shares and each system's own.
#pragma once

#include <cstdint>
#include <string>

namespace lodger::app::os {

// Shared. Notes a Ctrl-C, and tells whether the process may go on. Safe in a signal handler.
bool AbsorbInterrupt();

// The rest is each system's.
uint64_t ProcessNumber();
// From now on SIGTERM, where there is one, is handled as Ctrl-C is.
void CatchTermination();

void MakeFoldersFor(const std::string& path);
// A folder, and not a link to one.
bool IsPlainFolder(const std::string& path);
// Removes a file, a link or an empty folder, if it is there, and gives the bytes freed.
uint64_t RemoveEntry(const std::string& path);
// False if there can be no symbolic link at `path`.
bool TrySymbolicLink(const std::string& target, const std::string& path);
// A hard link, or else a copy.
void LinkOrCopy(const std::string& source, const std::string& path);

}  // namespace lodger::app::os
