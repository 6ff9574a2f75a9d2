#include <limits>
#include <numeric>

#include "formats/folder_builder.h"
#include "formats/model_files.h"
#include "support/tiny_model.h"

namespace lodger::testing {
namespace {

using namespace std::string_view_literals;

GgufBuilder SmallLlama() {
  GgufBuilder file;
  file.Set("general.architecture", "llama")
      .Set("llama.block_count", 2U)
      .Set("llama.context_length", 64U)
      .Set("llama.embedding_length", 8U)
      .Set("llama.feed_forward_length", 16U)
      .Set("llama.attention.head_count", 2U)
      .Set("llama.attention.layer_norm_rms_epsilon", 1e-5F)
      .Set("tokenizer.ggml.tokens", std::vector<std::string>{"a", "", "bc"})
      .SetFloats("token_embd.weight", {3, 8}, Counting(24))
      .SetFloats("blk.0.attn_k.bias", {8}, Counting(8))
      .SetFloats("output_norm.weight", {8}, Counting(8));
  return file;
}

class Gguf : public ::testing::Test {
 protected:
  std::unique_ptr<ModelFiles> Open(std::string_view bytes) const {
    std::filesystem::remove(folder / "m.gguf");
    return ModelFiles::Open(folder.Write("m.gguf", bytes));
  }
  Checkpoint Load(const GgufBuilder& file) const { return Open(file.Bytes())->ReadCheckpoint(); }
  Json RopeOf(const GgufBuilder& file) const { return *Load(file).config.Find("rope_parameters"); }

  ScratchFolder folder;
};

TEST_F(Gguf, GivesTheConfigUnderTransformersKeys) {
  Json config = Load(SmallLlama()).config;
  EXPECT_TRUE(HasMembers(*config.Find("rope_parameters"), R"({"rope_type": "default", "rope_theta": 1e4})"));
  config.Set("rope_parameters", nullptr);
  EXPECT_TRUE(HasMembers(config, R"({"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 2,
      "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 4, "vocab_size": 3, "rms_norm_eps": 1e-5,
      "max_position_embeddings": 64, "hidden_act": "silu", "rope_parameters": null})"));
}

TEST_F(Gguf, ListsThatWouldSwellInMemoryAreRefused) {
  GgufBuilder file = SmallLlama();
  const std::string list = BytesOf(9U) + BytesOf(0U) + BytesOf(uint64_t{4096}) + std::string(4096, '\1');
  for (int i = 0; i < 256; ++i) file.SetBytes(Concat("llama.list", i), list);
  EXPECT_ERROR(Load(file), kLimit, "have more than 1,048,576 values");

  std::vector<int32_t> ids(4096);
  std::iota(ids.begin(), ids.end(), 1);
  file = SmallLlama().Set("tokenizer.ggml.eos_token_ids", ids);
  EXPECT_EQ(Open(file.Bytes())->GenerationDefaults().Find("eos_token_id")->AsArray("").size(), ids.size());
  file.Set("tokenizer.ggml.eos_token_id", 0U);
  EXPECT_ERROR(Open(file.Bytes())->GenerationDefaults(), kLimit, "more than 4,096 tokens that end a reply");
}

TEST_F(Gguf, TensorsOutliveTheFilesAndOnlyQueriesAndKeysAreReordered) {
  const TensorSet tensors = Load(SmallLlama()).tensors;
  EXPECT_EQ(ReadFloats(tensors.at("token_embd.weight")), Counting(24));
  EXPECT_EQ(ReadFloats(tensors.at("blk.0.attn_k.bias")), (std::vector<float>{0, 2, 1, 3, 4, 6, 5, 7}));
}

TEST_F(Gguf, GettersTakeAnyWidthAndNameAKeyOfTheWrongKind) {
  GgufBuilder file;
  file.Set("u8", uint8_t{200}).Set("i8", int8_t{-3}).Set("u16", uint16_t{60000}).Set("i16", int16_t{-300});
  file.Set("i32", -70000).Set("u64", uint64_t{1} << 40).Set("i64", int64_t{-5}).Set("huge", ~uint64_t{0});
  file.Set("f32", 0.7F).Set("f64", 0.25).Set("yes", true).Set("text", "é").Set("list", std::vector<int16_t>{1, -2});
  file.Set("words", std::vector<std::string>{"a", "", "bc"}).Set("none", std::vector<int32_t>{});
  const auto files = Open(file.Bytes());
  const Metadata& metadata = *files->metadata();
  EXPECT_TRUE(HasMembers(*files->Describe().Find("metadata"), R"({"u8": 200, "i8": -3, "u16": 60000, "i16": -300,
      "i32": -70000, "u64": 1099511627776, "i64": -5, "huge": 18446744073709551615, "f32": 0.7, "f64": 0.25,
      "yes": true, "text": "é", "list": [1, -2], "words": ["a", "", "bc"], "none": []})"));
  EXPECT_EQ(metadata.Integer("i8"), -3);
  EXPECT_EQ(metadata.Real("u16"), 60000.0);
  EXPECT_EQ(metadata.Bool("yes"), true);
  EXPECT_EQ(metadata.Integers("u8"), std::vector<int64_t>{200});
  EXPECT_EQ(metadata.Reals("list"), (std::vector<float>{1, -2}));
  EXPECT_EQ(metadata.Strings("words"), (std::vector<std::string_view>{"a", "", "bc"}));
  EXPECT_EQ(metadata.Strings("none"), std::vector<std::string_view>{});
  EXPECT_EQ(metadata.String("absent"), std::nullopt);
  EXPECT_ERROR(metadata.Integer("f32"), kBadModel, "\"f32\" must be a whole number, not a real number");
  EXPECT_ERROR(metadata.Integer("none"), kBadModel, "\"none\" must be a whole number, not an array");
  EXPECT_ERROR(metadata.Integer("huge"), kBadModel, "\"huge\" is impossibly large");
  EXPECT_ERROR(metadata.Strings("list"), kBadModel, "\"list\" must be strings");
}

TEST_F(Gguf, AFileCutAnywhereSaysSo) {
  const std::string bytes = SmallLlama().Bytes();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_ERROR(Open(bytes.substr(0, size)), kBadModel, "is cut short") << size;
  }
}

TEST_F(Gguf, TheLastTensorsPaddingIsWholeOrAbsent) {
  const std::string bytes = SmallLlama().SetFloats("output_norm.bias", {2}, {1, 2}).Bytes();
  EXPECT_ERROR(Open(bytes.substr(0, bytes.size() - 1)), kBadModel, "is cut short");
  EXPECT_EQ(Open(bytes.substr(0, bytes.size() - 24))->ReadCheckpoint().tensors.size(), 4U);
}

TEST_F(Gguf, RandomDamageGivesAnErrorOrTensorsInsideTheFile) {
  const std::string sound = SmallLlama().Bytes();
  std::mt19937 random(7);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = sound;
    for (int i = 0; i <= round % 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      const auto files = Open(bytes);
      files->Describe();
      for (const auto& [name, tensor] : files->ReadCheckpoint().tensors) {
        ASSERT_EQ(tensor.stored.size(), tensor.rows * RowBytes(tensor.stored_type, tensor.columns));
        ASSERT_LE(tensor.stored.data() + tensor.stored.size(), tensor.file->bytes().data() + bytes.size());
      }
    } catch (const Error& error) {
      ASSERT_TRUE(error.code() == ErrorCode::kBadModel || error.code() == ErrorCode::kUnsupported) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(Gguf, NamesWhatAFileIsInstead) {
  const std::string zeros(4096, '\0');
  const std::string safetensors = SafetensorsBytes(SomeLlamaTensors());
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"},
      {"\xef\xbb\xbf\r\n<!DOCTYPE html><html>", "HTML page"},
      {"<HTML>", "HTML page"},
      {"Entry not found", "begins with \"Entry not found\""},
      {"PK\x03\x04 data.pkl", "PyTorch checkpoint"},
      {"tjgg\x03\0\0\0"sv, "before GGUF"},
      {zeros, "unfinished download"},
      {safetensors, "safetensors file"},
  };
  for (const auto& each : cases) EXPECT_ERROR(Open(each.first), kBadModel, each.second);
  EXPECT_ERROR(Open("GGUF\1\0\0\0"sv), kUnsupported, "version 1");
  EXPECT_ERROR(Open("GGUF\4\0\0\0"sv), kUnsupported, "version 4");
  EXPECT_ERROR(Open("GGUF\0\0\0\3"sv), kUnsupported, "big-endian");
  EXPECT_ERROR(ModelFiles::Open(folder / "absent.gguf"), kNotFound, "absent.gguf");
}

TEST_F(Gguf, OddMetadataIsAnErrorThatNamesIt) {
  constexpr uint64_t kHuge = uint64_t{1} << 62;
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  std::string nested = BytesOf(9U);
  for (int i = 0; i < 100; ++i) nested += BytesOf(9U) + BytesOf(uint64_t{1});
  GgufBuilder repeated_key = SmallLlama();
  repeated_key.pairs.push_back(repeated_key.pairs.front());
  GgufBuilder repeated_tensor = SmallLlama();
  repeated_tensor.tensors.push_back(repeated_tensor.tensors.front());

  const std::pair<GgufBuilder, std::string_view> cases[] = {
      {SmallLlama().Set("", 1), "is empty"},
      {repeated_key, "\"general.architecture\" appears twice"},
      {repeated_tensor, "\"token_embd.weight\" appears twice"},
      {SmallLlama().SetBytes("odd", BytesOf(13U)), "unknown value type 13"},
      {SmallLlama().SetBytes("odd", BytesOf(9U) + BytesOf(10U) + BytesOf(kHuge)), "\"odd\" claims"},
      {SmallLlama().SetBytes("odd", BytesOf(8U) + BytesOf(~uint64_t{0})), "cut short or damaged"},
      {SmallLlama().SetBytes("odd", nested), "nests arrays"},
      {SmallLlama().Set("general.alignment", 0U), "general.alignment is 0"},
      {SmallLlama().Set("general.type", "adapter"), "LoRA adapter"},
      {SmallLlama().Set("general.architecture", "clip"), "projector"},
      {SmallLlama().Remove("general.architecture"), "general.architecture"},
      {SmallLlama().Remove("llama.embedding_length"), "does not give embedding_length"},
      {SmallLlama().Remove("token_embd.weight"), "no tensor token_embd.weight"},
      {SmallLlama().Set("llama.attention.head_count", 0U), "attention.head_count is 0"},
      {SmallLlama().Set("llama.attention.head_count", 16U), "attention.key_length is 0"},
      {SmallLlama().Set("llama.attention.head_count_kv", 3U), "cannot share 3"},
      {SmallLlama().Set("llama.attention.key_length", 3U), "even number"},
      {SmallLlama().Set("llama.attention.key_length", 6U), "do not make heads of 6"},
      {SmallLlama().Set("llama.block_count", 4'000'000'000U), "block_count is 4000000000"},
      {SmallLlama().Set("llama.block_count", -1), "block_count is -1"},
      {SmallLlama().Set("llama.block_count", "2"), "llama.block_count"},
      {SmallLlama().Set("llama.block_count", std::vector<int32_t>{}), "empty array"},
      {SmallLlama().Set("llama.attention.layer_norm_rms_epsilon", kNan), "layer_norm_rms_epsilon is nan"},
      {SmallLlama().Set("llama.rope.freq_base", 0.0F), "rope_theta is 0"},
      {SmallLlama().Set("llama.rope.scaling.factor", -2.0F), "factor is -2"},
      {SmallLlama().SetFloats("output.weight", {0, 8}, {}), "dimension of zero"},
      {SmallLlama().SetFloats("output.weight", {kHuge, kHuge}, {}), "impossible shape"},
      {SmallLlama().SetFloats("output.weight", {kHuge}, {}), "impossibly large"},
      {SmallLlama().SetFloats("output.weight", {2, 2, 2}, Counting(8)), "neither a vector nor a matrix"},
      {SmallLlama().SetFloats("output.weight", {8}, {}).SetFloats("output.bias", {8}, Counting(8)), "overlap"},
      {SmallLlama().SetTensor("output.weight", {4, 8}, 8, std::string(34, 'x')), "Q8_0 has blocks of 32"},
      {SmallLlama().SetFloats("rope_freqs.weight", {3}, {1, 1, 1}), "must hold 2 values"},
      {SmallLlama().SetFloats("rope_freqs.weight", {2}, {1, 0}), "the divisor 0"},
  };
  for (const auto& each : cases) EXPECT_ERROR(Load(each.first), kBadModel, each.second) << each.second;
  EXPECT_ERROR(Open("GGUF" + BytesOf(3U) + BytesOf(kHuge) + BytesOf(kHuge)), kBadModel, "tensors, and the limit");
  EXPECT_EQ(Load(SmallLlama()).tensors.size(), 3U);
}

TEST_F(Gguf, WhatCannotRunIsDescribedAndThenRefusedByName) {
  const std::pair<GgufBuilder, std::string_view> cases[] = {
      {SmallLlama().Set("general.architecture", "gptj"), "\"gptj\""},
      {SmallLlama().SetTensor("output.weight", {1, 256}, 16, std::string(66, 'x')), "IQ2_XXS"},
      {SmallLlama().SetTensor("output.weight", {1, 32}, 31, std::string(18, 'x')), "Q4_0_4_4 (retired)"},
      {SmallLlama().SetTensor("output.weight", {1, 32}, 200, "x"), "GGUF type 200"},
      {SmallLlama().Set("llama.expert_count", 8U), "mixture of experts"},
      {SmallLlama().Set("llama.attention.causal", false), "attention.causal is false"},
      {SmallLlama().SetFloats("blk.0.attn_q_norm.weight", {4}, Counting(4)), "\"blk.0.attn_q_norm.weight\""},
      {SmallLlama().Set("llama.attention.head_count_kv", std::vector<int32_t>{2, 1}), "head_count_kv differs"},
      {SmallLlama().Set("llama.attention.value_length", 2U), "value_length is 2"},
      {SmallLlama().Set("llama.rope.dimension_count", 2U), "dimension_count is 2"},
      {SmallLlama().Set("llama.rope.scaling.type", "longrope"), "\"longrope\""},
      {SmallLlama().Set("llama.rope.scaling.attn_factor", 1.5F), "attn_factor"},
      {SmallLlama().Set("llama.rope.scale_linear", 2).SetFloats("rope_freqs.weight", {2}, {1, 2}), "beside"},
  };
  for (const auto& each : cases) {
    const auto files = Open(each.first.Bytes());
    EXPECT_EQ(files->Describe().Find("tensors")->AsArray("").size(), each.first.tensors.size());
    EXPECT_ERROR(files->ReadCheckpoint(), kUnsupported, each.second);
  }
}

TEST_F(Gguf, OtherToolsDialectsLoadAlike) {
  const Checkpoint usual = Load(SmallLlama());
  for (const uint32_t alignment : {1, 8, 24, 4096}) {
    GgufBuilder file = SmallLlama();
    file.version = 2;
    file.alignment = alignment;
    file.Set("general.alignment", alignment)
        .Set("llama.block_count", uint8_t{2})
        .Set("llama.context_length", int64_t{64})
        .Set("llama.feed_forward_length", std::vector<int32_t>{16, 16})
        .Set("llama.attention.layer_norm_rms_epsilon", 1e-5)
        .Set("llama.rope.freq_base", 10000)
        .Set("llama.rope.scaling.factor", 0.0F)
        .Set("llama.expert_count", 0U)
        .Set("llama.attention.sliding_window", 64U)
        .Set("split.count", uint16_t{0})
        .SetBytes("nested", BytesOf(9U) + BytesOf(9U) + BytesOf(uint64_t{1}) + BytesOf(0U) + BytesOf("ab"))
        .SetFloats("token_embd.weight", {1, 1, 3, 8}, Counting(24))
        .SetTensor("v.patch_embd.weight", {2, 1, 1, 2}, 26, std::string(16, 'x'))
        .SetFloats("mm.0.weight", {1}, {1});
    const Checkpoint other = Load(file);
    EXPECT_EQ(other.config.Dump(), usual.config.Dump());
    EXPECT_EQ(other.tensors.size(), usual.tensors.size());
    EXPECT_EQ(ReadFloats(other.tensors.at("token_embd.weight")), Counting(24));
  }
}

TEST_F(Gguf, RopeScalingsTakeTransformersKeys) {
  constexpr std::string_view kLinear = R"({"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0})";
  EXPECT_TRUE(HasMembers(RopeOf(SmallLlama().Set("llama.rope.scale_linear", 4.0F)), kLinear));
  GgufBuilder file = SmallLlama().Set("llama.rope.scaling.factor", 4.0F);
  EXPECT_TRUE(HasMembers(RopeOf(file), kLinear));
  EXPECT_EQ(*RopeOf(file.Set("llama.rope.scaling.type", "none")).Find("rope_type"), "default");

  file.Set("llama.rope.scaling.type", "yarn").Set("llama.rope.scaling.original_context_length", 16U);
  EXPECT_TRUE(HasMembers(RopeOf(file.Set("llama.rope.scaling.yarn_beta_fast", 8.0F)), R"({"rope_type": "yarn",
      "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 16, "beta_fast": 8.0})"));
  const Json stronger = RopeOf(file.Set("llama.rope.scaling.attn_factor", 2.0F));
  EXPECT_NEAR(stronger.Find("attention_factor")->AsNumber(""), 2 * (1 + 0.1 * std::log(4)), 1e-12);

  const Checkpoint divided = Load(SmallLlama().SetFloats("rope_freqs.weight", {2}, {1, 8}));
  EXPECT_TRUE(HasMembers(*divided.config.Find("rope_parameters"),
                         R"({"rope_type": "divisors", "rope_theta": 1e4, "divisors": [1.0, 8.0]})"));
  EXPECT_FALSE(divided.tensors.contains("rope_freqs.weight"));
}

TEST_F(Gguf, SplitFilesJoinAndAMissingOrWrongPartIsNamed) {
  GgufBuilder first = SmallLlama().Remove("output_norm.weight");
  first.Set("split.no", uint16_t{0}).Set("split.count", uint16_t{2}).Set("split.tensors.count", 3);
  GgufBuilder second;
  second.Set("split.no", uint16_t{1}).Set("split.count", uint16_t{2}).SetFloats("output_norm.weight", {8}, Counting(8));
  const std::string path = folder.Write("m-00001-of-00002.gguf", first.Bytes());
  EXPECT_ERROR(ModelFiles::Open(path), kNotFound, "m-00002-of-00002.gguf");
  EXPECT_ERROR(Open(first.Bytes()), kBadModel, "NAME-00001-of-00002.gguf");

  const std::string later = folder.Write("m-00002-of-00002.gguf", second.Bytes());
  EXPECT_EQ(ReadFloats(ModelFiles::Open(path)->ReadCheckpoint().tensors.at("output_norm.weight")), Counting(8));
  EXPECT_EQ(*ModelFiles::Open(path)->Describe().Find("files"), Json(Json::Array{path, later}));
  EXPECT_ERROR(ModelFiles::Open(later), kBadModel, "Give the first part, " + path);

  folder.Write("m-00002-of-00002.gguf", second.Remove("output_norm.weight").Bytes());
  EXPECT_ERROR(ModelFiles::Open(path), kBadModel, "hold 2 tensors, not the 3");
  folder.Write("m-00002-of-00002.gguf", first.Bytes());
  EXPECT_ERROR(ModelFiles::Open(path), kBadModel, "not part 2 of 2");
}

TEST_F(Gguf, NamesTheSamplersThatAreNotApplied) {
  GgufBuilder file = BuildTinyModel({});
  file.Set("general.sampling.mirostat", 2U).Set("general.sampling.xtc_probability", 0.F);
  EXPECT_TRUE(HasMembers(Open(file.Bytes())->GenerationDefaults(),
                         R"({"eos_token_id": [263], "unapplied": ["general.sampling.mirostat"]})"));
}

TEST_F(Gguf, GivesTemplatesSamplingDefaultsAndASummary) {
  GgufBuilder file = BuildTinyModel({.temperature = 0.7F, .top_k = -1, .top_p = 0.9F, .repeat_penalty = 1.1F});
  file.Set("tokenizer.chat_template.tool_use", "T")
      .Set("tokenizer.chat_templates", std::vector<std::string>{"tool_use"});
  file.Set("tokenizer.ggml.eot_token_id", 5U).Set("tokenizer.ggml.eom_token_id", ~0U);
  const auto files = Open(file.Set("tokenizer.ggml.eos_token_ids", std::vector<int32_t>{5, 6}).Bytes());
  EXPECT_TRUE(HasMembers(files->GenerationDefaults(), R"({"temperature": 0.7, "top_k": 0, "top_p": 0.9,
      "repetition_penalty": 1.1, "eos_token_id": [263, 5, 6]})"));
  EXPECT_EQ(files->ChatTemplates(),
            (decltype(files->ChatTemplates()){{"default", std::string(kChatMlTemplate)}, {"tool_use", "T"}}));
  const Json description = files->Describe();
  constexpr int kParameters = 2 * 264 * 64 + 2 * (2 * 64 + 2 * 32 + 3 * 96 + 2) * 64 + 64;
  EXPECT_EQ(*description.Find("parameters"), kParameters);
  EXPECT_EQ(*description.Find("weight_bytes"), kParameters * 4);
  EXPECT_TRUE(HasMembers(*description.Find("metadata")->Find("tokenizer.ggml.token_type"),
                         R"({"count": 264, "first": [1, 1, 1, 1]})"));
}

TEST_F(Gguf, VocabularyOnlyFilesOpen) {
  const std::string data = LODGER_SOURCE_DIR "/../shared/data/vocab/";
  if (!StatusOf(data)) GTEST_SKIP() << data << " is absent";
  const std::pair<std::string, size_t> cases[] = {{"gpt-2", 50257}, {"llama-spm", 32000}, {"bert-bge", 30522}};
  for (const auto& [name, size] : cases) {
    const auto files = ModelFiles::Open(Concat(data, "ggml-vocab-", name, ".gguf"));
    EXPECT_EQ(files->metadata()->Strings("tokenizer.ggml.tokens")->size(), size);
    EXPECT_ERROR(files->ReadCheckpoint(), kBadModel, "holds no weights");
  }
}

}  // namespace
}  // namespace lodger::testing
