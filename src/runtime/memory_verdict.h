// Whether a model fits in the memory that there is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/json.h"
#include "plan/plan.h"

namespace lodger {

// Rounded up, as in "1,024 MB".
std::string Megabytes(uint64_t bytes);

// What a model holds beside its own plan.
struct Extras {
  uint64_t draft_bytes = 0;
  uint64_t lora_bytes = 0;

  uint64_t bytes() const { return draft_bytes + lora_bytes; }
};

// The "memory" of a model's description: what it needs, and the verdict.
Json DescribeMemory(const Plan& plan, std::optional<uint64_t> available_bytes, Extras extras = {});

// Throws kOutOfMemory if the verdict is "too_large".
void RequireRoom(const Plan& plan, uint64_t available_bytes, Extras extras);

}  // namespace lodger
