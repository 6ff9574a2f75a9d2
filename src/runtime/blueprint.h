// All that can be settled about running a model without reading its weights.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_files.h"
#include "formats/model_task.h"
#include "plan/plan.h"
#include "runtime/load_options.h"
#include "runtime/placement.h"
#include "runtime/state_budget.h"

namespace lodger {

struct Blueprint {
  // Chooses the device too, which may load drivers and test one. The progress serves only to cancel that.
  Blueprint(const ModelFiles& files, const LoadOptions& options, Progress& progress);
  Blueprint(const Blueprint&) = delete;
  Blueprint& operator=(const Blueprint&) = delete;

  // Throws kInvalidArgument, saying that the model cannot do `what`, if its task is another.
  void RequireTask(Task wanted, std::string_view what) const;

  Compiled Compile(Progress& progress, Extras extras = {}) const { return placement.Compile(plan, progress, extras); }

  TaskSettings task;
  Checkpoint checkpoint;
  Plan plan;  // points into the checkpoint
  int32_t trained_context = 0;
  std::optional<uint64_t> available_memory;  // before this model took any
  Placement placement;                       // as intended; Compile gives the one that came about
  StateBudget state_budget;  // as the options have it; a placement may lower its limit, but not its longest()
  std::vector<std::string> warnings;
};

}  // namespace lodger
