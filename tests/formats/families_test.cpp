// What each family's files spell in their own way. tests/accuracy checks the results against Transformers.
#include <cmath>

#include "formats/folder_builder.h"
#include "formats/gguf_writer.h"

namespace lodger::testing {
namespace {

constexpr std::string_view kScanSettings = R"("model_type": "qwen3_5_text", "head_dim": 8, "linear_num_key_heads": 2,
    "linear_num_value_heads": 4, "linear_key_head_dim": 2, "linear_value_head_dim": 2)";

// Eight features and two heads, and of the tensors only the embedding.
GgufBuilder SmallFile(const std::string& architecture, uint32_t layers = 2) {
  GgufBuilder file;
  file.Set("general.architecture", architecture)
      .Set(architecture + ".block_count", layers)
      .Set(architecture + ".context_length", 64U)
      .Set(architecture + ".embedding_length", 8U)
      .Set(architecture + ".feed_forward_length", 16U)
      .Set(architecture + ".attention.head_count", 2U)
      .Set(architecture + ".attention.layer_norm_rms_epsilon", 1e-5F)
      .SetFloats("token_embd.weight", {3, 8}, Counting(24));
  return file;
}

class FamilyFiles : public ::testing::Test {
 protected:
  // `members` are those of a JSON object.
  std::unique_ptr<ModelFiles> Write(std::string_view members, Shapes tensors = {}) const {
    tensors["model.embed_tokens.weight"] = {6, 8};
    WriteLlamaFolder(folder, Concat(R"({"tie_word_embeddings": true, "num_key_value_heads": 2, )", members, "}"),
                     tensors);
    return ModelFiles::Open(folder.path());
  }
  std::unique_ptr<ModelFiles> Write(const GgufBuilder& file) const {
    return ModelFiles::Open(target.Write("in.gguf", file.Bytes()));
  }
  std::unique_ptr<ModelFiles> Save(const ModelFiles& files) const {
    Progress progress;
    SaveGguf(files, files.ReadCheckpoint(), Json::Object(), 0, target / "out.gguf", 1, progress);
    return ModelFiles::Open(target / "out.gguf");
  }
  Json SettingOf(const GgufBuilder& file, std::string_view key) const {
    const Json config = Write(file)->ReadCheckpoint().config;
    return config.Find(key) != nullptr ? *config.Find(key) : Json();
  }

  ScratchFolder folder;
  ScratchFolder target;
};

TEST_F(FamilyFiles, WhatLlamaCppWouldLoseIsNotWritten) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"("model_type": "qwen2", "use_sliding_window": true, "sliding_window": 5, "max_window_layers": 0)",
       "sliding_window 5"},
      {R"("model_type": "qwen2", "head_dim": 6)", "head_dim 6"},
      {R"("model_type": "qwen3", "rope_scaling": {"rope_type": "llama3", "factor": 2, "low_freq_factor": 1,
                                                  "high_freq_factor": 4})",
       "\"llama3\""},
      {R"("model_type": "qwen3_moe")", "norm_topk_prob"},
      {R"("model_type": "qwen3_moe", "norm_topk_prob": true, "mlp_only_layers": [0])", "mlp_only_layers"},
      {R"("model_type": "qwen3_5_text", "linear_key_head_dim": 4)", "linear_value_head_dim"},
      {R"("model_type": "smollm3", "no_rope_layers": [0])", "no_rope_layers"},
      {R"("model_type": "gemma3_text", "query_pre_attn_scalar": 9)", "query_pre_attn_scalar 9"},
      {R"("model_type": "gemma3_text", "rope_parameters": {"sliding_attention": {"rope_type": "linear", "factor": 2}})",
       "local_rope_parameters"},
      {R"("model_type": "gemma4_text", "num_hidden_layers": 2, "rope_parameters": {})", "\"default\""},
  };
  for (const auto& each : cases) EXPECT_ERROR(Save(*Write(each.first)), kUnsupported, each.second) << each.first;
  EXPECT_ERROR(Save(*Write(R"("model_type": "qwen3")", {{"model.layers.0.self_attn.o_proj.bias", {8}}})), kUnsupported,
               "attn_output.bias");
  EXPECT_TRUE(ListFolder(target.path()).empty());
}

TEST_F(FamilyFiles, AScansTensorsTakeGgufsValuesAndOnlyAWrittenFileTakesItsOrder) {
  const auto files = Write(kScanSettings, {{"model.layers.0.linear_attn.A_log", {4}},
                                           {"model.layers.0.linear_attn.conv1d.weight", {16, 1, 1}},
                                           {"model.layers.0.linear_attn.out_proj.weight", {2, 8}},
                                           {"model.layers.0.linear_attn.norm.weight", {2}},
                                           {"model.norm.weight", {2}},
                                           {"mtp.fc.weight", {2, 2}}});
  const TensorSet read = files->ReadCheckpoint().tensors;
  EXPECT_FLOAT_EQ(ReadFloats(read.at("blk.0.ssm_a"))[1], -std::exp(1.0F));
  EXPECT_EQ(ReadFloats(read.at("output_norm.weight")), (std::vector<float>{1, 2}));
  EXPECT_EQ(ReadFloats(read.at("blk.0.ssm_norm.weight")), Counting(2));
  EXPECT_EQ(ReadFloats(read.at("blk.0.ssm_conv1d.weight")), Counting(16));

  const Checkpoint saved = Save(*files)->ReadCheckpoint();
  EXPECT_EQ(*saved.config.Find("tiled_value_heads"), true);
  EXPECT_FLOAT_EQ(ReadFloats(saved.tensors.at("blk.0.ssm_a"))[1], -std::exp(2.0F));
  const std::vector<float> tiled = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
  EXPECT_EQ(ReadFloats(saved.tensors.at("blk.0.ssm_conv1d.weight")), tiled);
  EXPECT_EQ(ReadFloats(saved.tensors.at("blk.0.ssm_out.weight")),
            (std::vector<float>{0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15}));
}

TEST_F(FamilyFiles, LayersThatPredictFurtherTokensAreLeftOutOfAGgufAndItsCopy) {
  GgufBuilder file = SmallFile("qwen35", 3).SetFloats("blk.2.nextn.enorm.weight", {8}, Counting(8));
  file.Set("qwen35.nextn_predict_layers", 1U).Set("qwen35.attention.recurrent_layers", std::vector<uint8_t>{1, 0, 0});
  file.Set("qwen35.ssm.inner_size", 8U).Set("qwen35.ssm.time_step_rank", 2U).Set("qwen35.ssm.group_count", 2U);
  EXPECT_EQ(SettingOf(file, "layer_types"), J(R"(["linear_attention", "full_attention"])"));
  const auto saved = Save(*Write(file));
  EXPECT_EQ(saved->metadata()->Integer("qwen35.block_count"), 2);
  EXPECT_EQ(saved->metadata()->Integer("qwen35.nextn_predict_layers"), 0);
  EXPECT_EQ(saved->metadata()->Integers("qwen35.attention.recurrent_layers"), (std::vector<int64_t>{1, 0}));
  EXPECT_ERROR(Write(file.Set("qwen35.nextn_predict_layers", 3U))->ReadCheckpoint(), kBadModel,
               "nextn_predict_layers is 3");
}

TEST_F(FamilyFiles, AnOlderGemmaFileGetsWhatLlamaCppAssumes) {
  GgufBuilder file = SmallFile("gemma3", 7).Set("gemma3.attention.key_length", 6U);
  EXPECT_EQ(SettingOf(file, "local_rope_parameters"), Json());
  file.Set("gemma3.attention.sliding_window", 4U);
  const Json types = SettingOf(file, "layer_types");
  for (size_t i = 0; i < 7; ++i) EXPECT_EQ(types.AsArray("")[i], i == 5 ? "full_attention" : "sliding_attention");
  EXPECT_TRUE(HasMembers(SettingOf(file, "local_rope_parameters"), R"({"rope_type": "default", "rope_theta": 1e4})"));
  EXPECT_EQ(SettingOf(file, "query_pre_attn_scalar"), 6);
  EXPECT_EQ(SettingOf(file.Set("gemma3.block_count", 62U), "query_pre_attn_scalar"), 4);
  EXPECT_ERROR(Write(file.Set("gemma3.rope.global.freq_base", 1e6F))->ReadCheckpoint(), kUnsupported, "Ollama");
}

TEST_F(FamilyFiles, YarnIgnoresTheFactorThatOnlyVllmReads) {
  GgufBuilder file = SmallFile("qwen3").Set("qwen3.rope.scaling.type", "yarn").Set("qwen3.rope.scaling.factor", 4.0F);
  file.Set("qwen3.rope.scaling.yarn_attn_factor", static_cast<float>(1 / (1 + 0.1 * std::log(4))));
  EXPECT_EQ(SettingOf(file, "rope_parameters").Find("attention_factor"), nullptr);
  file.Set("qwen3.rope.scaling.yarn_attn_factor", 0.5F);
  EXPECT_EQ(*SettingOf(file, "rope_parameters").Find("attention_factor"), 0.5);
}

TEST_F(FamilyFiles, JoinedProjectionsAreSplitBeforeTheyAreReordered) {
  GgufBuilder file = SmallFile("llama").SetFloats("blk.0.attn_output.weight", {8, 8}, Counting(64));
  file.SetFloats("blk.0.attn_qkv.weight", {16, 1}, Counting(16)).SetFloats("blk.0.attn_qkv.bias", {16}, Counting(16));
  const TensorSet tensors = Write(file)->ReadCheckpoint().tensors;
  for (const std::string kind : {".weight", ".bias"}) {
    EXPECT_EQ(ReadFloats(tensors.at("blk.0.attn_k" + kind)), (std::vector<float>{8, 10, 9, 11}));
    EXPECT_EQ(ReadFloats(tensors.at("blk.0.attn_v" + kind)), (std::vector<float>{12, 13, 14, 15}));
  }
  EXPECT_ERROR(Write(GgufBuilder(file).SetFloats("blk.00.attn_qkv.weight", {16, 1}, Counting(16)))->ReadCheckpoint(),
               kBadModel, "it has blk.0.attn_q.weight beside blk.00.attn_qkv.weight");
  file.SetFloats("blk.0.attn_qkv.weight", {9, 1}, Counting(9));
  EXPECT_ERROR(Write(file)->ReadCheckpoint(), kBadModel, "\"blk.0.attn_qkv.weight\" does not fit");
}

TEST_F(FamilyFiles, AGemma3WithKeysForImagesRunsIfItGivesItsRopeScaling) {
  GgufBuilder file = SmallFile("gemma3").Set("gemma3.mm.tokens_per_image", 256U);
  EXPECT_ERROR(Write(file)->ReadCheckpoint(), kUnsupported, "Ollama");
  EXPECT_TRUE(HasMembers(SettingOf(file.Set("gemma3.rope.scaling.factor", 8.0F), "rope_parameters"),
                         R"({"rope_type": "linear", "rope_theta": 1e4, "factor": 8.0})"));
}

TEST_F(FamilyFiles, AGgufThatLacksOrMisshapesATensorSaysWhich) {
  const std::vector<float> values = Counting(64);
  GgufBuilder uneven = SmallFile("qwen3").SetFloats("blk.0.attn_v.bias", {64}, values);
  GgufBuilder bert = SmallFile("bert").Set("bert.attention.layer_norm_epsilon", 1e-5F);
  GgufBuilder gemma = SmallFile("gemma4").Set("gemma4.attention.key_length", 4U);
  gemma.Set("gemma4.attention.key_length_swa", 4U).Set("gemma4.attention.head_count_kv", 1U);
  const std::pair<GgufBuilder, std::string_view> cases[] = {
      {SmallFile("qwen2").SetFloats("blk.0.attn_k.weight", {8, 8}, values), "blk.0.attn_k.bias"},
      {uneven.SetFloats("blk.1.attn_v.weight", {8, 8}, values), "blk.1.attn_v.bias"},
      {SmallFile("phi3").SetFloats("rope_factors_long.weight", {2}, {1, 2}), "rope_factors_short.weight"},
      {gemma, "rope_freqs.weight"},
      {bert.SetFloats("cls.output.weight", {8}, Counting(8)), "cls.weight"},
      {SmallFile("qwen3moe").Set("qwen3moe.expert_count", 4U).SetFloats("blk.0.ffn_up_exps.weight", {2, 4, 8}, values),
       "2 matrices for 4 experts"},
      {SmallFile("lfm2").Set("lfm2.attention.head_count_kv", std::vector<int32_t>{0}), "1 values for 2 layers"},
  };
  for (const auto& each : cases)
    EXPECT_ERROR(Write(each.first)->ReadCheckpoint(), kBadModel, each.second) << each.second;
}

TEST_F(FamilyFiles, ErrorsCallATensorWhatItsFolderDoes) {
  const auto files = Write(kScanSettings, {{"model.language_model.layers.0.linear_attn.A_log", {4}}});
  const Error error(ErrorCode::kBadModel,
                    "No blk.1.ssm_dt.bias, \"blk.0.ssm_a\" or output.weight. Its output is wrong.");
  EXPECT_STREQ(
      files->InOwnNames(error).what(),
      "No model.language_model.layers.1.linear_attn.dt_bias, \"model.language_model.layers.0.linear_attn.A_log\" "
      "or lm_head.weight. Its output is wrong.");
  const Shapes second = {{"model.layers.0.mlp.experts.1.up_proj.weight", {2, 8}}};
  EXPECT_ERROR(Write(R"("model_type": "qwen3_moe")", second)->ReadCheckpoint(), kBadModel,
               "model.layers.0.mlp.experts.0.up_proj.weight");
}

TEST_F(FamilyFiles, AMultimodalFolderGivesItsTextModelAndEndTokens) {
  const auto files = Write(R"("model_type": "qwen2_5_vl", "text_config": {"hidden_size": 64, "eos_token_id": 5,
                              "rope_scaling": {"type": "mrope", "mrope_section": [1, 1, 2]}})",
                           {{"model.visual.blocks.0.weight", {2, 2, 2}}});
  const Checkpoint checkpoint = files->ReadCheckpoint();
  EXPECT_EQ(checkpoint.architecture, "qwen2");
  EXPECT_EQ(*checkpoint.config.Find("hidden_size"), 64);
  EXPECT_EQ(*checkpoint.config.Find("rope_parameters")->Find("rope_type"), "default");
  EXPECT_EQ(checkpoint.tensors.size(), 1U);
  EXPECT_EQ(*files->GenerationDefaults().Find("eos_token_id"), J("[5]"));
  EXPECT_ERROR(Write(R"("model_type": "lfm2_vl", "text_config": {"model_type": "lfm2_moe"})")->ReadCheckpoint(),
               kUnsupported, "text_config.model_type is \"lfm2_moe\"");
}

TEST_F(FamilyFiles, DualChunkAttentionEndsTheTrainedLengthWhereItWouldBegin) {
  const auto files = Write(R"("model_type": "qwen2", "max_position_embeddings": 1000,
                              "dual_chunk_attention_config": {"chunk_size": 256, "local_size": 8})");
  EXPECT_EQ(*files->ReadCheckpoint().config.Find("max_position_embeddings"), 248);
}

TEST_F(FamilyFiles, BertsOtherKindsAreRefusedByName) {
  for (const std::string_view member :
       {R"("position_embedding_type": "relative_key")", R"("is_decoder": true)", R"("add_cross_attention": true)"}) {
    const std::string_view key = member.substr(1, member.find(':') - 2);
    EXPECT_ERROR(Write(Concat(R"("model_type": "bert", )", member))->ReadCheckpoint(), kUnsupported, key);
  }
}

}  // namespace
}  // namespace lodger::testing
