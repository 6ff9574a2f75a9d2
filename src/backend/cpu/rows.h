// A plan's buffers and small tensors, as the CPU's steps take them.
#pragma once

#include <vector>

#include "backend/cpu/kernel_set.h"
#include "graph/graph.h"

namespace lodger::cpu {

// A buffer of the plan, found in the arena.
struct Rows {
  float* data = nullptr;
  size_t stride = 0;
  int features = 0;

  float* operator[](size_t row) const { return data + row * stride; }
};

// Padded like a buffer's row. Empty for null.
std::vector<float> PaddedFloats(const Tensor* tensor);

class NormOp {
 public:
  NormOp() = default;
  explicit NormOp(const Norm& norm);

  // Gives `out`, or `x` if there is no norm.
  const float* Apply(const KernelSet& kernels, const float* x, int features, float* out) const {
    if (norm_.size == 0) return x;
    const NormArgs args = {weight_.data(), bias_.empty() ? nullptr : bias_.data(), norm_.epsilon, norm_.size,
                           norm_.centred};
    for (int first = 0; first < features; first += norm_.size) kernels.norm(args, x + first, out + first);
    return out;
  }

 private:
  Norm norm_;
  std::vector<float> weight_;
  std::vector<float> bias_;
};

}  // namespace lodger::cpu
