// Reading tensors, and giving them their types by recipe.
#include "quant/tensor.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "base/json.h"
#include "quant/codec.h"
#include "quant/recipe.h"
#include "support/testing.h"

namespace lodger {
namespace {

using enum WeightType;

Tensor TensorOver(const std::vector<float>& weights, int64_t rows) {
  return {.rows = rows,
          .columns = static_cast<int64_t>(weights.size()) / rows,
          .stored = std::as_bytes(std::span(weights))};
}

TEST(Tensor, UndoesInterleavingInRowsAndInABias) {
  std::vector<float> weights(12);
  std::iota(weights.begin(), weights.end(), 0.0F);
  const std::vector<float> halves_apart = {0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11};
  for (const int64_t rows : {12, 1}) {
    Tensor tensor = TensorOver(weights, rows);
    EXPECT_EQ(ReadFloats(tensor), weights);
    tensor.interleaved_head_size = 6;
    EXPECT_EQ(ReadFloats(tensor), halves_apart);
    tensor.type = kF16;
    EXPECT_EQ(ReadFloats(tensor), halves_apart);
  }
}

TEST(Tensor, RowsComeStraightFromTheFileUnlessQuantisedOnLoad) {
  std::vector<float> weights(4 * 64);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(i * i % 101) / 7;
  Tensor tensor = TensorOver(weights, 4);
  tensor.interleaved_head_size = 4;
  RowReader reader(64);
  EXPECT_EQ(reader.Read(tensor, 1), tensor.stored.data() + RowBytes(kF32, 2 * 64));

  tensor.type = kQ4_0;
  std::vector<std::byte> encoded(RowBytes(kQ4_0, 64));
  EncodeRow(kQ4_0, std::span(weights).subspan(2 * 64, 64), encoded.data());
  EXPECT_TRUE(std::equal(encoded.begin(), encoded.end(), reader.Read(tensor, 1)));
  std::vector<float> expected(64);
  std::vector<float> read(64);
  DecodeRow(kQ4_0, encoded.data(), expected);
  reader.ReadFloats(tensor, 1, read.data());
  EXPECT_EQ(read, expected);
}

TensorSet Llama(int64_t layers, int64_t width, int64_t ffn_width, bool tied) {
  TensorSet tensors;
  const auto add = [&](const std::string& name, int64_t rows, int64_t columns) {
    tensors[name + ".weight"] = {.name = name + ".weight", .rows = rows, .columns = columns};
  };
  add("token_embd", 100, width);
  if (!tied) add("output", 100, width);
  for (int64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = Concat("blk.", layer, ".");
    add(prefix + "attn_norm", 1, width);
    for (const char* kind : {"attn_q", "attn_output"}) add(prefix + kind, width, width);
    for (const char* kind : {"attn_k", "attn_v"}) add(prefix + kind, width / 4, width);
    for (const char* kind : {"ffn_gate", "ffn_up"}) add(prefix + kind, ffn_width, width);
    add(prefix + "ffn_down", width, ffn_width);
  }
  return tensors;
}

std::string FormatInMix(const Json& mix, const std::string& name) {
  const std::string word = Concat(" ", name.substr(0, name.rfind('.')), " ");
  for (const auto& [format, names] : mix.Find("others")->AsObject("others")) {
    if (Concat(" ", names.AsString("names"), " ").find(word) != std::string::npos) return format;
  }
  return mix.Find("usual")->AsString("usual");
}

TEST(Recipe, PicksTheFormatsThatLlamaQuantizeDoes) {
  const Json models = Json::Parse(ReadFile(testing::FixturePath("quant/recipes.json"), 1 << 20), "recipes.json");
  ASSERT_EQ(models.AsArray("models").size(), 4U);
  for (const Json& model : models.AsArray("models")) {
    const auto size = [&](std::string_view key) { return model.Find(key)->AsInteger(key); };
    for (const auto& [recipe, mix] : model.Find("recipes")->AsObject("recipes")) {
      TensorSet tensors = Llama(size("layers"), size("width"), size("ffn_width"), model.Find("tied")->AsBool("tied"));
      ApplyRecipe(RecipeNamed(recipe), tensors);
      EXPECT_EQ(RecipeNamed(recipe).gguf_file_type, mix.Find("file_type")->AsInteger("file_type"));
      for (const auto& [name, tensor] : tensors) {
        ASSERT_EQ(FormatOf(tensor.type).name, tensor.rows == 1 ? "F32" : FormatInMix(mix, name))
            << recipe << ", " << name << " of " << size("layers") << " layers";
        ASSERT_TRUE(CanEncode(tensor.type));
      }
    }
  }
}

TEST(Recipe, PicksWhatLlamaQuantizeDoesForExpertsHybridsAndEncoders) {
  const Json models = Json::Parse(ReadFile(testing::FixturePath("quant/family_recipes.json"), 1 << 20), "the fixture");
  ASSERT_EQ(models.AsArray("models").size(), 7U);
  for (const Json& model : models.AsArray("models")) {
    TensorSet tensors;
    std::map<std::string, std::string> expected;
    for (const auto& [format, names] : model.Find("Q4_K_M")->AsObject("Q4_K_M")) {
      std::istringstream words(names.AsString("names"));
      for (std::string name; words >> name;) {
        name += ".weight";
        expected[name] = format;
        tensors[name] = {name, model.Find("rows")->AsInteger("rows"), model.Find("columns")->AsInteger("columns")};
      }
    }
    ApplyRecipe(RecipeNamed("Q4_K_M"), tensors);
    for (const auto& [name, tensor] : tensors) {
      EXPECT_EQ(FormatOf(tensor.type).name, expected.at(name)) << name << " of " << model.Find("architecture")->Dump();
    }
  }
}

TEST(Recipe, TakesAnyLetterCaseAndListsTheNamesOtherwise) {
  EXPECT_EQ(RecipeNamed("q4_K_m").name, "Q4_K_M");
  for (const std::string_view name : {"Q4_K", "Q4_K_M ", ""}) {
    EXPECT_ERROR(RecipeNamed(name), kInvalidArgument, "F32, F16, BF16, Q8_0, Q6_K, Q5_K_M, Q4_K_M, Q4_0");
  }
}

TEST(Recipe, RefusesToQuantiseTwiceAndThenChangesNothing) {
  TensorSet tensors = Llama(2, 256, 256, true);
  Tensor& last = tensors.at("token_embd.weight");
  last.stored_type = last.type = kQ6_K;
  EXPECT_ERROR(ApplyRecipe(RecipeNamed("Q8_0"), tensors), kInvalidArgument, "token_embd.weight");
  EXPECT_ERROR(ApplyRecipe(RecipeNamed("F16"), tensors), kInvalidArgument, "already quantised, as Q6_K");
  EXPECT_EQ(tensors.at("blk.0.attn_q.weight").type, kF32);
  ApplyRecipe(RecipeNamed("Q4_0"), tensors);  // which asks for Q6_K there
  EXPECT_EQ(tensors.at("blk.0.attn_q.weight").type, kQ4_0);
}

TEST(Recipe, IsRecognisedFromItsFormats) {
  TensorSet tensors = Llama(8, 256, 96, false);
  for (const std::string_view name : {"F32", "F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"}) {
    ApplyRecipe(RecipeNamed(name), tensors);
    EXPECT_EQ(FileTypeOf(tensors), RecipeNamed(name).gguf_file_type) << name;
  }
  tensors.at("blk.3.ffn_up.weight").type = kQ2_K;
  EXPECT_EQ(FileTypeOf(tensors), std::nullopt);
}

}  // namespace
}  // namespace lodger
