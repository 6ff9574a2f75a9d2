#include "runtime/doctor_gpus.h"

#include <array>
#include <map>

namespace lodger {
namespace {

constexpr std::string_view kKeepOffGpus = "Update the GPU's driver, or set LODGER_GPU=off to leave GPUs alone.";

class GpuExamination {
 public:
  GpuExamination(GpuRoster& roster, Json::Array& problems) : roster_(roster), problems_(problems) {}

  Json Interface(const GpuInterface& interface) {
    Json entry = Json::Object{{"name", interface.name}, {"usable", false}, {"reason", roster_.system().why_off}};
    if (interface.in_build && !roster_.system().why_off.empty()) return entry;
    try {
      const auto& [survey, crashed] = roster_.Search(interface);
      entry.Set("reason", survey.absence);
      if (!survey.caveat.empty()) entry.Set("note", survey.caveat);
      if (crashed)
        problems_.push_back(Problem(interface.title + " is not used.", survey.absence, std::string(kKeepOffGpus)));
      for (const gpu::FoundDevice& device : survey.devices) devices_.push_back(Device(device));
      if (survey.devices.empty()) return entry;
      const std::string& name = roster_.Named(interface.name).info.name;
      entry.Set("usable", usable_[name]);
      entry.Set("reason", Concat("It stands for ", name, "."));
    } catch (const Error& error) {
      entry.Set("reason", error.what());
      if (error.code() == ErrorCode::kInvalidArgument) {
        problems_.push_back(Problem(interface.title + " cannot be searched.", error.what(),
                                    "Correct or remove that environment variable."));
        searchable_ = false;
      }
    }
    return entry;
  }

  const Json::Array& devices() const { return devices_; }

  std::string Favourite() {
    std::string name = "cpu";
    const auto take = [&](const gpu::FoundDevice& device) {
      if (usable_[device.info.name]) name = device.info.name;
      return usable_[device.info.name];
    };
    if (searchable_) roster_.OfferReal(take);
    return name;
  }

 private:
  Json Device(const gpu::FoundDevice& device) {
    constexpr std::array<std::string_view, 4> kKinds = {"discrete", "integrated", "other", "software"};
    constexpr std::array<std::string_view, 5> kVerdicts = {"passed", "skipped", "not run", "failed", "crashed"};
    const gpu::DeviceInfo& info = device.info;
    const bool is_software = info.kind == gpu::DeviceKind::kSoftware;
    GpuVerdict verdict = {GpuVerdict::kRefused};
    Json free_bytes;
    bool usable = false;
    try {
      Progress progress;
      verdict = roster_.Check(device, progress, !is_software || roster_.system().doctor_tests_software);
      if (verdict.usable()) free_bytes = roster_.Open(device)->FreeBytes();
      usable = verdict.usable();
    } catch (const Error& error) {
      verdict.reason = error.what();
    }
    if (!is_software && (verdict.kind == GpuVerdict::kFailed || verdict.kind == GpuVerdict::kCrashed)) {
      problems_.push_back(
          Problem(Concat("The device ", TitleOf(info), " is not used."), verdict.reason, std::string(kKeepOffGpus)));
    }
    if (usable && is_software) verdict.reason += " It is a software driver, so it is used only when it is named.";
    usable_[info.name] = usable;
    return Json::Object{{"name", info.name},
                        {"usable", usable},
                        {"reason", verdict.reason},
                        {"product", info.product},
                        {"kind", kKinds[static_cast<size_t>(info.kind)]},
                        {"driver", info.driver},
                        {"uuid", info.uuid},
                        {"bandwidth", info.bandwidth ? Json(*info.bandwidth) : Json()},
                        {"features", Json::Array(info.features.begin(), info.features.end())},
                        {"memory_bytes", info.memory_bytes},
                        {"free_bytes", std::move(free_bytes)},
                        {"self_test", kVerdicts[verdict.kind]}};
  }

  GpuRoster& roster_;
  Json::Array& problems_;
  Json::Array devices_;
  std::map<std::string, bool> usable_;
  bool searchable_ = true;
};

}  // namespace

Json Problem(std::string what, std::string why, std::string fix) {
  return Json::Object{{"what", std::move(what)}, {"why", std::move(why)}, {"fix", std::move(fix)}};
}

std::string ExamineGpus(GpuRoster& roster, Json::Array& devices, Json::Array& problems) {
  GpuExamination examination(roster, problems);
  const std::vector<GpuInterface>& interfaces = roster.system().interfaces;
  // Programs count on Vulkan's entry coming before CUDA's.
  for (auto at = interfaces.rbegin(); at != interfaces.rend(); ++at) devices.push_back(examination.Interface(*at));
  devices.insert(devices.end(), examination.devices().begin(), examination.devices().end());
  return examination.Favourite();
}

}  // namespace lodger
