#include "backend/gpu_roster.h"

#include <algorithm>
#include <cmath>

#include "backend/gpu_record.h"
#include "backend/gpu_self_test.h"

namespace lodger {
namespace {

// Lets the trials share one device, since opening one is slow.
class LentDevice final : public gpu::Device {
 public:
  explicit LentDevice(gpu::Device& device) : device_(device) {}

  const gpu::DeviceInfo& info() const override { return device_.info(); }
  uint64_t FreeBytes() override { return device_.FreeBytes(); }
  std::unique_ptr<gpu::Buffer> Allocate(size_t bytes, gpu::Memory memory) override {
    return device_.Allocate(bytes, memory);
  }
  std::unique_ptr<gpu::Program> Record(std::span<const gpu::Command> commands) override {
    return device_.Record(commands);
  }

 private:
  gpu::Device& device_;
};

// By kind, and then the larger first.
std::vector<const gpu::FoundDevice*> InOrderOfMerit(const gpu::Survey& survey) {
  std::vector<const gpu::FoundDevice*> devices;
  devices.reserve(survey.devices.size());
  for (const gpu::FoundDevice& device : survey.devices) devices.push_back(&device);
  std::ranges::stable_sort(devices, {},
                           [](const auto* device) { return std::pair(device->info.kind, ~device->info.memory_bytes); });
  return devices;
}

}  // namespace

GpuRoster::GpuRoster(GpuSystem system, const DeviceOptions& options)
    : system_(std::move(system)), folder_(CacheFolderOf(options, "gpu")), threads_(ThreadsOf(options)) {}

GpuRoster::Findings GpuRoster::SearchNow(const GpuInterface& interface) const {
  // A machine with no GPU has no driver to fear, and its cache is left as it was.
  const bool guarded = interface.in_build && system_.may_have_gpu && system_.self_test;
  GpuRecord record(guarded ? folder_ : std::nullopt, interface.name + "-search", "");
  const KeptVerdict::Kind before = record.Read().kind;
  if (before == KeptVerdict::kCrashed) {
    return {{.absence = Concat("An earlier process crashed, or was killed, while it was looking for ", interface.title,
                               " devices.", record.HowToRetry())},
            true};
  }
  const std::unique_ptr<CrashMarker> marker = record.Mark(/*durable=*/false);
  Findings findings;
  try {
    findings.survey = interface.find();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) throw;
    findings.survey.absence = error.what();
  }
  if (before != KeptVerdict::kPassed) record.Write({KeptVerdict::kPassed});
  return findings;
}

const GpuRoster::Findings& GpuRoster::Search(const GpuInterface& interface) {
  const auto found = findings_.find(interface.name);
  return found != findings_.end() ? found->second : findings_[interface.name] = SearchNow(interface);
}

const gpu::FoundDevice& GpuRoster::Named(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  const auto interface = std::ranges::find(system_.interfaces, kind, &GpuInterface::name);
  if (interface == system_.interfaces.end()) Fail(ErrorCode::kInternal, Quoted(name), " names no GPU.");
  const gpu::Survey& survey = Search(*interface).survey;
  const std::string start = Concat("The device ", Quoted(name), " cannot be used. ");
  if (survey.devices.empty()) Fail(ErrorCode::kUnsupported, start, survey.absence);

  const gpu::FoundDevice* refused = nullptr;
  for (const gpu::FoundDevice* device : InOrderOfMerit(survey)) {
    if (name != kind && name != device->info.name) continue;
    // A software driver is no stand-in for a GPU that is refused.
    if (refused != nullptr && device->info.kind == gpu::DeviceKind::kSoftware) break;
    if (device->refusal.empty()) return *device;
    if (refused == nullptr) refused = device;
  }
  if (refused != nullptr) Fail(ErrorCode::kUnsupported, start, "It is ", refused->info.product, ". ", refused->refusal);
  std::string titles;
  for (const gpu::FoundDevice& device : survey.devices) titles += (titles.empty() ? "" : ", ") + TitleOf(device.info);
  Fail(ErrorCode::kUnsupported, start, interface->title, " finds only ", titles, ".");
}

bool GpuRoster::OfferReal(const std::function<bool(const gpu::FoundDevice&)>& take) {
  if (!system_.why_off.empty()) return false;
  // A discrete GPU of one interface is tried before the next interface's drivers are even loaded.
  for (const auto kind : {gpu::DeviceKind::kDiscrete, gpu::DeviceKind::kIntegrated, gpu::DeviceKind::kOther}) {
    for (const GpuInterface& interface : system_.interfaces) {
      if (interface.loads_software_drivers && !system_.may_have_gpu) continue;
      for (const gpu::FoundDevice* device : InOrderOfMerit(Search(interface).survey)) {
        if (device->info.kind == kind && take(*device)) return true;
      }
    }
  }
  return false;
}

std::vector<std::string> GpuRoster::Crashes() const {
  std::vector<std::string> crashes;
  for (const auto& [name, findings] : findings_) {
    if (findings.crashed) crashes.push_back(findings.survey.absence);
  }
  return crashes;
}

std::string GpuRoster::FaultOf(const gpu::FoundDevice& device, Progress& progress) const {
  const std::unique_ptr<gpu::Device> opened = Open(device);
  const auto lend = [&] { return std::make_unique<LentDevice>(*opened); };
  try {
    const TrialResult result = RunGpuTrials(*system_.make_backend({.info = device.info, .open = lend}), progress);
    if (result.passed()) return "";
    const std::string how =
        std::isfinite(result.error)
            ? Concat("differ from the CPU's by ", static_cast<int64_t>(std::min(100 * result.error, 1e9)), "%.")
            : "are wrong.";
    return Concat("Its results for ", result.trial, " ", how);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDevice) throw;
    return error.what();
  }
}

GpuVerdict GpuRoster::Check(const gpu::FoundDevice& device, Progress& progress, bool may_test) const {
  const gpu::DeviceInfo& info = device.info;
  if (!device.refusal.empty()) return {GpuVerdict::kRefused, device.refusal};
  if (!system_.self_test) return {GpuVerdict::kSkipped, "It was not tested, because LODGER_SELF_TEST is off."};
  GpuRecord record(folder_, info.name.substr(0, info.name.find(':')), info.identity);
  KeptVerdict kept = record.Read();
  if (kept.kind == KeptVerdict::kNone) {
    if (!may_test) return {GpuVerdict::kSkipped, "It will be tested at its first use."};
    const std::unique_ptr<CrashMarker> marker = record.Mark(/*durable=*/true);
    kept.reason = FaultOf(device, progress);
    kept.kind = kept.reason.empty() ? KeptVerdict::kPassed : KeptVerdict::kFailed;
    record.Write(kept);
  }
  const std::string remedies =
      Concat(device.plainer_kernels.empty() ? "" : " ", device.plainer_kernels, record.HowToRetry());
  if (kept.kind == KeptVerdict::kFailed) {
    return {GpuVerdict::kFailed,
            Concat("It failed its self-test. ", kept.reason, " A newer driver may mend that.", remedies)};
  }
  if (kept.kind == KeptVerdict::kCrashed) {
    return {GpuVerdict::kCrashed, "An earlier process crashed, or was killed, during its self-test." + remedies};
  }
  GpuVerdict verdict = {GpuVerdict::kPassed, "It passed the self-test."};
  if (!record.trouble().empty()) {
    verdict.warning = Concat("The verdict on ", info.name, " was not cached, so every start tests it. ",
                             record.trouble(), " Choose another cache folder, or turn it off.");
  }
  return verdict;
}

std::unique_ptr<Backend> GpuRoster::BackendOn(const gpu::FoundDevice& device, uint64_t memory_limit,
                                              std::unique_ptr<gpu::Device> opened) const {
  const auto spare = std::make_shared<std::unique_ptr<gpu::Device>>(std::move(opened));
  const auto open = [spare, anew = device.open, folder = folder_] { return *spare ? std::move(*spare) : anew(folder); };
  return system_.make_backend({device.info, open, memory_limit, threads_});
}

}  // namespace lodger
