// Between a tensor's rows and the panels of layout.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernel_set.h"
#include "quant/tensor.h"

namespace lodger::cpu {

struct PackedMatrix {
  WeightType type = WeightType::kF32;
  int columns = 0;
  PanelRange panels;
};

// Writes PanelBytes(tensor.type, tensor.columns) bytes.
void PackPanel(const Tensor& tensor, int64_t panel, RowReader& reader, std::byte* out);

// Gives the same floats as decoding the tensor's own row, so an embedding table need not be kept twice.
void ReadPackedRow(const PackedMatrix& matrix, int64_t row, float* weights);

}  // namespace lodger::cpu
