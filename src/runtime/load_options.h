// The options that a model is opened with.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/devices.h"
#include "base/json.h"
#include "plan/plan.h"
#include "quant/recipe.h"
#include "runtime/adapters.h"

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

}  // namespace lodger
