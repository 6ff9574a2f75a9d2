#include "formats/biases.h"

#include <algorithm>

#include "formats/diagnosis.h"

namespace lodger {
namespace {

std::string BiasNameOf(const std::string& weight) { return weight.substr(0, weight.rfind('.')) + ".bias"; }

const Tensor* FirstWithoutBias(const TensorSet& tensors, std::span<const std::string_view> roles) {
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with(".weight") || std::find(roles.begin(), roles.end(), RoleOf(name)) == roles.end()) continue;
    if (!tensors.contains(BiasNameOf(name))) return &tensor;
  }
  return nullptr;
}

}  // namespace

void RequireBiases(const TensorSet& tensors, std::span<const std::string_view> roles) {
  if (const Tensor* weight = FirstWithoutBias(tensors, roles)) {
    FailDamaged(PathOf(*weight), "it lacks the tensor " + BiasNameOf(weight->name));
  }
}

void CheckBiases(const Architecture& architecture, std::span<const std::string_view> roles, Checkpoint& checkpoint) {
  if (!architecture.forgiving) return RequireBiases(checkpoint.tensors, roles);
  if (const Tensor* weight = FirstWithoutBias(checkpoint.tensors, roles)) {
    checkpoint.warnings.push_back(Concat("The model lacks ", BiasNameOf(weight->name),
                                         ", which its settings or other layers call for. A missing bias counts as 0."));
  }
}

}  // namespace lodger
