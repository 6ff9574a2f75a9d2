// The process, its environment and its operating system.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lodger {

// Empty if the variable is unset or has no value.
std::optional<std::string> Environment(const char* name);

// Where programs keep disposable files for this user, if there is such a place.
std::optional<std::string> UserCacheFolder();

// Differs from call to call and from process to process. Not for secrets.
uint64_t RandomSeed();

// Differs after each restart of the system. Empty if the system does not tell.
std::string BootId();

// Tells a forked child from its parent.
uint64_t ProcessId();

// The operating system and its version, with nothing that names the machine or the user.
std::string SystemName();

}  // namespace lodger
