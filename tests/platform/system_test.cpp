#include "platform/system.h"

#include <sched.h>

#include <thread>

#include "platform/memory.h"
#include "support/testing.h"

namespace lodger {
namespace {

using testing::ScratchFolder;

TEST(Cgroups, Version2TakesTheTightestAncestorAndRoundsUp) {
  const ScratchFolder root;
  EXPECT_EQ(CgroupCpuLimit(root.path()), std::nullopt);
  root.Write("proc/self/cgroup", "0::/a/b\n");
  root.Write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(CgroupCpuLimit(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(CgroupCpuLimit(root.path()), 3);
  root.Write("sys/fs/cgroup/cpu.max", "10000 100000\n");
  EXPECT_EQ(CgroupCpuLimit(root.path()), 1);
}

TEST(Cgroups, Version1IsReadInAContainerThatSeesOnlyItsOwnGroup) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "5:cpuset:/docker/1\n4:cpu,cpuacct:/docker/1\nnonsense");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CgroupCpuLimit(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(CgroupCpuLimit(root.path()), 2);
}

TEST(DefaultThreadCount, RespectsAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(DefaultThreadCount(), 1);
  }).join();
}

TEST(LeaveCurrentCpu, KeepsTheThreadsAffinity) {
  std::thread([] {
    cpu_set_t before;
    cpu_set_t after;
    ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    LeaveCurrentCpu();
    ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  }).join();
}

TEST(SystemMemory, ReportsARefusal) { EXPECT_ERROR(SystemMemory(size_t{1} << 60), kOutOfMemory, "refused"); }

}  // namespace
}  // namespace lodger
