// Writes weights as kernels/weights.h reads them.
#pragma once

#include <cstdint>
#include <span>

#include "backend/gpu/terms.h"
#include "quant/tensor.h"

namespace lodger::gpu {

inline size_t PanelWordsOf(const Tensor& tensor) {
  return PanelWords(FormatWordOf(tensor.type), Parts(tensor.columns, 32));
}

// Fills `panel`, of PanelWordsOf words, with the rows from `first_row` on. It neither throws nor allocates.
void PackPanel(const Tensor& tensor, int64_t first_row, RowReader& reader, std::span<uint> panel);

}  // namespace lodger::gpu
