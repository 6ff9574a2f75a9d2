#include "platform/system.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <set>
#include <thread>
#include <vector>

#if __has_include(<sys/random.h>) && !defined(__ANDROID__)
#include <sys/random.h>
#define LODGER_HAS_GETENTROPY
#endif

#include "base/checked.h"
#include "platform/file.h"

namespace lodger {
namespace {

// Empty if the kernel does not offer the file.
std::string ReadKernelFile(const std::string& path) { return ReadFileOrEmpty(path, 1 << 20); }

// 0 if there is none, as for "max".
int64_t LeadingNumber(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::optional<int> QuotaOf(const std::string& folder, bool unified) {
  const std::string quota = ReadKernelFile(folder + (unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
  const std::string period =
      unified ? quota.substr(quota.find(' ') + 1) : ReadKernelFile(folder + "/cpu.cfs_period_us");
  if (LeadingNumber(quota) <= 0 || LeadingNumber(period) <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(DivideUp(LeadingNumber(quota), LeadingNumber(period)), 1 << 20));
}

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

}  // namespace

std::optional<std::string> Environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> UserCacheFolder() {
  if (auto folder = Environment("XDG_CACHE_HOME"); folder && folder->starts_with('/')) return folder;
  const std::optional<std::string> home = Environment("HOME");
  if (!home) return std::nullopt;
#ifdef __APPLE__
  return JoinPath(*home, "Library/Caches");
#else
  return JoinPath(*home, ".cache");
#endif
}

uint64_t RandomSeed() {
  uint64_t seed = 0;
#ifdef LODGER_HAS_GETENTROPY
  if (getentropy(&seed, sizeof seed) == 0) return seed;
#endif
  seed = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  return (seed ^ static_cast<uint64_t>(getpid()) << 40) * 0x9e3779b97f4a7c15;
}

std::string BootId() { return ReadKernelFile("/proc/sys/kernel/random/boot_id"); }

int UsableCpuCount() { return static_cast<int>(UsableCpus().size()); }

int CurrentCpu() {
#ifdef __linux__
  return sched_getcpu();
#else
  return -1;
#endif
}

void LeaveCurrentCpu() {
#ifdef __linux__
  cpu_set_t allowed;
  const int current = CurrentCpu();
  if (current < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(current, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

int DefaultThreadCount() {
  std::set<std::string> cores;
  for (const int cpu : UsableCpus()) {
    const std::string siblings =
        ReadKernelFile(Concat("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"));
    cores.insert(siblings.empty() ? Concat(cpu) : siblings);
  }
  const auto count = static_cast<int>(cores.size());
  return std::min(count, CgroupCpuLimit().value_or(count));
}

std::optional<int> CgroupCpuLimit(const std::string& root) {
  std::optional<int> limit;
  const std::string lines = ReadKernelFile(root + "/proc/self/cgroup");
  for (size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
    // A line is "id:controllers:path"; version 2 has no controllers.
    end = std::min(lines.find('\n', start), lines.size());
    const size_t first = lines.find(':', start);
    const size_t second = lines.find(':', first + 1);
    if (first >= end || second >= end) continue;
    const std::string controllers = lines.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && Concat(",", controllers, ",").find(",cpu,") == std::string::npos) continue;
    // Every ancestor's quota applies too, and a container sees its own group at the top.
    for (std::string path = lines.substr(second + 1, end - second - 1);; path.resize(path.rfind('/'))) {
      if (const auto quota = QuotaOf(Concat(root, "/sys/fs/cgroup", unified ? "" : "/cpu", path), unified)) {
        limit = std::min(*quota, limit.value_or(*quota));
      }
      if (!path.starts_with('/')) break;
    }
  }
  return limit;
}

}  // namespace lodger
