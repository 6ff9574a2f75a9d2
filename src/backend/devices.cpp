#include "backend/devices.h"

#include <algorithm>
#include <charconv>

#include "backend/cpu/cpu.h"
#include "backend/cuda/find_cuda.h"
#include "backend/gpu_roster.h"
#include "backend/reference/reference.h"
#include "backend/vulkan/vulkan.h"
#include "platform/cores.h"
#include "platform/graphics.h"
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

// Empty if the variable is not set.
std::optional<bool> Switch(const char* name) {
  const std::optional<std::string> text = Environment(name);
  if (!text) return std::nullopt;
  if (*text != "on" && *text != "off")
    Fail(ErrorCode::kInvalidArgument, name, " is ", Quoted(*text), ". Give on or off.");
  return *text == "on";
}

std::vector<GpuInterface> GpuInterfaces() {
  return {{"cuda", "CUDA", cuda::InBuild(), false, cuda::FindCudaDevices},
          {"vulkan", "Vulkan", vulkan::InBuild(), true, vulkan::FindVulkanDevices}};
}

std::optional<GpuInterface> InterfaceOf(std::string_view device) {
  const std::string_view kind = device.substr(0, device.find(':'));
  if (kind.size() < device.size()) {
    const std::string_view number = device.substr(kind.size() + 1);
    if (number.empty() || number.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  }
  for (const GpuInterface& interface : GpuInterfaces()) {
    if (interface.name == kind) return interface;
  }
  return std::nullopt;
}

}  // namespace

GpuSystem GpuSystem::OfThisMachine() {
  GpuSystem system = {GpuInterfaces(), gpu::MakeGpuBackend};
  const std::optional<bool> wanted = Switch("LODGER_GPU");
  if (!wanted.value_or(!GpuIsOptIn())) {
    system.why_off =
        Concat(wanted ? "LODGER_GPU is off" : "This is Android", ", so a GPU is used only when it is named.");
  }
  const auto is_set = [](const char* name) { return Environment(name).has_value(); };
  const std::array driver_lists = {"VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES"};
  const bool asked_for = wanted == true || std::ranges::any_of(driver_lists, is_set);
  system.may_have_gpu = asked_for || MayHaveGpu();
  system.doctor_tests_software = asked_for;
  system.self_test = Switch("LODGER_SELF_TEST").value_or(true);
  return system;
}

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

std::unique_ptr<Backend> OpenBackend(const DeviceOptions& options) {
  std::unique_ptr<Backend> host = OpenHostBackend(options);
  if (!NamesGpu(options.device)) return host;
  GpuRoster roster(GpuSystem::OfThisMachine(), options);
  return roster.BackendOn(roster.Named(options.device), options.gpu_memory.value_or(UINT64_MAX));
}

}  // namespace lodger
