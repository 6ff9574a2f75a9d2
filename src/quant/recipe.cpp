#include "quant/recipe.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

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

// N for a name that begins "blk.N.", else -1.
int64_t LayerOf(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  int layer = -1;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer;
}

bool IsMatrix(const Tensor& tensor) { return tensor.rows > 1; }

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
  explicit Mix(const TensorSet& tensors)
      : output_name_(tensors.contains("output.weight") ? "output.weight" : "token_embd.weight") {
    for (const auto& [name, tensor] : tensors) layers_ = std::max(layers_, LayerOf(name) + 1);
  }

  WeightType TypeOf(const Recipe& recipe, std::string_view name, const Tensor& tensor) const {
    return FittedToRow(WantedType(recipe, name, tensor), tensor.columns);
  }

 private:
  WeightType WantedType(const Recipe& recipe, std::string_view name, const Tensor& tensor) const {
    if (name == output_name_) return recipe.output;
    const bool is_value = name.ends_with(".attn_v.weight");
    if ((is_value || name.ends_with(".ffn_down.weight")) && IsSensitive(LayerOf(name))) return recipe.sensitive;
    // In models of Llama 70B's shape the value matrix is so small that a fifth bit costs next to nothing.
    if (is_value && recipe.usual == kQ4_K && layers_ == 80 && tensor.rows < tensor.columns) return kQ5_K;
    return recipe.usual;
  }

  // The first and last eighth of the layers, and every third between.
  bool IsSensitive(int64_t layer) const {
    return layer < layers_ / 8 || layer >= 7 * layers_ / 8 || (layer - layers_ / 8) % 3 == 2;
  }

  std::string_view output_name_;
  int64_t layers_ = 0;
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

void ApplyRecipe(const Recipe& recipe, TensorSet& tensors) {
  const Mix mix(tensors);
  for (const auto& [name, tensor] : tensors) {
    const WeightFormat& stored = FormatOf(tensor.stored_type);
    if (!IsMatrix(tensor) || stored.is_float() || mix.TypeOf(recipe, name, tensor) == tensor.stored_type) continue;
    Fail(ErrorCode::kInvalidArgument, "Cannot convert this model to ", recipe.name, ": tensor ", Quoted(name),
         " is already quantised, as ", stored.name,
         ". Run the model as it is, or start from its F32, F16 or BF16 weights.");
  }
  for (auto& [name, tensor] : tensors) {
    if (IsMatrix(tensor)) tensor.type = mix.TypeOf(recipe, name, tensor);
  }
}

std::optional<uint32_t> FileTypeOf(const TensorSet& tensors) {
  const Mix mix(tensors);
  for (const Recipe& recipe : kRecipes) {
    const auto follows = [&](const auto& entry) {
      return !IsMatrix(entry.second) || entry.second.type == mix.TypeOf(recipe, entry.first, entry.second);
    };
    if (std::all_of(tensors.begin(), tensors.end(), follows)) return recipe.gguf_file_type;
  }
  return std::nullopt;
}

}  // namespace lodger
