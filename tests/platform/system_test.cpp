#include <sched.h>

#include <thread>

#include "platform/cores.h"
#include "platform/memory.h"
#include "support/testing.h"

namespace lodger {
namespace {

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

TEST(CpuPreference, HoldsForItsScopeAndNeverWidensTheAffinity) {
  std::thread([] {
    const int all = CpuAllowance();
    const std::vector<int> one = {CurrentCpu()};
    {
      const CpuPreference preference(one);
      EXPECT_EQ(CpuAllowance(), 1);
      const CpuPreference wider(std::vector{0, 1, 2, 3, one[0]});
      EXPECT_EQ(CpuAllowance(), 1);
    }
    EXPECT_EQ(CpuAllowance(), all);
    const CpuPreference impossible(std::vector{1000});
    EXPECT_EQ(CpuAllowance(), all);
  }).join();
}

TEST(SystemMemory, ReportsARefusal) { EXPECT_ERROR(SystemMemory(size_t{1} << 60), kOutOfMemory, "refused"); }

}  // namespace
}  // namespace lodger
