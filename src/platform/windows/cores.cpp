// Only the process's own processor group counts, which has at most 64 logical CPUs.
#include "platform/cores.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "platform/windows/win32.h"

namespace lodger {
namespace {

// Never empty.
uint64_t UsableMask() {
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &process, &system) && process != 0) return process;
  GROUP_AFFINITY thread{};  // a process with threads in several groups has no mask
  return GetThreadGroupAffinity(GetCurrentThread(), &thread) && thread.Mask != 0 ? thread.Mask : 1;
}

// A container's limit is a job's cap, in ten-thousandths of the whole machine.
int WithinQuota(int count) {
  constexpr DWORD kCapped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate{};
  if (!QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof rate, nullptr) ||
      (rate.ControlFlags & kCapped) != kCapped) {
    return count;
  }
  const int64_t share = int64_t{rate.CpuRate} * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  return static_cast<int>(std::clamp<int64_t>(DivideUp(share, int64_t{10'000}), 1, count));
}

}  // namespace

int CpuAllowance() { return WithinQuota(std::popcount(UsableMask())); }

int DefaultThreadCount() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return CpuAllowance();
  const auto cores = std::ranges::count_if(parts, [usable = UsableMask()](const auto& part) {
    return part.Relationship == RelationProcessorCore && (part.ProcessorMask & usable) != 0;
  });
  return cores > 0 ? WithinQuota(static_cast<int>(cores)) : CpuAllowance();
}

// Windows ranks cores but does not tell their speeds, and x86's efficiency cores are too fast to count as little.
std::vector<int> FastCpus() { return {}; }
CpuPreference::CpuPreference(std::span<const int> /*cpus*/) {}
CpuPreference::~CpuPreference() {}  // NOLINT(modernize-use-equals-default): other systems need a destructor

int CurrentCpu() {
  PROCESSOR_NUMBER cpu;
  GetCurrentProcessorNumberEx(&cpu);
  return cpu.Group * 64 + cpu.Number;
}

void LeaveCurrentCpu() {
  if (GetActiveProcessorGroupCount() > 1) return;  // a mask would tie the thread to one group for good
  const uint64_t others = UsableMask() & ~(uint64_t{1} << GetCurrentProcessorNumber());
  const DWORD_PTR earlier = others != 0 ? SetThreadAffinityMask(GetCurrentThread(), others) : 0;
  if (earlier != 0) SetThreadAffinityMask(GetCurrentThread(), earlier);
}

}  // namespace lodger
