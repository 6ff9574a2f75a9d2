// The calls of Placement that describe it.

#include "backend/joined.h"
#include "runtime/placement.h"

namespace lodger {

std::string Placement::DeviceName() const {
  if (gpu_) return gpu_->info.name + (gpu_->fit.parts ? "+cpu" : "");
  return options_.device.device == "reference" ? "reference" : "cpu";
}

std::optional<double> Placement::bandwidth() const {
  return gpu_ && !gpu_->fit.parts ? gpu_->info.bandwidth : std::nullopt;
}

Json Placement::DescribeBackend() const {
  Json description = host_->Describe();
  if (!gpu_) return description;
  Json::Array unused;
  MergeFacts(gpu_->backend->Describe(), description, unused);
  description.Set("device", DeviceName());
  description.Set("self_test", gpu_->tested ? "passed" : "skipped");
  description.Set("gpu_layers", gpu_->fit.gpu_layers());
  description.Set("cpu_layers", gpu_->fit.cut.layers);
  return description;
}

Json Placement::DescribeMemory(const Plan& plan, Extras extras) const {
  const std::optional<uint64_t> available = options_.available_memory;
  Json memory = lodger::DescribeMemory(plan, available, extras);
  memory.Set("state_limit_bytes", state_limit_bytes_);
  if (!gpu_) return memory;
  const GpuFit& fit = gpu_->fit;
  memory.Set("gpu_bytes", fit.needed_bytes());
  memory.Set("gpu_budget_bytes", fit.budget_bytes);
  std::string advice = Concat("On ", gpu_->info.name,
                              fit.parts ? Concat(", with ", fit.gpu_layers(), " of its ", fit.layers, " layers,") : "",
                              " the model needs ", Megabytes(fit.needed_bytes()), " of the ",
                              Megabytes(fit.budget_bytes), " that it may take.");
  memory.Set("verdict", "fits");
  if (const Plan* share = HostsShare(plan)) {
    const Json hosts = lodger::DescribeMemory(*share, available, extras);
    memory.Set("verdict", *hosts.Find("verdict"));
    advice += Concat(share == &plan ? " That is the system's own memory. " : " As for the rest: ",
                     hosts.Find("advice")->AsString(""));
  }
  memory.Set("advice", std::move(advice));
  return memory;
}

Json::Array Placement::DescribeSteps(const Plan& plan) const {
  Json::Array lines;
  for (const Step& step : plan.steps) {
    std::string place;
    if (gpu_ && gpu_->fit.parts) place = Concat("[", lines.size() < gpu_->fit.cut.step ? "cpu" : gpu_->info.name, "] ");
    lines.emplace_back(place + Describe(step, plan.states));
  }
  return lines;
}

}  // namespace lodger
