#include "platform/cores.h"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <thread>

#include "platform/posix/kernel_files.h"

namespace lodger {
namespace {

std::vector<int> UsableCpus() {
  std::vector<int> cpus;
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
    return cpus;
  }
#endif
  for (unsigned cpu = 0; cpu < std::max(1U, std::thread::hardware_concurrency()); ++cpu) {
    cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

int WithinQuota(int count) { return std::min(count, KernelFiles().CpuQuota().value_or(count)); }

}  // namespace

int CpuAllowance() { return WithinQuota(static_cast<int>(UsableCpus().size())); }

int DefaultThreadCount() {
  const std::vector<int> fast = FastCpus();
  return WithinQuota(KernelFiles().CountCores(fast.empty() ? UsableCpus() : fast));
}

std::vector<int> FastCpus() { return KernelFiles().FastCpus(UsableCpus()); }

#ifdef __linux__
int CurrentCpu() { return sched_getcpu(); }

void LeaveCurrentCpu() {
  cpu_set_t allowed;
  const int current = CurrentCpu();
  if (current < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(current, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

CpuPreference::CpuPreference(std::span<const int> cpus) {
  cpu_set_t allowed;
  if (cpus.empty() || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  saved_ = std::bit_cast<decltype(saved_)>(allowed);
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  for (const int cpu : cpus) {
    if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &wanted);
  }
  // This fails, harmlessly, while Android keeps a background app on the little cores.
  applied_ = sched_setaffinity(0, sizeof wanted, &wanted) == 0;
}

CpuPreference::~CpuPreference() {
  const auto allowed = std::bit_cast<cpu_set_t>(saved_);
  if (applied_) sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
int CurrentCpu() { return -1; }
void LeaveCurrentCpu() {}
CpuPreference::CpuPreference(std::span<const int> /*cpus*/) {}
CpuPreference::~CpuPreference() = default;
#endif

}  // namespace lodger
