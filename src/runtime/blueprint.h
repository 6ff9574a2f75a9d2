// The loading options, and all that can be settled about running a model without reading its weights.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/devices.h"
#include "base/json.h"
#include "formats/model_files.h"
#include "formats/model_task.h"
#include "plan/plan.h"
#include "quant/recipe.h"
#include "runtime/adapters.h"
#include "runtime/placement.h"
#include "runtime/state_budget.h"

namespace lodger {

struct LoadOptions {
  static constexpr int32_t kDefaultContext = 8192;  // or the trained length, if that is less
  static constexpr int32_t kMaxContext = 1 << 24;
  static constexpr int32_t kDefaultMaxWaiting = 1 << 16;

  DeviceOptions device;
  std::optional<int32_t> context;
  const Recipe* recipe = nullptr;
  KvType kv = KvType::kF16;
  std::optional<uint64_t> available_memory;
  std::optional<uint64_t> state_memory;
  int32_t max_waiting = kDefaultMaxWaiting;
  bool speculates = true;
  std::optional<std::string> draft;  // its path
  const Recipe* draft_recipe = nullptr;
  std::vector<AdapterSource> lora;
  bool is_draft = false;  // then the context is cut to what the model was trained on

  static LoadOptions Parse(const Json& options);
};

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
