#include "formats/gguf_outputs.h"

#include "formats/gguf_rope.h"
#include "formats/tensor_conventions.h"
#include "quant/recipe.h"

namespace lodger {
namespace {

OutputTensor PlainOutput(Tensor tensor, Reordering reordering = {}) {
  if (tensor.rows == 1 || IsWrittenAsF32(tensor.name)) tensor.type = WeightType::kF32;
  std::vector<int64_t> shape = {tensor.columns};
  if (tensor.rows > 1) shape.push_back(tensor.rows);
  return {tensor.name, std::move(shape), {tensor}, std::move(reordering)};
}

// `matrix_of` gives each expert's.
template <class MatrixOf>
OutputTensor StackOutput(int64_t layer, std::string_view role, int64_t experts, MatrixOf matrix_of) {
  OutputTensor output = {.name = Concat("blk.", layer, ".", role, "_exps.weight")};
  for (int64_t expert = 0; expert < experts; ++expert) {
    output.parts.push_back(matrix_of(expert));
    output.parts.back().type = output.type();
  }
  output.shape = {output.parts.front().columns, output.parts.front().rows, experts};
  return output;
}

// Gives false for a tensor that is no expert's.
bool AddExperts(const TensorSet& tensors, const Tensor& tensor, int64_t experts, std::vector<OutputTensor>& outputs) {
  const std::string_view role = RoleOf(tensor.name);
  const int64_t layer = LayerOf(tensor.name);
  if (experts == 0 || !tensor.name.ends_with(".weight")) return false;
  bool found = false;
  for (const std::string_view matrix : {"ffn_gate", "ffn_up", "ffn_down"}) {
    // llama.cpp takes the gate and the up projection joined in only some families.
    const bool joined = role == "ffn_gate_up_exps" && matrix != "ffn_down";
    if (joined || role == Concat(matrix, "_exps")) {
      const int64_t period = tensor.rows / experts;
      const int64_t rows = joined ? period / 2 : period;
      const int64_t first = matrix == "ffn_up" ? period - rows : 0;
      outputs.push_back(
          StackOutput(layer, matrix, experts, [&](int64_t i) { return PartOf(tensor, i * period + first, rows); }));
      found = true;
    } else if (role.starts_with(Concat(matrix, "."))) {
      const auto own = [&](int64_t i) { return tensors.at(Concat("blk.", layer, ".", matrix, ".", i, ".weight")); };
      if (role.ends_with(".0")) outputs.push_back(StackOutput(layer, matrix, experts, own));
      found = true;
    }
  }
  return found;
}

}  // namespace

std::vector<OutputTensor> ListOutputs(const Checkpoint& checkpoint) {
  const Architecture& architecture = FindArchitecture(checkpoint.architecture, Naming::kGguf, "The checkpoint");
  const Settings config(checkpoint.config, "the model's settings");
  const int64_t experts = config.Integer("num_experts").value_or(0);
  std::vector<OutputTensor> outputs;
  for (const auto& [name, table] : RopeTablesOf(architecture, checkpoint.config)) outputs.push_back(PlainOutput(table));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (AddExperts(checkpoint.tensors, tensor, experts, outputs)) continue;
    Reordering reordering;
    if (architecture.gguf_interleaves_qk) reordering = Interleaving(tensor, config.Count("head_dim"));
    if (architecture.gguf_order != nullptr) reordering = architecture.gguf_order(config, tensor);
    outputs.push_back(PlainOutput(tensor, std::move(reordering)));
  }
  return outputs;
}

}  // namespace lodger
