#include "backend/devices.h"

#include <algorithm>
#include <charconv>

#include "backend/cpu/cpu.h"
#include "backend/gpu_system.h"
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

bool NamesGpu(std::string_view device) { return InterfaceOf(device).has_value(); }

bool IsInBuild(std::string_view gpu) {
  const std::optional<GpuInterface> interface = InterfaceOf(gpu);
  return interface && interface->in_build;
}

int ThreadsOf(const DeviceOptions& options) {
  return options.threads ? *options.threads : std::min(DefaultThreadCount(), DeviceOptions::kMaxThreads);
}

std::optional<std::string> CacheFolderOf(const DeviceOptions& options, std::string_view part) {
  if (!options.cache) return std::nullopt;
  std::optional<std::string> folder = options.cache_dir ? options.cache_dir : Environment("LODGER_CACHE");
  if (const auto user_folder = UserCacheFolder(); user_folder && !folder) folder = JoinPath(*user_folder, "lodger");
  if (!folder) return std::nullopt;
  return JoinPath(*folder, part);
}

std::vector<std::pair<std::string_view, bool>> ListInstructionSets() {
  std::vector<std::pair<std::string_view, bool>> sets;
  for (const cpu::InstructionSet& set : cpu::InstructionSets()) sets.emplace_back(set.name, set.supported());
  return sets;
}

std::unique_ptr<Backend> OpenHostBackend(const DeviceOptions& options) {
  if (options.threads && (*options.threads < 1 || *options.threads > DeviceOptions::kMaxThreads)) {
    Fail(ErrorCode::kInvalidArgument, "threads must be from 1 to ", DeviceOptions::kMaxThreads, ", not ",
         *options.threads, ".");
  }
  if (options.cache_dir && !options.cache) {
    Fail(ErrorCode::kInvalidArgument, "cache_dir and no_cache contradict each other. Give one of them.");
  }
  // `threads` is an upper bound and the cache is only a place to keep things, so one thread and no cache honour both.
  if (options.device == "reference") return MakeReferenceBackend();
  const std::optional<GpuInterface> interface = InterfaceOf(options.device);
  if (interface && !interface->in_build) {
    Fail(ErrorCode::kUnsupported, "The device ", Quoted(options.device), " cannot be used. ",
         interface->find().absence);
  }
  if (!interface && options.device != "auto" && options.device != "cpu") {
    Fail(ErrorCode::kInvalidArgument, "The device ", Quoted(options.device),
         " is unknown. Choose auto, cpu, reference, vulkan or cuda, or one GPU, such as vulkan:0.");
  }
  return cpu::MakeCpuBackend(
      {cpu::BestInstructionSet(Environment("LODGER_CPU").value_or("")), ThreadsOf(options), CacheSettingsOf(options)});
}

}  // namespace lodger
