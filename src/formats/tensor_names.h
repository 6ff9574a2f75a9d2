// Gives a file's tensors the names, shapes and values that they have in GGUF.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/architectures.h"
#include "formats/model_files.h"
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

// Throws kBadModel if a module with one of these roles has a weight and no bias.
void RequireBiases(const TensorSet& tensors, std::span<const std::string_view> roles);
// The same, but a forgiving architecture gets a warning.
void CheckBiases(const Architecture& architecture, std::span<const std::string_view> roles, Checkpoint& checkpoint);

// For a vector. The new values live in memory.
void ChangeValues(Tensor& tensor, double (*change)(double));

// For a family whose norms multiply by 1 + weight. GGUF stores the sum.
void AddOneToNorms(TensorSet& tensors, std::string_view except_role = "");

// Reads an `outer` x `inner` grid of runs of `run` outputs column by column, over and over from output `first` on.
// Throws kBadModel unless the tensor's outputs, or its columns, make whole grids.
Reordering Transposition(const Tensor& tensor, int64_t outer, int64_t inner, int64_t run, int64_t first = 0,
                         bool of_columns = false);

// How GGUF orders the outputs of a tensor in an architecture with gguf_interleaves_qk.
Reordering Interleaving(const Tensor& tensor, int64_t head_size);

}  // namespace lodger
