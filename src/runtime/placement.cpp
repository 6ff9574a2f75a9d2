#include "runtime/placement.h"

#include <algorithm>
#include <set>

#include "backend/joined.h"

namespace lodger {
namespace {

// Whatever else goes wrong on a GPU is worth trying on the CPU.
bool IsDevicesFault(const Error& error) {
  return error.code() != ErrorCode::kCancelled && error.code() != ErrorCode::kInvalidArgument;
}

std::string SplitWarning(const gpu::DeviceInfo& info, const GpuFit& fit) {
  return Concat(
      "The model needs ", Megabytes(fit.whole_bytes), " on ", TitleOf(info), ", and may take ",
      Megabytes(fit.budget_bytes), ". So the CPU runs ", fit.cut.layers, " of its ", fit.layers,
      " layers, which is slower.",
      fit.whole_context > 0 ? Concat(" With a context of ", Grouped(fit.whole_context), " tokens it fits whole.") : "");
}

}  // namespace

Placement::Placement(PlacementOptions options, GpuSystem system, const Plan& plan, Progress& progress)
    : options_(std::move(options)), host_(OpenHostBackend(options_.device)) {
  const DeviceOptions& device = options_.device;
  const bool declined = device.gpu_memory == 0 && MayGiveWay();
  if (device.device == "auto" && device.inherits_vulkan && !declined && system.why_off.empty()) {
    warnings_.push_back(Concat("The model runs on cpu, because ", kForkedWithVulkan));
  } else if ((device.device == "auto" || NamesGpu(device.device)) && !declined) {
    GpuRoster roster(std::move(system), device);
    Choose(roster, plan, progress);
  }
  LimitState(plan);
}

void Placement::Choose(GpuRoster& roster, const Plan& plan, Progress& progress) {
  std::vector<Setback> setbacks;
  std::set<std::string> too_small;  // by UUID, since both interfaces may lead to one GPU
  const auto take = [&](const gpu::FoundDevice& device) {
    const gpu::DeviceInfo& info = device.info;
    if (too_small.contains(info.uuid)) return false;
    try {
      Take(roster, device, plan, progress);
      return true;
    } catch (const Error& error) {
      if (!IsDevicesFault(error)) throw;
      if (!MayGiveWay()) Fail(error.code(), "The model cannot run on ", TitleOf(info), ". ", error.what());
      if (error.code() == ErrorCode::kOutOfMemory && !info.uuid.empty()) too_small.insert(info.uuid);
      setbacks.push_back({TitleOf(info), error.what(), device.refusal.empty()});
      return false;
    }
  };
  const std::string& name = options_.device.device;
  if (name == "auto") {
    roster.OfferReal(take);
  } else {
    take(roster.Named(name));
  }
  for (const std::string& crash : roster.Crashes())
    warnings_.push_back(Concat("The model runs on ", DeviceName(), ". ", crash));
  for (const Setback& setback : setbacks) {
    if (setback.is_news || !gpu_) Report(setback);
  }
  if (gpu_ && gpu_->fit.parts) warnings_.push_back(SplitWarning(gpu_->info, gpu_->fit));
}

void Placement::Take(GpuRoster& roster, const gpu::FoundDevice& device, const Plan& plan, Progress& progress) {
  GpuVerdict verdict = roster.Check(device, progress);
  if (!verdict.usable()) Fail(ErrorCode::kDevice, verdict.reason);
  std::unique_ptr<gpu::Device> opened = roster.Open(device);
  const uint64_t free_bytes = opened->FreeBytes();
  const uint64_t allowed = options_.device.gpu_memory.value_or(UINT64_MAX);
  // The margin may be used later, by adapters for instance, but the driver must never have to page.
  std::shared_ptr<const Backend> backend = roster.BackendOn(device, std::min(free_bytes, allowed), std::move(opened));
  const int32_t tokens = StateBudget(plan, options_.state_memory.value_or(UINT64_MAX)).longest();
  GpuFit fit = FitTo(device.info, std::min(BudgetWithin(free_bytes), allowed), plan, tokens);
  // The CPU pages such a model in from its file, while a GPU would lock the memory that the host has left.
  const bool starves_host = fit.parts && device.info.kind != gpu::DeviceKind::kDiscrete &&
                            fit.whole_bytes > options_.available_memory.value_or(UINT64_MAX);
  if (starves_host && MayGiveWay() && !options_.device.gpu_memory) {
    Fail(ErrorCode::kOutOfMemory, "It shares the system's memory, and the model needs ", Megabytes(fit.whole_bytes),
         ", which is more than is available.");
  }
  gpu_ = OnGpu{device.info, std::move(backend), std::move(fit), verdict.kind == GpuVerdict::kPassed};
  if (!verdict.warning.empty()) warnings_.push_back(std::move(verdict.warning));
}

void Placement::Report(const Setback& setback) {
  warnings_.push_back(Concat("The model runs on ", DeviceName(), ", not on ", setback.device, ". ", setback.reason));
}

// Null if the GPU has all of it, in a memory of its own.
const Plan* Placement::HostsShare(const Plan& plan) const {
  if (!gpu_ || gpu_->info.kind != gpu::DeviceKind::kDiscrete) return &plan;
  return gpu_->fit.parts ? &gpu_->fit.parts->earlier : nullptr;
}

// Each memory bears its share of every block, so the limit is the number of sequences that the fuller one has room for.
void Placement::LimitState(const Plan& plan) {
  const std::optional<uint64_t> asked = options_.state_memory;
  const Plan* on_host = HostsShare(plan);
  const bool all_on_host = on_host == &plan;
  state_limit_bytes_ =
      asked ? *asked : StateBudget::Default(plan, all_on_host ? options_.available_memory : UINT64_MAX).limit_bytes();
  if (!gpu_) return;

  const StateBudget budget(plan, state_limit_bytes_);
  const uint64_t one = budget.BytesFor(budget.longest());
  const auto hold_to = [&](uint64_t room, uint64_t share_of_one) {
    if (share_of_one == 0) return;
    const double bytes = static_cast<double>(one) * static_cast<double>(room) / static_cast<double>(share_of_one);
    if (bytes < static_cast<double>(state_limit_bytes_))
      state_limit_bytes_ = std::max(one, static_cast<uint64_t>(bytes));
  };
  const GpuFit& fit = gpu_->fit;
  const uint64_t room = fit.budget_bytes - fit.fixed_bytes;
  hold_to(asked ? room : room / 2, fit.reserved_bytes);  // by default, half is left for a second model or program
  if (!asked && on_host != nullptr && !all_on_host) {
    const StateBudget hosts = StateBudget::Default(*on_host, options_.available_memory);
    hold_to(hosts.limit_bytes(), hosts.BytesFor(plan.options.context));
  }
  if (asked && state_limit_bytes_ < *asked) {
    warnings_.push_back(Concat(gpu_->info.name, " has room for only ", Grouped(state_limit_bytes_), " of the ",
                               Grouped(*asked), " bytes of \"state_memory\"."));
  }
  const double sequences = static_cast<double>(state_limit_bytes_) / static_cast<double>(std::max<uint64_t>(one, 1));
  const double state_bytes = std::min(static_cast<double>(room), sequences * static_cast<double>(fit.reserved_bytes));
  gpu_->most_bytes = fit.fixed_bytes + static_cast<uint64_t>(state_bytes);
}

std::unique_ptr<Executable> Placement::CompileOnGpu(const OnGpu& gpu, const Plan& plan, Progress& progress) const {
  const GpuFit& fit = gpu.fit;
  const double share = fit.parts ? 1.0 * fit.gpu_layers() / fit.layers : 1;
  // The GPU goes first, because it is the likelier to fail.
  ExecutablePart later = {{fit.parts, fit.parts ? &fit.parts->later : &plan}, nullptr, TitleOf(gpu.info)};
  Progress on_gpu(progress, 0, share);
  later.executable = gpu.backend->Compile(*later.plan, on_gpu);
  for (size_t i = 0; i < kStateKinds; ++i) {
    const auto kind = static_cast<StateKind>(i);
    if (later.plan->Keeps(kind)) later.executable->ReserveBlocks(kind, fit.reserved[i]);
  }
  std::vector<ExecutablePart> parts;
  if (fit.parts) {
    Progress on_host(progress, share, 1);
    parts.push_back({{fit.parts, &fit.parts->earlier}, host_->Compile(fit.parts->earlier, on_host), "the CPU"});
  }
  parts.push_back(std::move(later));
  return Join(std::move(parts));
}

Compiled Placement::Compile(const Plan& plan, Progress& progress, Extras extras) const {
  if (const Plan* share = HostsShare(plan); share != nullptr && options_.memory_binds) {
    RequireRoom(*share, options_.available_memory.value_or(0), extras);
  }
  if (!gpu_) return {host_->Compile(plan, progress), *this};
  Setback setback = {TitleOf(gpu_->info)};
  try {
    return {CompileOnGpu(*gpu_, plan, progress), *this};
  } catch (const Error& error) {
    if (!IsDevicesFault(error)) throw;
    setback.reason = Concat("Loading it there failed. ", error.what());
    if (!MayGiveWay()) Fail(error.code(), "The model cannot run on ", setback.device, ". ", setback.reason);
  }
  Placement fallback;
  fallback.options_ = options_;
  fallback.host_ = host_;
  fallback.Report(setback);
  fallback.LimitState(plan);
  return fallback.Compile(plan, progress, extras);
}

DeviceOptions Placement::ForCompanion() const {
  DeviceOptions companion = options_.device;
  companion.device = gpu_ ? gpu_->info.name : DeviceName();
  companion.may_give_way = true;
  // One byte stands for none, which would be taken as a wish, and not be reported.
  if (gpu_) companion.gpu_memory = std::max<uint64_t>(gpu_->fit.budget_bytes - gpu_->most_bytes, 1);
  return companion;
}

}  // namespace lodger
