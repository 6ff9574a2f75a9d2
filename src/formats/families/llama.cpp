// Llama and Mistral, and SmolLM3, whose files are Llama's.
#include "formats/checkpoint_config.h"

namespace lodger {
namespace {

constexpr std::array<ModelType, 2> kLlamaTypes = {{
    {"llama", R"({"attention_bias": false, "mlp_bias": false})"},
    {"mistral", R"({"intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
                    "sliding_window": 4096})"},
}};
constexpr std::array kLlamaSettings = {kWindowSetting, kLayerTypesSetting};
constexpr std::array kLlamaModules = {ModuleName{"", "rope_freqs"}};

constexpr std::array kSmolLm3Types = {ModelType{"smollm3"}};
constexpr std::array kSmolLm3Settings = {Setting{"no_rope_layers"}, kLayerTypesSetting};

// In Transformers, the layers' types matter only to a Mistral that has a window.
void LlamaFromFolder(Settings& settings, TensorSet& /*tensors*/) {
  if (settings.Given("sliding_window") == nullptr) settings.Set("layer_types", nullptr);
}

void SmolLm3FromFolder(Settings& settings, TensorSet& /*tensors*/) {
  const int64_t layers = settings.Count("num_hidden_layers", kMaxLayerCount);
  std::vector<int64_t> marks = settings.Given("no_rope_layers") != nullptr
                                   ? settings.PerLayer("no_rope_layers", layers)
                                   : AllButEvery(settings.Count("no_rope_layer_interval"), layers);
  settings.Set("no_rope_layers", Json::Array(marks.begin(), marks.end()));
  if (settings.Given("layer_types") != nullptr) return;
  const bool slides = settings.Flag("use_sliding_window") && settings.Given("sliding_window") != nullptr;
  for (int64_t& mark : marks) mark = slides && mark == 0 ? 1 : 0;
  settings.Set("layer_types", LayerTypes(marks, kSlidingLayer));
}

void SmolLm3FromGguf(const Settings& keys, const TensorSet& /*tensors*/, Json& config) {
  const std::vector<int64_t> has_rope = AllButEvery(4, keys.Count("block_count", kMaxLayerCount));
  config.Set("no_rope_layers", Json::Array(has_rope.begin(), has_rope.end()));
}

}  // namespace

constexpr Architecture kLlamaFiles = {
    .gguf_name = "llama",
    .model_types = kLlamaTypes,
    .defaults = R"({"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "vocab_size": 32000,
                    "num_attention_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
                    "hidden_act": "silu", "rope_theta": 10000.0})",
    .settings = kLlamaSettings,
    .modules = kLlamaModules,
    .forgiving = true,
    .gguf_interleaves_qk = true,
    .gguf_has_any_bias = true,
    .from_folder = LlamaFromFolder,
};

constexpr Architecture kSmolLm3Files = {
    .gguf_name = "smollm3",
    .model_types = kSmolLm3Types,
    .defaults = R"({"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36, "vocab_size": 128256,
                    "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 32768,
                    "rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 2000000.0, "sliding_window": null,
                    "no_rope_layer_interval": 4, "attention_bias": false, "mlp_bias": false,
                    "tie_word_embeddings": true})",
    .settings = kSmolLm3Settings,
    .gguf_interleaves_qk = true,
    .from_folder = SmolLm3FromFolder,
    .from_gguf = SmolLm3FromGguf,
};

}  // namespace lodger
