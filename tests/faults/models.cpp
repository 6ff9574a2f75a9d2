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

constexpr std::string_view kConfig = R"({"model_type": "qwen3", "hidden_size": 32, "intermediate_size": 32,
    "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32, "vocab_size": 259,
    "max_position_embeddings": 512, "tie_word_embeddings": true, "eos_token_id": 258})";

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

std::string RandomSafetensors(const std::map<std::string, std::vector<int64_t>>& shapes) {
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

std::string WriteFolder(const testing::ScratchFolder& root, const std::string& name) {
  std::map<std::string, std::vector<int64_t>> shapes = {{"model.embed_tokens.weight", {kVocabulary, kWidth}},
                                                        {"model.norm.weight", {kWidth}}};
  for (const char* norm : {"input_layernorm", "post_attention_layernorm", "self_attn.q_norm", "self_attn.k_norm"}) {
    shapes[Concat("model.layers.0.", norm, ".weight")] = {kWidth};
  }
  for (const char* matrix :
       {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"}) {
    shapes[Concat("model.layers.0.", matrix, "_proj.weight")] = {kWidth, kWidth};
  }
  root.Write(name + "/model.safetensors", RandomSafetensors(shapes));
  root.Write(name + "/config.json", kConfig);
  root.Write(name + "/tokenizer.json", TokenizerJson());
  root.Write(name + "/tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  root.Write(name + "/generation_config.json", R"({"do_sample": true, "temperature": 1.5})");
  root.Write(name + "/chat_template.jinja", kTemplate);
  return root / name;
}

TinyFiles WriteTinyFiles(const testing::ScratchFolder& root) {
  TinyFiles files = {WriteFolder(root, "model"), root / "model.gguf", WriteFolder(root, "embedder"), root / "adapter"};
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
