// Gives a file's tensors the names and shapes that they have in GGUF.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/architectures.h"
#include "formats/stored_tensor.h"

namespace lodger {

// Leaves out those that text does not need. Throws kUnsupported for a tensor that has no place in the architecture, or
// whose type cannot run. `experts` is how many matrices a stack must have.
TensorSet NameTensors(const Architecture& architecture, std::span<const StoredTensor> stored, Naming naming,
                      int64_t experts);

// `message`, with each GGUF name of a tensor replaced by the name that it has, or should have, among `stored`.
std::string WithFolderNames(const Architecture& architecture, std::span<const StoredTensor> stored,
                            std::string_view message);

// Whether a tensor or a module is among those that text does not need.
bool IsBesideTheText(const Architecture& architecture, std::string_view name, Naming naming);
// Nothing if the architecture has no place for the tensor.
std::optional<std::string> GgufNameOf(const Architecture& architecture, std::string_view name, Naming naming);

// Whether the architecture has a place for a tensor of this GGUF name.
bool HasPlaceFor(const Architecture& architecture, std::string_view name);

}  // namespace lodger
