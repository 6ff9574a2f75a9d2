#include "formats/gguf_writer.h"

#include "formats/folder_builder.h"
#include "support/tiny_model.h"

namespace lodger::testing {
namespace {

constexpr std::string_view kTokenizer =
    R"({"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": ["a", "b", "c", "d"],
    "tokenizer.ggml.scores": [0, -1, -2, -3], "tokenizer.ggml.token_type": [1, 1, 1, 3],
    "tokenizer.ggml.eos_token_id": 3, "tokenizer.ggml.add_bos_token": false})";

class GgufWriter : public ::testing::Test {
 protected:
  std::unique_ptr<ModelFiles> Save(const ModelFiles& files, const Checkpoint& checkpoint, int threads = 2) {
    SaveGguf(files, checkpoint, J(kTokenizer), 7, path, threads, progress);
    return ModelFiles::Open(path);
  }
  std::unique_ptr<ModelFiles> Convert(std::string_view changes = "{}") {
    WriteLlamaFolder(source, changes);
    const auto files = ModelFiles::Open(source.path());
    return Save(*files, files->ReadCheckpoint());
  }
  Json RopeAfter(std::string_view scaling) {
    return *Convert(Concat("{\"rope_scaling\": ", scaling, "}"))->ReadCheckpoint().config.Find("rope_parameters");
  }

  ScratchFolder source;
  ScratchFolder target;
  std::string path = target / "out.gguf";
  Progress progress;
};

TEST_F(GgufWriter, AFolderComesBackWithTheSameSettingsAndWeights) {
  const Checkpoint saved = Convert(R"({"model_type": "mistral", "num_key_value_heads": 2, "hidden_act": "swish",
      "rope_theta": 5e5, "rope_scaling": {"type": "linear", "factor": 2.5}})")
                               ->ReadCheckpoint();
  const Checkpoint original = ModelFiles::Open(source.path())->ReadCheckpoint();
  ASSERT_EQ(saved.config.AsObject("").size(), original.config.AsObject("").size());
  for (const auto& [key, value] : original.config.AsObject("")) {
    const Json& copy = *saved.config.Find(key);
    EXPECT_TRUE(value.is_object() ? static_cast<bool>(HasMembers(copy, value.Dump())) : copy == value) << key;
  }
  ASSERT_EQ(saved.tensors.size(), original.tensors.size());
  for (const auto& [name, tensor] : original.tensors) EXPECT_EQ(ReadFloats(saved.tensors.at(name)), ReadFloats(tensor));
  Tensor as_stored = saved.tensors.at("blk.0.attn_q.bias");
  as_stored.interleaved_head_size = 0;
  EXPECT_EQ(ReadFloats(as_stored), (std::vector<float>{0, 2, 1, 3, 4, 6, 5, 7}));
  EXPECT_EQ(progress.fraction(), 1);
}

TEST_F(GgufWriter, KeepsTemplatesSamplingAndEveryEndTokenAndPadsTheVocabulary) {
  source.Write("chat_template.jinja", "D");
  source.Write("additional_chat_templates/tool_use.jinja", "T");
  source.Write("generation_config.json", R"({"temperature": 0.6, "top_k": 20, "eos_token_id": [0, 3, 1, 2, 99]})");
  const auto saved = Convert();
  EXPECT_EQ(saved->ChatTemplates(), (decltype(saved->ChatTemplates()){{"default", "D"}, {"tool_use", "T"}}));
  EXPECT_TRUE(
      HasMembers(saved->GenerationDefaults(), R"({"temperature": 0.6, "top_k": 20, "eos_token_id": [3, 0, 1, 2]})"));
  const Metadata& metadata = *saved->metadata();
  EXPECT_EQ(metadata.Integer("tokenizer.ggml.eot_token_id"), 0);
  EXPECT_EQ(metadata.Strings("tokenizer.ggml.tokens"),
            (std::vector<std::string_view>{"a", "b", "c", "d", "[PAD4]", "[PAD5]"}));
  EXPECT_EQ(metadata.Integers("tokenizer.ggml.token_type"), (std::vector<int64_t>{1, 1, 1, 3, 5, 5}));
  EXPECT_ERROR(metadata.Integers("tokenizer.ggml.scores"), kBadModel, "an array of real numbers");

  source.Write("generation_config.json", R"({"do_sample": false, "temperature": 0.6})");
  EXPECT_EQ(*Convert()->GenerationDefaults().Find("temperature"), 0.0);
}

TEST_F(GgufWriter, Llama3ScalingBecomesDivisorsAndYarnKeepsItsStrength) {
  // The two pairs have periods of 2 pi and 200 pi, so over 1,024 positions the second turns 1.63 times.
  const Json llama3 = RopeAfter(R"({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                                    "original_max_position_embeddings": 1024})");
  const Json::Array& divisors = llama3.Find("divisors")->AsArray("");
  const double kept = (1024 / (200 * std::acos(-1)) - 1) / 3;
  ASSERT_EQ(divisors.size(), 2U);
  EXPECT_EQ(divisors[0], 1.0);
  EXPECT_NEAR(divisors[1].AsNumber(""), 1 / (kept + (1 - kept) / 8), 1e-6);

  EXPECT_TRUE(HasMembers(
      RopeAfter(R"({"type": "yarn", "original_max_position_embeddings": 512})"),
      R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 512})"));
  const Json yarn = RopeAfter(R"({"type": "yarn", "factor": 4, "attention_factor": 1.5})");
  EXPECT_NEAR(yarn.Find("attention_factor")->AsNumber(""), 1.5, 1e-6);
}

TEST_F(GgufWriter, WhatGgufCannotExpressIsRefusedByNameAndLeavesNoFile) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"hidden_act": "gelu"})", "\"gelu\""},
      {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "\"dynamic\""},
      {R"({"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": 16}})", "beta_fast"},
      {R"({"rope_scaling": {"type": "yarn", "factor": 2, "truncate": false}})", "truncate"},
      {R"({"vocab_size": 3})", "on a model of 3"},
  };
  for (const auto& each : cases) EXPECT_ERROR(Convert(each.first), kUnsupported, each.second);
  EXPECT_TRUE(ListFolder(target.path()).empty());
}

TEST_F(GgufWriter, AGgufKeepsItsMetadataAndGivesTheSameBytesOnAnyThreads) {
  GgufBuilder builder = BuildTinyModel({.half = true});
  builder.alignment = 64;
  builder.Set("general.alignment", 64U).Set("general.file_type", 1U).Set("split.count", 0).Set("mine", int16_t{-7});
  builder.SetFloats("rope_freqs.weight", {16}, std::vector<float>(16, 2));
  builder.SetTensor("output_norm.weight", {64}, 1, BytesOfEach(std::vector<uint16_t>(64, 0x3c00)));
  builder.SetFloats("blk.0.attn_q.weight", {8224, 64}, Counting(8224 * 64));  // longer than one thread's slice
  const auto files = ModelFiles::Open(source.Write("in.gguf", builder.Bytes()));
  Checkpoint checkpoint = files->ReadCheckpoint();
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.rows > 1 && name != "output.weight") tensor.type = WeightType::kQ8_0;
  }

  const auto saved = Save(*files, checkpoint, 1);
  const Metadata& metadata = *saved->metadata();
  EXPECT_EQ(metadata.Integer("mine"), -7);
  EXPECT_EQ(metadata.Integer("general.file_type"), 7);
  EXPECT_EQ(metadata.String("tokenizer.ggml.model"), "gpt2");
  EXPECT_FALSE(metadata.Has("split.count"));
  const Checkpoint reread = saved->ReadCheckpoint();
  EXPECT_EQ(reread.config.Dump(), checkpoint.config.Dump());
  for (const auto& [name, tensor] : checkpoint.tensors) {
    EXPECT_EQ(reread.tensors.at(name).stored_type, tensor.rows == 1 ? WeightType::kF32 : tensor.type) << name;
    EXPECT_TRUE(ReadFloats(reread.tensors.at(name)) == ReadFloats(tensor)) << name;
  }

  const std::string on_one_thread = ReadFile(path, 1 << 24);
  Save(*files, checkpoint, 3);
  EXPECT_TRUE(ReadFile(path, 1 << 24) == on_one_thread);
}

TEST_F(GgufWriter, AWeightThatWouldNotBeFiniteIsNamedAndLeavesNoFile) {
  const auto save = [&](const std::string& name, const std::vector<uint64_t>& shape, float last, WeightType type) {
    std::vector<float> weights(shape.size() == 1 ? 64 : 3 * 64, 1);
    weights.back() = last;
    const auto files = ModelFiles::Open(source.Write(name, BuildTinyModel().SetFloats(name, shape, weights).Bytes()));
    Checkpoint checkpoint = files->ReadCheckpoint();
    checkpoint.tensors.at(name).type = type;
    Save(*files, checkpoint);
  };
  for (const WeightType type : {WeightType::kF32, WeightType::kF16, WeightType::kQ8_0, WeightType::kQ4_0}) {
    for (const float weight : {NAN, -INFINITY, type == WeightType::kF32 ? INFINITY : 1e30F}) {
      EXPECT_ERROR(save("output.weight", {3, 64}, weight, type), kBadModel, "Row 2 of tensor \"output.weight\"");
    }
  }
  EXPECT_ERROR(save("output_norm.weight", {64}, NAN, WeightType::kF32), kBadModel, "output_norm.weight");
  EXPECT_TRUE(ListFolder(target.path()).empty());
}

TEST_F(GgufWriter, NeitherACancellationNorAWrongPathHarmsAFile) {
  const std::string input = WriteTinyModel(source);
  const auto files = ModelFiles::Open(input);
  const Checkpoint checkpoint = files->ReadCheckpoint();
  EXPECT_ERROR(SaveGguf(*files, checkpoint, {}, 0, input, 1, progress), kInvalidArgument, "weights being read");
  EXPECT_ERROR(SaveGguf(*files, checkpoint, {}, 0, target.path(), 1, progress), kInvalidArgument, "regular file");
  EXPECT_ERROR(SaveGguf(*files, checkpoint, {}, 0, target / "no/out.gguf", 1, progress), kNotFound, "no/out.gguf");
  target.Write("out.gguf", "before");
  progress.Cancel();
  EXPECT_ERROR(Save(*files, checkpoint), kCancelled, "cancelled");
  EXPECT_EQ(ListFolder(target.path()), std::vector<std::string>{"out.gguf"});
  EXPECT_EQ(ReadFile(path, 100), "before");
}

}  // namespace
}  // namespace lodger::testing
