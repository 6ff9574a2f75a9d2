#include "faults/models.h"

#include <unistd.h>

#include <map>
#include <random>
#include <vector>

#include "base/utf8.h"
#include "faults/trial.h"
#include "support/gguf_builder.h"
#include "support/testing.h"

namespace lodger::faults {
namespace {

constexpr int64_t kWidth = 32;
constexpr int64_t kVocabulary = 259;

using Shapes = std::map<std::string, std::vector<int64_t>>;

constexpr std::string_view kSizes = R"("hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1,
    "num_key_value_heads": 1, "head_dim": 32, "vocab_size": 259, "max_position_embeddings": 512,
    "tie_word_embeddings": true, "eos_token_id": 258)";

constexpr std::string_view kTemplate =
    "{% if tools %}<tool_call>{{ tools | tojson }}</tool_call>{% endif %}"
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content | trim }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

std::string TokenizerJson() {
  Json::Object vocabulary;
  // Byte-level BPE spells a printable byte as itself, and the others, in order, from U+0100 on.
  char32_t next_stand_in = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    AppendUtf8(vocabulary.emplace_back("", vocabulary.size()).first, printable ? byte : next_stand_in++);
  }
  vocabulary.emplace_back("in", 256);
  return Concat(R"({"model": {"type": "BPE", "merges": ["i n"], "vocab": )", Json(vocabulary).Dump(), R"(},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, "decoder": {"type": "ByteLevel"},
      "added_tokens": [{"id": 257, "content": "<|im_start|>", "special": true},
                       {"id": 258, "content": "<|im_end|>", "special": true}]})");
}

std::string RandomSafetensors(const Shapes& shapes) {
  std::mt19937 random(1);
  Json header;
  std::string data;
  for (const auto& [name, shape] : shapes) {
    const size_t start = data.size();
    for (int64_t i = 0; i < shape.front() * (shape.size() > 1 ? shape.back() : 1); ++i) {
      data += testing::BytesOf(static_cast<float>(random() >> 8) * 0x1p-24F + (shape.size() > 1 ? -0.5F : 0.5F));
    }
    header.Set(name, Json::Object{{"dtype", "F32"},
                                  {"shape", Json::Array(shape.begin(), shape.end())},
                                  {"data_offsets", Json::Array{start, data.size()}}});
  }
  return testing::BytesOf(header.Dump()) + data;
}

// Norms are vectors, and all else is square.
void AddModules(Shapes& shapes, std::string_view prefix, std::initializer_list<std::string_view> modules) {
  for (const std::string_view module : modules) {
    shapes[Concat("model.", prefix, module, ".weight")].assign(module.ends_with("norm") ? 1 : 2, kWidth);
  }
}

Shapes Qwen3WithoutMlp() {
  Shapes shapes = {{"model.embed_tokens.weight", {kVocabulary, kWidth}}, {"model.norm.weight", {kWidth}}};
  AddModules(shapes, "layers.0.", {"input_layernorm", "post_attention_layernorm"});
  AddModules(shapes, "layers.0.self_attn.", {"q_norm", "k_norm", "q_proj", "k_proj", "v_proj", "o_proj"});
  return shapes;
}

std::string WriteAllButWeights(const testing::ScratchFolder& root, const std::string& name, std::string_view settings) {
  root.Write(name + "/config.json", Concat("{", kSizes, ", ", settings, "}"));
  root.Write(name + "/tokenizer.json", TokenizerJson());
  root.Write(name + "/tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  root.Write(name + "/generation_config.json", R"({"do_sample": true, "temperature": 1.5})");
  root.Write(name + "/chat_template.jinja", kTemplate);
  return root / name;
}

std::string WriteDense(const testing::ScratchFolder& root, const std::string& name) {
  Shapes shapes = Qwen3WithoutMlp();
  AddModules(shapes, "layers.0.mlp.", {"gate_proj", "up_proj", "down_proj"});
  root.Write(name + "/model.safetensors", RandomSafetensors(shapes));
  return WriteAllButWeights(root, name, R"("model_type": "qwen3", "num_hidden_layers": 1)");
}

std::string WriteExperts(const testing::ScratchFolder& root) {
  constexpr int kExperts = 3;
  Shapes shapes = Qwen3WithoutMlp();
  shapes["model.layers.0.mlp.gate.weight"] = {kExperts, kWidth};
  for (int expert = 0; expert < kExperts; ++expert) {
    AddModules(shapes, Concat("layers.0.mlp.experts.", expert, "."), {"gate_proj", "up_proj", "down_proj"});
  }
  root.Write("experts/model.safetensors", RandomSafetensors(shapes));
  return WriteAllButWeights(root, "experts", R"("model_type": "qwen3_moe", "num_hidden_layers": 1, "num_experts": 3,
      "num_experts_per_tok": 2, "moe_intermediate_size": 32, "use_sliding_window": true, "sliding_window": 16)");
}

std::string WriteHybrid(const testing::ScratchFolder& root) {
  Shapes first = {{"model.embed_tokens.weight", {kVocabulary, kWidth}},
                  {"model.layers.0.conv.in_proj.weight", {3 * kWidth, kWidth}},
                  {"model.layers.0.conv.conv.weight", {kWidth, 1, 3}}};
  AddModules(first, "", {"embedding_norm", "layers.0.conv.out_proj"});
  Shapes second;
  for (const char* layer : {"layers.0.", "layers.1."}) {
    AddModules(second, layer, {"operator_norm", "ffn_norm", "feed_forward.w1", "feed_forward.w2", "feed_forward.w3"});
  }
  AddModules(second, "layers.1.self_attn.", {"q_layernorm", "k_layernorm", "q_proj", "k_proj", "v_proj", "out_proj"});
  Json index;
  for (const auto& [file, shapes] : {std::pair("1.safetensors", first), std::pair("2.safetensors", second)}) {
    root.Write(Concat("hybrid/", file), RandomSafetensors(shapes));
    for (const auto& [name, shape] : shapes) index.Set(name, file);
  }
  root.Write("hybrid/model.safetensors.index.json", Concat(R"({"weight_map": )", index.Dump(), "}"));
  return WriteAllButWeights(root, "hybrid", R"("model_type": "lfm2", "num_hidden_layers": 2,
      "layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": false)");
}

TinyFiles WriteTinyFiles(const testing::ScratchFolder& root) {
  TinyFiles files = {.folder = WriteDense(root, "model"),
                     .gguf = root / "model.gguf",
                     .embedder = WriteDense(root, "embedder"),
                     .adapter = root / "adapter",
                     .hybrid = WriteHybrid(root),
                     .experts = WriteExperts(root)};
  root.Write("embedder/modules.json", R"([{"path": "", "type": "sentence_transformers.models.Transformer"},
                                          {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}])");
  root.Write("embedder/1_Pooling/config.json", R"({"word_embedding_dimension": 32, "pooling_mode_mean_tokens": true})");
  root.Write("adapter/adapter_config.json",
             R"({"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["up_proj"]})");
  const std::string module = "base_model.model.model.layers.0.mlp.up_proj";
  root.Write("adapter/adapter_model.safetensors",
             RandomSafetensors({{module + ".lora_A.weight", {2, kWidth}}, {module + ".lora_B.weight", {kWidth, 2}}}));

  Trace unused;
  Trial trial({}, unused, root.path());
  const lodger_model model = trial.Open(files.folder, "");
  trial.Call([&] { return LODGER(model_save)(model, files.gguf.data(), files.gguf.size()); });
  trial.Release(model);
  usleep(50'000);  // the cache of packed weights does not recognise a file that has only just changed
  return files;
}

}  // namespace

const TinyFiles& Tiny() {
  static const testing::ScratchFolder root;
  static const TinyFiles files = WriteTinyFiles(root);
  return files;
}

}  // namespace lodger::faults
