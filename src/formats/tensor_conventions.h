// Where GGUF stores a tensor's values otherwise than Transformers does: changed, or in another order.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/architectures.h"

namespace lodger {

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
