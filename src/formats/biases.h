// Checks that a checkpoint has the biases that it should, since a graph takes a missing one for none.
#pragma once

#include <span>
#include <string_view>

#include "formats/architectures.h"
#include "formats/model_files.h"

namespace lodger {

// Throws kBadModel if a module with one of these roles has a weight and no bias.
void RequireBiases(const TensorSet& tensors, std::span<const std::string_view> roles);
// The same, but a forgiving architecture gets a warning.
void CheckBiases(const Architecture& architecture, std::span<const std::string_view> roles, Checkpoint& checkpoint);

}  // namespace lodger
