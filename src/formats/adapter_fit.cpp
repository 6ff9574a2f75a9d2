#include "formats/adapter_fit.h"

#include <algorithm>
#include <map>
#include <optional>

#include "formats/diagnosis.h"
#include "formats/gguf_rope.h"
#include "formats/tensor_conventions.h"
#include "formats/tensor_names.h"

namespace lodger {
namespace {

// A copy in floats, whose place i holds row order[i] of the tensor, or that column.
Tensor InOrder(const Tensor& tensor, const Reordering& reordering) {
  const std::vector<float> stored = ReadFloats(tensor);
  std::vector<float> values(stored.size());
  for (int64_t row = 0; row < tensor.rows; ++row) {
    for (int64_t column = 0; column < tensor.columns; ++column) {
      int64_t from = row * tensor.columns + column;
      if (!reordering.order.empty()) {
        from +=
            reordering.of_columns ? reordering.order[column] - column : (reordering.order[row] - row) * tensor.columns;
      }
      values[row * tensor.columns + column] = stored[from];
    }
  }
  Tensor result = VectorOf(tensor.name, std::move(values));
  result.rows = tensor.rows;
  result.columns = tensor.columns;
  return result;
}

Reordering Inverse(const Reordering& reordering) {
  Reordering result = reordering;
  for (int64_t i = 0; i < std::ssize(result.order); ++i) result.order[reordering.order[i]] = i;
  return result;
}

}  // namespace

AdapterFit::AdapterFit(const std::string& path, Naming naming, const Checkpoint& base)
    : path_(path),
      naming_(naming),
      base_(base),
      architecture_(FindArchitecture(base.architecture, Naming::kGguf, "The model")) {}

bool AdapterFit::IsUnused(const std::string& name) const {
  const Settings config(base_.config, "The model");
  const std::string_view role = RoleOf(name);
  if (config.Name("task", "") == "embed" && (role == "output" || role.starts_with("cls"))) return true;
  // Gemma 4's last layers use the keys and values of earlier ones.
  const int64_t layers = config.Count("num_hidden_layers");
  const int64_t layer = LayerOf(name);
  return (role == "attn_k" || role == "attn_v") && layer < layers &&
         layer >= layers - config.Integer("num_kv_shared_layers").value_or(0);
}

const Tensor* AdapterFit::Find(std::string_view module) const {
  if (IsBesideTheText(architecture_, module, naming_)) return nullptr;
  if (module.find(".experts") != std::string_view::npos || module.ends_with("_exps")) {
    FailToApply(path_, Concat("changes the experts ", Quoted(module)));
  }
  const std::optional<std::string> name = GgufNameOf(architecture_, Concat(module, ".weight"), naming_);
  if (name && IsUnused(*name)) return nullptr;
  const bool tied = name == "output.weight" && !base_.tensors.contains(*name);
  const auto found = base_.tensors.find(tied ? "token_embd.weight" : name.value_or(""));
  if (found == base_.tensors.end()) {
    FailForAnotherBase(path_,
                       Concat("it changes ", Quoted(module), ", which this ", base_.architecture, " model lacks"));
  }
  return &found->second;
}

Tensor AdapterFit::MatrixOf(const StoredTensor& stored) const {
  if (!stored.type) {
    Fail(ErrorCode::kUnsupported, stored.file->path(), " stores tensor ", Quoted(stored.name), " as ", stored.type_name,
         ", which Lodger cannot read. Save the adapter as F32, F16 or BF16.");
  }
  // GGUF may leave out an outer size of 1.
  const int64_t count = WeightCount(stored);
  if (count == 0 || stored.shape.empty() ||
      (stored.shape.size() > 2 && count != stored.shape.back() * stored.shape.end()[-2])) {
    FailToApply(path_, Concat("holds ", Quoted(stored.name), ", a tensor that is not a matrix"));
  }
  return AsMatrix(stored, stored.name);
}

// A checkpoint's heads always run in Transformers' order, but for Qwen3.5's value heads, which stay as they are stored.
Reordering AdapterFit::OrderFor(const Tensor& weight) const {
  const bool from_gguf = naming_ == Naming::kGguf;
  if (architecture_.gguf_interleaves_qk && from_gguf)
    return Inverse(Interleaving(weight, GlobalHeadSize(base_.config)));
  Settings config(base_.config, "The model");
  if (architecture_.gguf_order == nullptr || config.Flag("tiled_value_heads") == from_gguf) return {};
  config.Set("tiled_value_heads", false);
  const Reordering to_gguf = architecture_.gguf_order(config, weight);
  return from_gguf ? Inverse(to_gguf) : to_gguf;
}

MatrixChange AdapterFit::Fit(std::string_view module, const Tensor& weight, const StoredTensor* down,
                             const StoredTensor* up) const {
  if (down == nullptr || up == nullptr) {
    FailDamaged(path_, Concat("it has only one of the two matrices of ", Quoted(module)));
  }
  MatrixChange change = {std::string(module), MatrixOf(*down), MatrixOf(*up)};
  const int64_t rank = change.down.rows;
  if (change.up.columns != rank) {
    FailDamaged(path_, Concat("the matrices of ", Quoted(module), " have ranks of ", rank, " and ", change.up.columns));
  }
  if (change.up.rows != weight.rows || change.down.columns != weight.columns) {
    FailForAnotherBase(path_, Concat("its ", Quoted(module), " is ", change.up.rows, " x ", change.down.columns,
                                     ", but the model's is ", weight.rows, " x ", weight.columns));
  }
  if (rank > kMaxRank) {
    Fail(ErrorCode::kLimit, "In ", path_, ", ", Quoted(module), " has a rank of ", Grouped(rank), "; the limit is ",
         Grouped(kMaxRank), ". Merge the adapter into its base model instead.");
  }
  const Reordering reordering = OrderFor(weight);
  if (!reordering.order.empty()) {
    Tensor& matrix = reordering.of_columns ? change.down : change.up;
    matrix = InOrder(matrix, reordering);
  }
  for (Tensor* matrix : {&change.down, &change.up}) {
    if (!FormatOf(matrix->type).is_float()) *matrix = InOrder(*matrix, {});
  }
  return change;
}

// Row by row, since it is the rows of added tokens that differ. Quantising moves a row by less than half its length.
void AdapterFit::RequireCopy(const StoredTensor& stored, const Tensor& weight) const {
  const Tensor copy = MatrixOf(stored);
  if (copy.rows != weight.rows || copy.columns != weight.columns) {
    FailForAnotherBase(path_, Concat("its ", Quoted(stored.name), " is ", copy.rows, " x ", copy.columns,
                                     ", but the model's is ", weight.rows, " x ", weight.columns));
  }
  const double tolerance = FormatOf(weight.stored_type).is_float() ? 0.01 : 0.5;
  constexpr double kNearlyZero = 1e-5;  // halves and their scales keep little of such a weight
  std::vector<float> theirs(copy.columns);
  std::vector<float> ours(copy.columns);
  for (int64_t row = 0; row < copy.rows; ++row) {
    RowReader::ReadStoredFloats(copy, row, theirs.data());
    RowReader::ReadStoredFloats(weight, row, ours.data());
    double distance = 0;
    double length = 0;
    for (size_t i = 0; i < ours.size(); ++i) {
      distance += double{theirs[i] - ours[i]} * (theirs[i] - ours[i]);
      length += double{ours[i]} * ours[i] + kNearlyZero * kNearlyZero / (tolerance * tolerance);
    }
    if (distance <= tolerance * tolerance * length) continue;
    FailForAnotherBase(
        path_, Concat("it holds its base's ", Quoted(stored.name), ", whose row ", row, " differs from this model's"));
  }
  EvictAround(copy, copy.stored);
  EvictAround(weight, weight.stored);
}

void AdapterFit::RequireLastLayers(const AdapterFiles& adapter) const {
  std::map<std::string_view, int64_t> last_of_role;
  for (const auto& [name, change] : adapter.changes) {
    int64_t& last = last_of_role.try_emplace(RoleOf(name), -1).first->second;
    last = std::max(last, LayerOf(name));
  }
  for (const auto& [name, tensor] : base_.tensors) {
    const auto last = last_of_role.find(RoleOf(name));
    if (last == last_of_role.end() || LayerOf(name) <= last->second || IsUnused(name)) continue;
    FailForAnotherBase(path_, Concat("its settings say that it changes every layer, but it changes ", last->first,
                                     " only up to layer ", last->second, ", and the model has ",
                                     Settings(base_.config, "").Count("num_hidden_layers"), " layers"));
  }
}

}  // namespace lodger
