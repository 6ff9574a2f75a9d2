// What Linux and Android tell through /proc and /sys. Other systems have no such files, and so give empty answers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lodger {

class KernelFiles {
 public:
  // `root` goes before every path.
  explicit KernelFiles(std::string root = "") : root_(std::move(root)) {}

  std::string BootId() const;

  // The whole CPUs, rounded up, that the cgroups of this process allow.
  std::optional<int> CpuQuota() const;
  // Within the limits of those cgroups too. Cached files count as available.
  std::optional<uint64_t> AvailableMemory() const;

  int CountCores(std::span<const int> cpus) const;
  // Those of `cpus` that are not little cores. Empty if none is, or if fewer than two would be left.
  std::vector<int> FastCpus(std::span<const int> cpus) const;

 private:
  struct Cgroup {
    std::string folder;
    bool unified;  // version 2
  };

  std::string Read(std::string_view path) const;
  std::string ReadOfCpu(int cpu, std::string_view name) const;
  // This process's groups under a controller, and their ancestors, whose limits apply too.
  std::vector<Cgroup> Cgroups(std::string_view controller) const;
  // Leaves out the slowest of `cpus`, by the number in their file `name`, if they reach less than `share` of the
  // fastest.
  std::optional<std::vector<int>> WithoutSlowest(std::span<const int> cpus, std::string_view name, double share) const;

  std::string root_;
};

}  // namespace lodger
