#include "quant/recipe.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"

namespace lodger {
namespace {

using enum WeightType;

// The mixes are llama-quantize's, so that a name means the same size everywhere. Where two recipes come to the same
// formats, FileTypeOf gives the earlier.
constexpr std::array<Recipe, 8> kRecipes = {{
    {"F32", 0, kF32, kF32, kF32},
    {"F16", 1, kF16, kF16, kF16},
    {"BF16", 32, kBF16, kBF16, kBF16},
    {"Q8_0", 7, kQ8_0, kQ8_0, kQ8_0},
    {"Q6_K", 18, kQ6_K, kQ6_K, kQ6_K},
    {"Q5_K_M", 17, kQ5_K, kQ6_K, kQ6_K},
    {"Q4_K_M", 15, kQ4_K, kQ6_K, kQ6_K},
    {"Q4_0", 2, kQ4_0, kQ6_K, kQ4_0},
}};

// Vectors keep their type, and so do the matrices that llama-quantize leaves alone.
bool IsQuantisable(std::string_view name, const Tensor& tensor) {
  return tensor.rows > 1 && !IsWrittenAsF32(name) && RoleOf(name) != "per_layer_model_proj";
}

bool MakesValues(std::string_view role) { return role == "attn_v" || role == "attn_qkv"; }

// The first and last eighth, and every third between.
bool IsSensitive(int64_t index, int64_t count) {
  return index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
}

// A row holds whole blocks, so an awkward length takes a format with smaller blocks and no fewer bits.
WeightType FittedToRow(WeightType type, int64_t columns) {
  if (columns % FormatOf(type).block_weights == 0) return type;
  if (columns % FormatOf(kQ8_0).block_weights != 0) return kF16;
  if (type == kQ4_K) return kQ5_0;
  return type == kQ5_K ? kQ5_1 : kQ8_0;
}

// What the choice for one matrix needs to know of the whole model.
class Mix {
 public:
  explicit Mix(const TensorSet& tensors) : tied_(!tensors.contains("output.weight")) {
    for (const auto& [name, tensor] : tensors) {
      layers_ = std::max(layers_, LayerOf(name) + 1);
      if (MakesValues(RoleOf(name)) && name.ends_with(".weight")) value_layers_.push_back(LayerOf(name));
      if (name.ends_with(".ffn_gate_inp.weight")) experts_ = tensor.rows;
    }
    std::sort(value_layers_.begin(), value_layers_.end());
  }

  WeightType TypeOf(const Recipe& recipe, std::string_view name, const Tensor& tensor) const {
    if (FormatOf(recipe.usual).is_float()) return recipe.usual;
    return FittedToRow(WantedType(recipe, name, tensor), tensor.columns);
  }

 private:
  WeightType WantedType(const Recipe& recipe, std::string_view name, const Tensor& tensor) const {
    const std::string_view role = RoleOf(name);
    if (role == "output" || (tied_ && role.ends_with("token_embd"))) return recipe.output;
    // Beside eight experts, attention is so small that more bits cost next to nothing.
    if (experts_ == 8 && (MakesValues(role) || role == "attn_k")) return kQ8_0;
    if (experts_ == 8 && role == "attn_output" && recipe.usual == kQ4_K) return kQ5_K;
    if (role.starts_with("ffn_down") && IsSensitive(LayerOf(name), layers_)) return recipe.sensitive;
    if (!MakesValues(role)) return recipe.usual;
    const auto place = std::lower_bound(value_layers_.begin(), value_layers_.end(), LayerOf(name));
    if (IsSensitive(place - value_layers_.begin(), std::ssize(value_layers_))) return recipe.sensitive;
    // So is the value matrix in models of Llama 70B's shape.
    return recipe.usual == kQ4_K && layers_ == 80 && tensor.rows < tensor.columns ? kQ5_K : recipe.usual;
  }

  bool tied_;
  int64_t layers_ = 0;
  int64_t experts_ = 0;
  std::vector<int64_t> value_layers_;  // those with a matrix that makes values, in order
};

}  // namespace

const Recipe& RecipeNamed(std::string_view name) {
  std::string names;
  for (const Recipe& recipe : kRecipes) {
    if (AsciiLower(name) == AsciiLower(recipe.name)) return recipe;
    names += Concat(names.empty() ? "" : ", ", recipe.name);
  }
  Fail(ErrorCode::kInvalidArgument, "Lodger cannot quantise to ", Quoted(name), ". Choose one of ", names, ".");
}

bool IsWrittenAsF32(std::string_view name) {
  constexpr std::array<std::string_view, 5> kRoles = {"ffn_gate_inp", "position_embd", "token_types", "ssm_conv1d",
                                                      "shortconv.conv"};
  return std::find(kRoles.begin(), kRoles.end(), RoleOf(name)) != kRoles.end();
}

void ApplyRecipe(const Recipe& recipe, TensorSet& tensors) {
  const Mix mix(tensors);
  for (const auto& [name, tensor] : tensors) {
    const WeightFormat& stored = FormatOf(tensor.stored_type);
    if (!IsQuantisable(name, tensor) || stored.is_float() || mix.TypeOf(recipe, name, tensor) == tensor.stored_type)
      continue;
    Fail(ErrorCode::kInvalidArgument, "Cannot convert this model to ", recipe.name, ": tensor ", Quoted(name),
         " is already quantised, as ", stored.name,
         ". Run the model as it is, or start from its F32, F16 or BF16 weights.");
  }
  for (auto& [name, tensor] : tensors) {
    if (IsQuantisable(name, tensor)) tensor.type = mix.TypeOf(recipe, name, tensor);
  }
}

std::optional<uint32_t> FileTypeOf(const TensorSet& tensors) {
  const Mix mix(tensors);
  for (const Recipe& recipe : kRecipes) {
    const auto follows = [&](const auto& entry) {
      return !IsQuantisable(entry.first, entry.second) ||
             entry.second.type == mix.TypeOf(recipe, entry.first, entry.second);
    };
    if (std::all_of(tensors.begin(), tensors.end(), follows)) return recipe.gguf_file_type;
  }
  return std::nullopt;
}

}  // namespace lodger
