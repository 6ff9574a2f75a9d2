#include "platform/posix/kernel_files.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/checked.h"
#include "platform/file.h"

namespace lodger {
namespace {

// Little cores have about a fifth to a half of a big one's capacity, and middle ones two thirds or more.
constexpr double kLittleCapacity = 0.6;
// Old Arm kernels tell only clock rates, which differ far less than the cores do. On x86 they differ between like
// cores.
#ifdef __aarch64__
constexpr double kLittleClock = 0.9;
#else
constexpr double kLittleClock = 0;
#endif

// Empty if there is none, as for "max".
std::optional<int64_t> LeadingNumber(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

// The number in the line that begins with `name`.
std::optional<int64_t> NumberAfter(std::string_view name, const std::string& lines) {
  const size_t at = Concat("\n", lines).find(Concat("\n", name, " "));
  return at == std::string::npos ? std::nullopt : LeadingNumber(std::string_view(lines).substr(at + name.size()));
}

}  // namespace

std::string KernelFiles::Read(std::string_view path) const { return ReadFileOrEmpty(Concat(root_, path), 1 << 20); }

std::string KernelFiles::ReadOfCpu(int cpu, std::string_view name) const {
  return Read(Concat("/sys/devices/system/cpu/cpu", cpu, "/", name));
}

std::string KernelFiles::BootId() const { return Read("/proc/sys/kernel/random/boot_id"); }

std::vector<KernelFiles::Cgroup> KernelFiles::Cgroups(std::string_view controller) const {
  std::vector<Cgroup> groups;
  const std::string lines = Read("/proc/self/cgroup");
  for (size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
    // A line is "id:controllers:path"; version 2 has no controllers.
    end = std::min(lines.find('\n', start), lines.size());
    const size_t first = lines.find(':', start);
    const size_t second = lines.find(':', first + 1);
    if (first >= end || second >= end) continue;
    const std::string controllers = lines.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && Concat(",", controllers, ",").find(Concat(",", controller, ",")) == std::string::npos) continue;
    // A container sees its own group at the top.
    for (std::string path = lines.substr(second + 1, end - second - 1);; path.resize(path.rfind('/'))) {
      groups.push_back({Concat("/sys/fs/cgroup/", unified ? "" : controller, path, "/"), unified});
      if (!path.starts_with('/')) break;
    }
  }
  return groups;
}

std::optional<int> KernelFiles::CpuQuota() const {
  std::optional<int> limit;
  for (const auto& [folder, unified] : Cgroups("cpu")) {
    const std::string text = Read(folder + (unified ? "cpu.max" : "cpu.cfs_quota_us"));
    const int64_t quota = LeadingNumber(text).value_or(0);
    const int64_t period =
        LeadingNumber(unified ? text.substr(text.find(' ') + 1) : Read(folder + "cpu.cfs_period_us")).value_or(0);
    if (quota <= 0 || period <= 0) continue;
    limit = static_cast<int>(std::min<int64_t>(DivideUp(quota, period), limit.value_or(1 << 20)));
  }
  return limit;
}

std::optional<uint64_t> KernelFiles::AvailableMemory() const {
  std::optional<int64_t> bytes = NumberAfter("MemAvailable:", Read("/proc/meminfo"));
  if (bytes) *bytes *= 1024;
  for (const auto& [folder, unified] : Cgroups("memory")) {
    const auto limit = LeadingNumber(Read(folder + (unified ? "memory.max" : "memory.limit_in_bytes")));
    if (!limit) continue;
    const int64_t held = NumberAfter(unified ? "anon" : "total_rss", Read(folder + "memory.stat")).value_or(0);
    bytes = std::clamp<int64_t>(*limit - held, 0, bytes.value_or(INT64_MAX));
  }
  return bytes;
}

int KernelFiles::CountCores(std::span<const int> cpus) const {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string siblings = ReadOfCpu(cpu, "topology/thread_siblings_list");
    cores.insert(siblings.empty() ? Concat(cpu) : siblings);
  }
  return static_cast<int>(cores.size());
}

std::optional<std::vector<int>> KernelFiles::WithoutSlowest(std::span<const int> cpus, std::string_view name,
                                                            double share) const {
  std::vector<double> speeds;
  for (const int cpu : cpus) {
    const std::optional<int64_t> speed = LeadingNumber(ReadOfCpu(cpu, name));
    if (!speed) return std::nullopt;
    speeds.push_back(static_cast<double>(*speed));
  }
  std::vector<int> fast;
  const auto [slowest, fastest] = std::ranges::minmax(speeds);
  for (size_t i = 0; i < cpus.size() && slowest < share * fastest; ++i) {
    if (speeds[i] > slowest) fast.push_back(cpus[i]);
  }
  return fast;
}

std::vector<int> KernelFiles::FastCpus(std::span<const int> cpus) const {
  if (cpus.empty()) return {};
  std::optional<std::vector<int>> fast = WithoutSlowest(cpus, "cpu_capacity", kLittleCapacity);
  if (!fast && kLittleClock > 0) fast = WithoutSlowest(cpus, "cpufreq/cpuinfo_max_freq", kLittleClock);
  return fast && fast->size() >= 2 ? *fast : std::vector<int>();
}

}  // namespace lodger
