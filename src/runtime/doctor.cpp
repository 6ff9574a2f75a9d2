#include "runtime/doctor.h"

#include <algorithm>

#include "backend/devices.h"
#include "platform/cores.h"
#include "platform/cpu.h"
#include "platform/file.h"
#include "platform/memory.h"
#include "platform/system.h"
#include "runtime/doctor_gpus.h"
#include "runtime/placement.h"
#include "runtime/self_test.h"

namespace lodger {
namespace {

#ifdef __clang__
constexpr std::string_view kCompiler = "Clang " __clang_version__;
#else
constexpr std::string_view kCompiler = "GCC " __VERSION__;
#endif
#ifdef __x86_64__
constexpr std::string_view kArchitecture = "x86_64";
#else
constexpr std::string_view kArchitecture = "aarch64";
#endif

Json BadVariable(const Error& error) {
  return Problem("No model can be opened.", error.what(), "Correct or remove that environment variable.");
}

Json ExamineBuild(std::string_view version) {
  Json::Array backends = {"reference", "cpu"};
  for (const char* name : {"vulkan", "cuda"}) {
    if (IsInBuild(name)) backends.emplace_back(name);
  }
  Json::Array sets;
  for (const auto& [name, supported] : ListInstructionSets()) sets.emplace_back(name);
  return Json::Object{{"version", version},
                      {"architecture", kArchitecture},
                      {"compiler", kCompiler.substr(0, kCompiler.find_last_not_of(' ') + 1)},
                      {"backends", std::move(backends)},
                      {"instruction_sets", std::move(sets)}};
}

Json ExamineCpu(Json::Array& problems) {
  Json::Array features;
  for (const auto& [name, supported] : ListInstructionSets()) {
    if (supported) features.emplace_back(name);
  }
  Json cpu = Json::Object{{"name", CpuName()},
                          {"features", std::move(features)},
                          {"cpus", CpuAllowance()},
                          {"threads", DefaultThreadCount()},
                          {"instruction_set", nullptr}};
  try {
    cpu.Set("instruction_set", *OpenHostBackend({.device = "cpu"})->Describe().Find("instruction_set"));
  } catch (const Error& error) {
    problems.push_back(BadVariable(error));
  }
  return cpu;
}

Json TestCpu(Json::Array& problems) {
  const auto result = [&](bool usable, std::string reason) {
    return Json::Object{{"name", "cpu"}, {"usable", usable}, {"reason", std::move(reason)}};
  };
  std::string fault;
  try {
    const double error = SelfTestError(*OpenHostBackend({.device = "cpu", .cache = false}));
    if (error <= kSelfTestTolerance) return result(true, "It passed the self-test.");
    fault = Concat("Its results differ from the reference's by ", static_cast<float>(error), " of their size.");
  } catch (const Error& error) {
    const auto is_this = [&](const Json& problem) { return *problem.Find("why") == error.what(); };
    if (std::ranges::any_of(problems, is_this)) return result(false, error.what());
    fault = error.what();
  }
  problems.push_back(Problem("The device cpu failed its self-test.", fault,
                             "Set LODGER_CPU=portable to use the plainest kernels, and report this as a bug."));
  return result(false, fault);
}

Json ExamineCache(Json::Array& problems) {
  const std::optional<std::string> folder = CacheFolderOf({});
  if (!folder) return {};
  try {
    MakeFolders(*folder);
    const AtomicFile trial(JoinPath(*folder, "doctor"));
    return Json::Object{{"folder", *folder}, {"free_bytes", FreeBytes(*folder)}};
  } catch (const Error& error) {
    problems.push_back(Problem("Packed weights cannot be kept, so every start is slow.", error.what(),
                               "Set LODGER_CACHE to a folder that you can write to."));
    return Json::Object{{"folder", *folder}, {"free_bytes", nullptr}};
  }
}

}  // namespace

Json Examine(std::string_view version, bool inherits_vulkan) {
  Json::Array problems;
  Json report = Json::Object{{"ok", false}, {"build", ExamineBuild(version)}, {"system", SystemName()}};
  report.Set("cpu", ExamineCpu(problems));
  const std::optional<uint64_t> memory = AvailableMemory();
  report.Set("memory", Json::Object{{"available_bytes", memory ? Json(*memory) : Json()}});
  Json::Array devices = {TestCpu(problems)};
  Json favourite;
  try {
    GpuSystem system = GpuSystem::OfThisMachine();
    if (inherits_vulkan && system.why_off.empty()) {
      system.why_off = Concat("It is used only when it is named, because ", kForkedWithVulkan);
    }
    GpuRoster roster(std::move(system), {});
    favourite = ExamineGpus(roster, devices, problems);
  } catch (const Error& error) {
    problems.push_back(BadVariable(error));
  }
  report.Set("devices", std::move(devices));
  report.Set("default_device", std::move(favourite));
  report.Set("cache", ExamineCache(problems));
  report.Set("ok", problems.empty());
  report.Set("problems", std::move(problems));
  return report;
}

}  // namespace lodger
