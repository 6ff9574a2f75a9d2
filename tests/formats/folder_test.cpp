#include "formats/folder_builder.h"
#include "formats/model_files.h"

namespace lodger::testing {
namespace {

using Templates = std::map<std::string, std::string, std::less<>>;

class Folder : public ::testing::Test {
 protected:
  std::unique_ptr<ModelFiles> Open() const { return ModelFiles::Open(folder.path()); }
  Checkpoint Load() const { return Open()->ReadCheckpoint(); }
  Checkpoint Load(std::string_view changes, const Shapes& tensors = SomeLlamaTensors()) const {
    WriteLlamaFolder(folder, changes, tensors);
    return Load();
  }

  ScratchFolder folder;
};

std::string NamesOf(const TensorSet& tensors) {
  std::string names;
  for (const auto& [name, tensor] : tensors) names += Concat(names.empty() ? "" : " ", tensor.name);
  return names;
}

TEST_F(Folder, FillsInTransformersDefaults) {
  Json config = Load(R"({"head_dim": null, "num_key_value_heads": null, "sliding_window": 4})").config;
  config.Set("rope_parameters", nullptr);
  EXPECT_TRUE(HasMembers(config, R"({"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1,
      "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 4, "vocab_size": 6, "rms_norm_eps": 1e-6,
      "max_position_embeddings": 2048, "hidden_act": "silu", "rope_parameters": null})"));
}

TEST_F(Folder, MistralHasASlidingWindowOnlyWhereItApplies) {
  const auto window = [&](std::string_view more) {
    const Json config = Load(Concat(R"({"model_type": "mistral", "num_key_value_heads": 1)", more, "}")).config;
    return config.Find("sliding_window") != nullptr ? config.Find("sliding_window")->Dump() : "none";
  };
  EXPECT_EQ(window(""), "4096");
  EXPECT_EQ(window(R"(, "sliding_window": 7)"), "7");
  EXPECT_EQ(window(R"(, "sliding_window": null)"), "none");
  EXPECT_EQ(window(R"(, "max_position_embeddings": 4096)"), "none");
  EXPECT_EQ(Load().architecture, "llama");
}

TEST_F(Folder, EverySpellingOfRopeGivesTheSameParameters) {
  constexpr std::string_view kLinear = R"({"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0})";
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"rope_scaling": null, "partial_rotary_factor": 1.0})", R"({"rope_type": "default", "rope_theta": 1e4})"},
      {R"({"rope_theta": 500, "rope_scaling": {"type": "linear", "factor": 2}})", kLinear},
      {R"({"rope_theta": 500.0, "rope_scaling": {"rope_type": "linear", "type": "yarn", "factor": 2.0}})", kLinear},
      {R"({"rope_theta": 9, "rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 500}})", kLinear},
      {R"({"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 500}, "rope_scaling": {}})", kLinear},
      {R"({"partial_rotary_factor": 0.5})",
       R"({"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5})"},
      {R"({"rope_scaling": {"type": "yarn", "factor": 4, "beta_fast": null, "mscale": 0.7}})",
       R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "mscale": 0.7,
           "original_max_position_embeddings": 2048})"},
  };
  for (const auto& [changes, expected] : cases) {
    EXPECT_TRUE(HasMembers(*Load(changes).config.Find("rope_parameters"), expected)) << changes;
  }
}

TEST_F(Folder, TensorsTakeGgufNamesAndUnusedOnesAreLeftOut) {
  Shapes shapes = SomeLlamaTensors();
  shapes["model.layers.0.self_attn.rotary_emb.inv_freq"] = {2};
  shapes["model.vision_tower.patch.weight"] = {2, 2, 2, 2};
  shapes["model.layers.12.mlp.down_proj.weight"] = {8, 16};
  const TensorSet tensors = Load("{}", shapes).tensors;
  EXPECT_EQ(NamesOf(tensors),
            "blk.0.attn_q.bias blk.0.attn_q.weight blk.0.attn_v.weight blk.12.ffn_down.weight output.weight "
            "output_norm.weight token_embd.weight");
  EXPECT_EQ(tensors.at("blk.12.ffn_down.weight").columns, 16);
  EXPECT_EQ(ReadFloats(tensors.at("blk.0.attn_q.weight")), Counting(64));
}

TEST_F(Folder, TiedEmbeddingsNeedEitherTensorAndUntiedOnesNeedBoth) {
  constexpr std::string_view kTied = R"({"tie_word_embeddings": true})";
  const Shapes::value_type head = {"lm_head.weight", {5, 8}};
  const Shapes::value_type embedding = {"model.embed_tokens.weight", {6, 8}};
  for (const Shapes& shapes : {Shapes{embedding}, Shapes{head}}) {
    const TensorSet tensors = Load(kTied, shapes).tensors;
    ASSERT_EQ(NamesOf(tensors), "token_embd.weight");
    EXPECT_EQ(tensors.begin()->second.rows, shapes.contains(embedding.first) ? 6 : 5);
  }
  EXPECT_EQ(Load(kTied, {head, embedding}).tensors.at("output.weight").rows, 5);
  EXPECT_ERROR(Load("{}", {embedding}), kBadModel, "lack lm_head.weight");
}

TEST_F(Folder, OddSettingsAreErrorsThatNameThem) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"num_attention_heads": 0})", "num_attention_heads is 0"},
      {R"({"num_hidden_layers": 1e9})", "num_hidden_layers is 1000000000"},
      {R"({"hidden_size": "8"})", "config.json: hidden_size must be a whole number"},
      {R"({"hidden_size": null})", "does not give hidden_size"},
      {R"({"rms_norm_eps": -1})", "rms_norm_eps is -1"},
      {R"({"rope_scaling": "linear"})", "rope_scaling must be an object"},
      {R"({"model_type": "smollm3", "rope_scaling": {"factor": 2}})", "no rope_type"},
      {R"({"rope_theta": null})", "does not give rope_theta"},
      {R"({"model_type": null})", "model_type"},
      {R"({"tie_word_embeddings": "no"})", "tie_word_embeddings must be"},
  };
  for (const auto& each : cases) EXPECT_ERROR(Load(each.first), kBadModel, each.second);
}

TEST_F(Folder, WhatCannotRunIsRefusedByName) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"model_type": "mixtral"})", "\"mixtral\""},
      {R"({"num_local_experts": 8})", "mixture of experts"},
      {R"({"quantization_config": {"quant_method": "gptq"}})", "\"gptq\""},
      {R"({"quantization": {"bits": 4}})", "quantised"},
      {R"({"rope_parameters": {"full_attention": {}}})", "\"full_attention\""},
  };
  for (const auto& each : cases) EXPECT_ERROR(Load(each.first), kUnsupported, each.second);
  EXPECT_ERROR(Load("{}", {{"model.layers.0.self_attn.q_norm.weight", {4}}}), kUnsupported, "self_attn.q_norm.weight");
  folder.Write("model.safetensors", SafetensorsBytes(SomeLlamaTensors(), "F8_E4M3"));
  EXPECT_EQ(*Open()->Describe().Find("parameters"), 240);
  EXPECT_ERROR(Load(), kUnsupported, "as F8_E4M3");
}

TEST_F(Folder, WeightsCutAnywhereSaySoAndLeaveTheRestReadable) {
  WriteLlamaFolder(folder);
  const std::string bytes = SafetensorsBytes({{"lm_head.weight", {2, 8}}, {"model.norm.weight", {8}}});
  for (size_t size = 0; size < bytes.size(); ++size) {
    folder.Write("model.safetensors", bytes.substr(0, size));
    const auto files = Open();
    EXPECT_ERROR(files->ReadCheckpoint(), kBadModel, "model.safetensors is cut short") << size;
  }
  EXPECT_EQ(*Open()->Describe().Find("architecture"), "llama");
}

TEST_F(Folder, WeightsThatTheSystemRefusesLeaveTheRestReadableAndAreTriedAgain) {
  WriteLlamaFolder(folder);
  folder.Write("tokenizer.json", "[1]");
  const std::string weights = folder / "model.safetensors";
  std::filesystem::rename(weights, folder / "aside");
  std::filesystem::create_directory(weights);
  const auto files = Open();
  EXPECT_EQ(files->ReadJson("tokenizer.json").Dump(), "[1]");
  EXPECT_EQ(*files->Describe().Find("architecture"), "llama");
  EXPECT_ERROR(files->ReadCheckpoint(), kIo, "model.safetensors");

  std::filesystem::remove(weights);
  std::filesystem::rename(folder / "aside", weights);
  EXPECT_EQ(files->ReadCheckpoint().tensors.size(), 6U);
  EXPECT_EQ(files->Describe().Find("tensors")->AsArray("").size(), 6U);
}

TEST_F(Folder, DamagedSafetensorsAreErrorsThatNameTheCause) {
  WriteLlamaFolder(folder);
  const auto with = [](std::string_view entry) {
    return BytesOf(Concat("{\"w\": ", entry, "}")) + std::string(64, 'x');
  };
  const std::pair<std::string, std::string_view> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"<!doctype html>", "HTML page"},
      {"Invalid username or password.", "not a safetensors file"},
      {BytesOf("{\"w\": "), "The header of"},
      {BytesOf("[]"), "must be an object"},
      {with("3"), "has no dtype"},
      {with(R"({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]})"), "4 bytes for 2 weights"},
      {with(R"({"dtype": "F32", "shape": [-1, -1], "data_offsets": [0, 4]})"), "impossible shape"},
      {with(R"({"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]})"), "impossible shape"},
      {with(R"({"dtype": "F32", "shape": [1], "data_offsets": [-4, 0]})"), "impossible data_offsets"},
      {with(R"({"dtype": "F32", "shape": [1], "data_offsets": [0]})"), "two data_offsets"},
  };
  for (const auto& each : cases) {
    folder.Write("model.safetensors", each.first);
    EXPECT_ERROR(Load(), kBadModel, each.second);
  }
}

TEST_F(Folder, ShardsJoinAndAMissingOrStrayOneIsNamed) {
  WriteLlamaFolder(folder, "{}", {});
  const auto index = [&](const std::string& second) {
    folder.Write("model.safetensors.index.json", Concat(R"({"weight_map": {"lm_head.weight": "1.safetensors",
        "model.norm.weight": )",
                                                        Json(second).Dump(), "}}"));
  };
  index("2.safetensors");
  folder.Write("1.safetensors", SafetensorsBytes({{"lm_head.weight", {6, 8}}}));
  EXPECT_ERROR(Load(), kNotFound, "\"2.safetensors\" is missing");
  folder.Write("2.safetensors", SafetensorsBytes({{"model.norm.weight", {8}}}));
  EXPECT_EQ(NamesOf(Load().tensors), "output.weight output_norm.weight");
  for (const std::string& name :
       {folder / "2.safetensors", Concat("../2.safetensors"), Concat("a/../../2"), Concat("..\\2")}) {
    index(name);
    EXPECT_ERROR(Load(), kBadModel, "outside the model's folder");
  }
}

TEST_F(Folder, AHubSnapshotOfLinksLoadsAndABrokenLinkIsNamed) {
  WriteLlamaFolder(folder);
  const std::string snapshot = folder / "models--owner--Small-1B/snapshots/0a1b/";
  std::filesystem::create_directories(snapshot);
  for (const std::string name : {"config.json", "model.safetensors", "tokenizer.json"}) {
    std::filesystem::create_symlink("../../../" + name, snapshot + name);
  }
  const auto files = ModelFiles::Open(snapshot);
  EXPECT_EQ(files->ReadCheckpoint().tensors.size(), 6U);
  EXPECT_EQ(*files->Describe().Find("name"), "Small-1B");
  EXPECT_TRUE(files->ReadJson("absent.json").is_null());
  EXPECT_ERROR(files->ReadJson("tokenizer.json"), kNotFound, "link to a file that is missing");
}

TEST_F(Folder, NamesWhatAFolderHoldsInstead) {
  EXPECT_ERROR(Open(), kBadModel, "not a model's folder");
  folder.Write("lora/adapter_config.json", "{}");
  folder.Write("lora/tokenizer.json", "{}");
  EXPECT_ERROR(ModelFiles::Open(folder / "lora"), kBadModel, "LoRA adapter");
  folder.Write("gguf/config.json", "{}");
  folder.Write("gguf/m-Q8_0.gguf", "GGUF");
  EXPECT_ERROR(ModelFiles::Open(folder / "gguf"), kBadModel, "such as \"m-Q8_0.gguf\"");
  folder.Write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_ERROR(Open()->ReadJson("tokenizer.json"), kBadModel, "Git LFS pointer");
  EXPECT_ERROR(Load(), kNotFound, "no config.json");
  EXPECT_ERROR(Load("{}", {}), kNotFound, "holds no weights");
  folder.Write("pytorch_model.bin", "PK");
  EXPECT_ERROR(Load(), kUnsupported, "pytorch_model.bin");
  folder.Write("model-00001-of-00002.safetensors", "");
  EXPECT_ERROR(Load(), kNotFound, "model.safetensors.index.json");
}

TEST_F(Folder, SettingsAreReadAsPeopleAndPythonSaveThem) {
  const std::string text = "{\r\n\"a\": \"NaN \\\" Infinity\", \"b\": [NaN, -Infinity]}\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : text) utf16 += {letter, '\0'};
  for (const std::string& bytes : {text, "\xef\xbb\xbf" + text, utf16}) {
    folder.Write("config.json", bytes);
    EXPECT_EQ(*Open()->Describe().Find("metadata"), J(R"({"a": "NaN \" Infinity", "b": ["NaN", "-Infinity"]})"));
    folder.Write("tokenizer_config.json", bytes);
    EXPECT_EQ(*Open()->ReadJson("tokenizer_config.json").Find("b"), J(R"(["NaN", "-Infinity"])"));
  }
  folder.Write("generation_config.json", R"({"temperature": NaN})");
  EXPECT_ERROR(Open()->GenerationDefaults(), kBadModel, "temperature must be a number");
  for (const std::string_view bytes : {"{\"a\": 1", "{\"a\": \"\xe9\"}", "[]", ""}) {
    folder.Write("config.json", bytes);
    EXPECT_ERROR(Open(), kBadModel, "config.json");
  }
}

TEST_F(Folder, TheTokenizersSettingsAreReadOnceAndWithoutTheirListOfTokens) {
  WriteLlamaFolder(folder);
  folder.Write("tokenizer_config.json", R"({"chat_template": "a", "added_tokens_decoder": {"0": {"content": "b"}}})");
  const auto files = Open();
  EXPECT_EQ(files->ChatTemplates(), (Templates{{"default", "a"}}));
  folder.Write("tokenizer_config.json", "no longer JSON");
  EXPECT_EQ(files->ReadJson("tokenizer_config.json"), J(R"({"chat_template": "a", "added_tokens_decoder": {}})"));
}

TEST_F(Folder, ChatTemplatesComeFromTheFileThatTransformersPrefers) {
  WriteLlamaFolder(folder);
  EXPECT_EQ(Open()->ChatTemplates(), Templates{});
  folder.Write("tokenizer_config.json", R"({"chat_template": null})");
  folder.Write("chat_template.json", R"({"chat_template": "old"})");
  EXPECT_EQ(Open()->ChatTemplates(), (Templates{{"default", "old"}}));
  folder.Write("tokenizer_config.json", R"({"chat_template": [{"name": "rag"}]})");
  EXPECT_ERROR(Open()->ChatTemplates(), kBadModel, "tokenizer_config.json: each entry");
  folder.Write("tokenizer_config.json",
               R"({"chat_template": [{"name": "default", "template": "D"}, {"name": "rag", "template": "R"}]})");
  EXPECT_EQ(Open()->ChatTemplates(), (Templates{{"default", "D"}, {"rag", "R"}}));
  folder.Write("chat_template.jinja", "\xef\xbb\xbfnew\r\nline");
  folder.Write("additional_chat_templates/tool_use.jinja", "T");
  EXPECT_EQ(Open()->ChatTemplates(), (Templates{{"default", "new\nline"}, {"tool_use", "T"}}));
}

TEST_F(Folder, GenerationDefaultsJoinTheEndTokensOfBothFiles) {
  WriteLlamaFolder(folder, R"({"eos_token_id": 2})");
  EXPECT_TRUE(HasMembers(Open()->GenerationDefaults(), R"({"eos_token_id": [2]})"));
  folder.Write("generation_config.json", R"({"do_sample": true, "temperature": 1, "top_k": 20.0, "top_p": null,
                                             "eos_token_id": [4, 3, 4], "max_length": 9})");
  EXPECT_TRUE(HasMembers(Open()->GenerationDefaults(),
                         R"({"do_sample": true, "temperature": 1.0, "top_k": 20, "eos_token_id": [4, 3, 2]})"));
  folder.Write("generation_config.json", R"({"temperature": "hot"})");
  EXPECT_ERROR(Open()->GenerationDefaults(), kBadModel, "generation_config.json: temperature must be a number");
}

}  // namespace
}  // namespace lodger::testing
