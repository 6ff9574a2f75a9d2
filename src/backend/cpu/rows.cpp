#include "backend/cpu/rows.h"

#include "backend/cpu/packed_weights.h"

namespace lodger::cpu {

std::vector<float> PaddedFloats(const Tensor* tensor) {
  if (tensor == nullptr) return {};
  std::vector<float> floats = ReadFloats(*tensor);
  floats.resize(RoundUp(floats.size(), kRowAlignment));
  EvictAround(*tensor, tensor->stored);
  return floats;
}

NormOp::NormOp(const Norm& norm) : norm_(norm), weight_(PaddedFloats(norm.weight)), bias_(PaddedFloats(norm.bias)) {
  weight_.resize(RoundUp(norm.size, kRowAlignment), 1);
}

}  // namespace lodger::cpu
