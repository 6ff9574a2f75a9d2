// A Checkpoint's tensors, arranged as a GGUF file holds them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "formats/architectures.h"
#include "formats/model_files.h"

namespace lodger {

struct OutputTensor {
  std::string name;
  std::vector<int64_t> shape;  // innermost first, as GGUF lists it
  std::vector<Tensor> parts;   // one under another; all have the same type, rows and columns
  Reordering reordering;       // within each part

  WeightType type() const { return parts.front().type; }
  size_t row_bytes() const { return RowBytes(type(), parts.front().columns); }
  int64_t rows() const { return parts.front().rows * std::ssize(parts); }
  size_t bytes() const { return row_bytes() * rows(); }

  // Which of a part's rows the file holds in place `index`.
  int64_t RowAt(int64_t index) const {
    return reordering.order.empty() || reordering.of_columns ? index : reordering.order[index];
  }
};

// For a checkpoint that its family has built a graph from. Vectors become F32, and experts are stacked.
std::vector<OutputTensor> ListOutputs(const Checkpoint& checkpoint);

}  // namespace lodger
