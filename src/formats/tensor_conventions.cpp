#include "formats/tensor_conventions.h"

#include <numeric>
#include <vector>

#include "formats/diagnosis.h"

namespace lodger {

void ChangeValues(Tensor& tensor, double (*change)(double)) {
  if (tensor.rows != 1) FailDamaged(tensor, "is not a vector");
  std::vector<float> values = ReadFloats(tensor);
  for (float& value : values) value = static_cast<float>(change(value));
  tensor = VectorOf(tensor.name, std::move(values));
}

void AddOneToNorms(TensorSet& tensors, std::string_view except_role) {
  for (auto& [name, tensor] : tensors) {
    if (!name.ends_with("norm.weight") || RoleOf(name) == except_role) continue;
    ChangeValues(tensor, [](double weight) { return weight + 1; });
  }
}

Reordering Transposition(const Tensor& tensor, int64_t outer, int64_t inner, int64_t run, int64_t first,
                         bool of_columns) {
  of_columns = of_columns || tensor.rows == 1;
  const int64_t size = of_columns ? tensor.columns : tensor.rows;
  const int64_t grid = outer * inner * run;
  if (size < first || (size - first) % grid != 0) {
    FailDamaged(PathOf(tensor),
                Concat("the ", size, " outputs of tensor ", Quoted(tensor.name), " do not make heads of ", grid));
  }
  Reordering result = {std::vector<int64_t>(size), of_columns};
  std::iota(result.order.begin(), result.order.end(), 0);
  for (int64_t i = first; i < size; ++i) {
    const int64_t cell = (i - first) % grid / run;
    result.order[i] += (cell % outer * inner + cell / outer - cell) * run;
  }
  return result;
}

Reordering Interleaving(const Tensor& tensor, int64_t head_size) {
  const std::string_view role = RoleOf(tensor.name);
  return role == "attn_q" || role == "attn_k" ? Transposition(tensor, 2, head_size / 2, 1) : Reordering();
}

}  // namespace lodger
