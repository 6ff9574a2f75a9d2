// The CPUs that the process may use, and which of them its threads run on.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace lodger {

// How many threads can run at once: the logical CPUs that the process may use, within its quota.
int CpuAllowance();

// One thread for each physical core that the process may use, within its quota. Little cores are left out.
int DefaultThreadCount();

// The usable CPUs that are not little cores. Empty if there are no little cores.
std::vector<int> FastCpus();

// The CPU that this thread is on, or -1 if the system does not tell.
int CurrentCpu();

// Moves this thread to another of its CPUs, if it can. Its affinity stays as it was.
void LeaveCurrentCpu();

// For its lifetime this thread runs only on `cpus`, if there are any and the system allows it.
class CpuPreference {
 public:
  explicit CpuPreference(std::span<const int> cpus);
  CpuPreference(const CpuPreference&) = delete;
  CpuPreference& operator=(const CpuPreference&) = delete;
  ~CpuPreference();

 private:
  [[maybe_unused]] bool applied_ = false;
  [[maybe_unused]] std::array<uint64_t, 16> saved_{};  // the system's mask of CPUs
};

}  // namespace lodger
