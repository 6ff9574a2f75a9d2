// What the process may use of the machine, and what its environment says.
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

// The logical CPUs that this process may run on.
int UsableCpuCount();

// The CPU that this thread is on, or -1 if the system does not tell.
int CurrentCpu();

// Moves this thread to another of its CPUs, if it can. Its affinity stays as it was.
void LeaveCurrentCpu();

// One thread for each physical core that the process may run on, within its cgroup's CPU quota.
int DefaultThreadCount();

// The whole CPUs, rounded up, that the cgroups of this process allow. `root` goes before /proc and /sys.
std::optional<int> CgroupCpuLimit(const std::string& root = "");

}  // namespace lodger
