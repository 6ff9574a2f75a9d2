#include "platform/posix/kernel_files.h"

#include <numeric>

#include "support/testing.h"

namespace lodger {
namespace {

using testing::ScratchFolder;
using Cpus = std::vector<int>;

TEST(Cgroups, Version2TakesTheTightestAncestorAndRoundsUp) {
  const ScratchFolder root;
  EXPECT_EQ(KernelFiles(root.path()).CpuQuota(), std::nullopt);
  root.Write("proc/self/cgroup", "0::/a/b\n");
  root.Write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(KernelFiles(root.path()).CpuQuota(), std::nullopt);
  root.Write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(KernelFiles(root.path()).CpuQuota(), 3);
  root.Write("sys/fs/cgroup/cpu.max", "10000 100000\n");
  EXPECT_EQ(KernelFiles(root.path()).CpuQuota(), 1);
}

TEST(Cgroups, Version1IsReadInAContainerThatSeesOnlyItsOwnGroup) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "5:cpuset:/docker/1\n4:cpu,cpuacct:/docker/1\nnonsense");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(KernelFiles(root.path()).CpuQuota(), std::nullopt);
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(KernelFiles(root.path()).CpuQuota(), 2);
}

TEST(AvailableMemory, IsTheLeastThatTheSystemAndTheCgroupsLeave) {
  const ScratchFolder root;
  const KernelFiles files(root.path());
  EXPECT_EQ(files.AvailableMemory(), std::nullopt);
  root.Write("proc/meminfo", "MemTotal:  9000 kB\nMemFree:   1 kB\nMemAvailable:    8000 kB\n");
  EXPECT_EQ(files.AvailableMemory(), 8'192'000U);
  root.Write("proc/self/cgroup", "0::/a/b\n");
  root.Write("sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(files.AvailableMemory(), 8'192'000U);
  root.Write("sys/fs/cgroup/a/memory.max", "5000000\n");
  root.Write("sys/fs/cgroup/a/memory.stat", "inactive_anon 7\nanon 1000000\nfile 3000000\n");
  EXPECT_EQ(files.AvailableMemory(), 4'000'000U);
  root.Write("proc/self/cgroup", "3:memory:/docker/1\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(files.AvailableMemory(), 8'192'000U);
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "100\n");
  root.Write("sys/fs/cgroup/memory/memory.stat", "total_rss 200\n");
  EXPECT_EQ(files.AvailableMemory(), 0U);
}

// Of the first `usable` CPUs, or of all.
Cpus FastAmong(std::string_view file, const std::vector<int>& speeds, size_t usable = SIZE_MAX) {
  const ScratchFolder root;
  for (size_t cpu = 0; cpu < speeds.size(); ++cpu) {
    root.Write(Concat("sys/devices/system/cpu/cpu", cpu, "/", file), Concat(speeds[cpu], "\n"));
  }
  Cpus cpus(std::min(usable, speeds.size()));
  std::iota(cpus.begin(), cpus.end(), 0);
  return KernelFiles(root.path()).FastCpus(cpus);
}

TEST(FastCpus, AreTheBigAndMiddleCoresOfAPhone) {
  EXPECT_EQ(FastAmong("cpu_capacity", {182, 182, 182, 182, 725, 725, 725, 725, 1024}), (Cpus{4, 5, 6, 7, 8}));
  EXPECT_EQ(FastAmong("cpu_capacity", {379, 379, 923, 923, 923, 867, 867, 1024}), (Cpus{2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(FastAmong("cpu_capacity", {400, 400, 400, 400, 400, 400, 1024, 1024}), (Cpus{6, 7}));
}

TEST(FastCpus, AreNoneWhereAllCoresAreWorthUsing) {
  EXPECT_EQ(FastAmong("cpu_capacity", {765, 765, 765, 765, 765, 765, 1024, 1024}), Cpus());
  EXPECT_EQ(FastAmong("cpu_capacity", {1024, 1024}), Cpus());
  EXPECT_EQ(FastAmong("cpu_capacity", {400, 400, 400, 1024}), Cpus());
  EXPECT_EQ(FastAmong("cpu_capacity", {400, 400, 1024, 1024}, 2), Cpus());
  EXPECT_EQ(FastAmong("something_else", {400, 400, 1024, 1024}), Cpus());
}

TEST(FastCpus, AreToldByTheirClocksOnlyOnArm) {
  const Cpus fast = FastAmong("cpufreq/cpuinfo_max_freq", {1'843'200, 1'843'200, 2'208'000, 2'208'000});
#ifdef __aarch64__
  EXPECT_EQ(fast, (Cpus{2, 3}));
#else
  EXPECT_EQ(fast, Cpus());
#endif
}

}  // namespace
}  // namespace lodger
