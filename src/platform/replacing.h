// What it takes to replace a user's own file with an AtomicFile, and have it stay what they made it.
#pragma once

#include <string>

namespace lodger {

// The file that a symbolic link leads to, since a rename would replace the link. Any other path stays as it is.
std::string BehindLinks(const std::string& path);

// Gives `replacement` the permissions of `original`, or its owner's alone if there is no such file. On Windows a file
// has those of its folder.
void InheritPermissions(const std::string& replacement, const std::string& original);

}  // namespace lodger
