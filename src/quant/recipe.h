// Recipes: which format each matrix of a model gets under a name such as Q4_K_M.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "quant/tensor.h"
#include "quant/weight_type.h"

namespace lodger {

struct Recipe {
  std::string_view name;
  uint32_t gguf_file_type = 0;  // the value of general.file_type
  WeightType usual = WeightType::kF32;
  WeightType output = WeightType::kF32;     // of the matrix that makes the logits
  WeightType sensitive = WeightType::kF32;  // of attn_v and ffn_down in about half of the layers
};

// Takes any letter case. Throws kInvalidArgument, with the list of recipes, for an unknown name.
const Recipe& RecipeNamed(std::string_view name);

// Routers, convolutions and tables of positions, which are small, and which llama.cpp wants in full precision.
bool IsWrittenAsF32(std::string_view name);

// Sets the `type` of each matrix but a few small ones; vectors stay as they are. Throws kInvalidArgument, and changes
// nothing, if a matrix is already quantised in another format than the recipe's.
void ApplyRecipe(const Recipe& recipe, TensorSet& tensors);

// The general.file_type of the recipe that gives every matrix its present `type`, if there is one.
std::optional<uint32_t> FileTypeOf(const TensorSet& tensors);

}  // namespace lodger
