#include "backend/devices.h"

#include <charconv>

#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "platform/cores.h"
#include "platform/system.h"

namespace lodger {
namespace {

uint64_t CacheCapacity() {
  constexpr uint64_t kDefault = uint64_t{16} << 30;
  const std::optional<std::string> text = Environment("LODGER_CACHE_SIZE");
  if (!text) return kDefault;
  uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text->data(), text->data() + text->size(), number);
  const std::string_view unit = end;
  const size_t place = unit.size() == 1 ? std::string_view("KkMmGgTt").find(unit[0]) : std::string_view::npos;
  const size_t shift = unit.empty() ? 0 : 10 * (place / 2 + 1);
  if (failure != std::errc() || (!unit.empty() && place == std::string_view::npos) || number > UINT64_MAX >> shift) {
    Fail(ErrorCode::kInvalidArgument, "LODGER_CACHE_SIZE is ", Quoted(*text),
         ". Give a whole number of bytes, or one that ends in K, M, G or T, such as 8G.");
  }
  return number << shift;
}

std::optional<cpu::CacheSettings> CacheSettingsOf(const DeviceOptions& options) {
  const std::optional<std::string> folder = CacheFolderOf(options);
  if (!folder) return std::nullopt;
  return cpu::CacheSettings{*folder, CacheCapacity()};
}

}  // namespace

std::optional<std::string> CacheFolderOf(const DeviceOptions& options) {
  if (!options.cache) return std::nullopt;
  std::optional<std::string> folder = options.cache_dir ? options.cache_dir : Environment("LODGER_CACHE");
  if (const auto user_folder = UserCacheFolder(); user_folder && !folder) folder = JoinPath(*user_folder, "lodger");
  if (!folder) return std::nullopt;
  return JoinPath(*folder, "packed");
}

std::vector<DeviceEntry> ListDevices() {
  return {{"cpu", ""}, {"vulkan", "is not in this build"}, {"cuda", "is not in this build"}};
}

std::vector<std::pair<std::string_view, bool>> ListInstructionSets() {
  std::vector<std::pair<std::string_view, bool>> sets;
  for (const cpu::InstructionSet& set : cpu::InstructionSets()) sets.emplace_back(set.name, set.supported());
  return sets;
}

std::unique_ptr<Backend> OpenBackend(const DeviceOptions& options) {
  if (options.threads && (*options.threads < 1 || *options.threads > DeviceOptions::kMaxThreads)) {
    Fail(ErrorCode::kInvalidArgument, "threads must be from 1 to ", DeviceOptions::kMaxThreads, ", not ",
         *options.threads, ".");
  }
  if (options.cache_dir && !options.cache) {
    Fail(ErrorCode::kInvalidArgument, "cache_dir and no_cache contradict each other. Give one of them.");
  }
  if (options.device == "auto" || options.device == "cpu") {
    const int threads = options.threads ? *options.threads : std::min(DefaultThreadCount(), DeviceOptions::kMaxThreads);
    return cpu::MakeCpuBackend(
        {cpu::BestInstructionSet(Environment("LODGER_CPU").value_or("")), threads, CacheSettingsOf(options)});
  }
  // `threads` is an upper bound and the cache is only a place to keep things, so one thread and no cache honour both.
  if (options.device == "reference") return MakeReferenceBackend();
  const std::string_view kind = std::string_view(options.device).substr(0, options.device.find(':'));
  constexpr std::string_view kChoices = ". Choose auto, cpu or reference.";
  for (const DeviceEntry& entry : ListDevices()) {
    if (entry.name != kind || entry.absence.empty()) continue;
    Fail(ErrorCode::kUnsupported, "The device ", Quoted(options.device), " ", entry.absence, kChoices);
  }
  Fail(ErrorCode::kInvalidArgument, "The device ", Quoted(options.device), " is unknown", kChoices);
}

}  // namespace lodger
