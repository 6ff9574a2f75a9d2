// A small model on a fake machine, with a cache folder of its own.
#pragma once

#include "placement/fake_gpus.h"
#include "runtime/placement.h"

namespace lodger::testing {

class Placed : public ::testing::Test {
 protected:
  Placed() { options_.device = {.threads = 1, .cache_dir = cache_.path()}; }

  Placement Place(const std::string& device = "auto") {
    options_.device.device = device;
    return {options_, machine_.system, plan_, progress_};
  }

  static std::string WarningsOf(const Placement& placement) {
    std::string text;
    for (const std::string& warning : placement.warnings()) text += warning + "\n";
    return text;
  }

  // With no `words`, it must have no warning.
  static ::testing::AssertionResult RunsOn(const Placement& placement, std::string_view device,
                                           std::string_view words = "") {
    const std::string warnings = WarningsOf(placement);
    if (placement.DeviceName() == device && *placement.DescribeBackend().Find("device") == Json(device) &&
        (words.empty() ? warnings.empty() : warnings.find(words) != std::string::npos)) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << placement.DeviceName() << ": " << warnings;
  }

  const ScratchFolder cache_;
  const RandomLlama model_{{.layers = 4}};
  const Plan plan_ = PlanOf(model_);
  FakeMachine machine_;
  PlacementOptions options_;
  Progress progress_;
};

}  // namespace lodger::testing
