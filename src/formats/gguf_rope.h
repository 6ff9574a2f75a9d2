// RoPE in a GGUF file: its keys, and its tables of frequency divisors.
#pragma once

#include <cstdint>

#include "base/json.h"
#include "formats/architectures.h"

namespace lodger {

// The size of the heads that "rope_parameters" and GGUF's "attention.key_length" are for.
int64_t GlobalHeadSize(const Json& config);

// Gives "rope_parameters", but for what AddRopeTables adds.
Json RopeOfKeys(const Settings& keys);

// Moves the tables out of `tensors` and into the config's "rope_parameters", with the share of a head that turns.
void AddRopeTables(const Architecture& architecture, const Settings& keys, TensorSet& tensors, Json& config);

// The reverses. Each throws kUnsupported, by name, for what llama.cpp would not apply to this architecture.
void AddRopeKeys(const Architecture& architecture, const Json& config, Json& keys);
TensorSet RopeTablesOf(const Architecture& architecture, const Json& config);

}  // namespace lodger
