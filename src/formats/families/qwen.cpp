// Qwen2 and 2.5, Qwen3, and Qwen3-MoE.
#include <algorithm>

#include "formats/checkpoint_config.h"
#include "formats/diagnosis.h"
#include "formats/gguf_keys.h"

namespace lodger {
namespace {

constexpr std::string_view kQwenDefaults = R"({
    "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32, "vocab_size": 151936,
    "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "hidden_act": "silu", "rope_theta": 10000.0, "sliding_window": 4096, "max_window_layers": 28})";
constexpr std::string_view kQwen2VlDefaults = R"({"rope_theta": 1000000.0, "rms_norm_eps": 1e-5})";
constexpr std::string_view kQwen3Defaults = R"({"head_dim": 128, "attention_bias": false})";
constexpr std::string_view kQwen3VlDefaults = R"({"head_dim": 128, "attention_bias": false, "rope_theta": 500000.0})";

constexpr std::array<ModelType, 5> kQwen2Types = {{
    {"qwen2"},
    {"qwen2_vl", kQwen2VlDefaults, true},
    {"qwen2_vl_text", kQwen2VlDefaults},
    {"qwen2_5_vl", kQwen2VlDefaults, true},
    {"qwen2_5_vl_text", kQwen2VlDefaults},
}};
constexpr std::array<ModelType, 3> kQwen3Types = {{
    {"qwen3", kQwen3Defaults},
    {"qwen3_vl", kQwen3VlDefaults, true},
    {"qwen3_vl_text", kQwen3VlDefaults},
}};
constexpr std::array kQwen3MoeTypes = {ModelType{"qwen3_moe", R"({
    "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24, "num_key_value_heads": 4,
    "attention_bias": false, "decoder_sparse_step": 1, "moe_intermediate_size": 768, "num_experts": 128,
    "num_experts_per_tok": 8})"}};

constexpr std::array kQwenSettings = {kLayerTypesSetting};
constexpr std::array<Setting, 5> kQwen3MoeSettings = {{
    {"num_experts", "expert_count"},
    {"num_experts_per_tok", "expert_used_count"},
    {"moe_intermediate_size", "expert_feed_forward_length"},
    {"norm_topk_prob"},
    {"mlp_only_layers"},
}};

// Qwen3 has the first two of these.
constexpr std::array<ModuleName, 10> kQwenModules = {{
    {"layers.#.self_attn.q_norm", "blk.#.attn_q_norm"},
    {"layers.#.self_attn.k_norm", "blk.#.attn_k_norm"},
    {"layers.#.mlp.gate", "blk.#.ffn_gate_inp"},
    {"layers.#.mlp.experts.#.gate_proj", "blk.#.ffn_gate.#"},
    {"layers.#.mlp.experts.#.up_proj", "blk.#.ffn_up.#"},
    {"layers.#.mlp.experts.#.down_proj", "blk.#.ffn_down.#"},
    {"layers.#.mlp.experts.gate_up_proj", "blk.#.ffn_gate_up_exps.weight", ModuleName::kExpertStack},
    {"layers.#.mlp.experts.down_proj", "blk.#.ffn_down_exps.weight", ModuleName::kExpertStack},
    // Never the first match for a folder, so it only tells which tensor a folder lacks.
    {"layers.#.mlp.experts.gate_up_proj", "blk.#.ffn_gate_exps.weight", ModuleName::kExpertStack},
    {"", "blk.#.ffn_up_exps", ModuleName::kExpertStack},
}};
constexpr std::array<std::string_view, 3> kQwen2Biased = {"attn_q", "attn_k", "attn_v"};

void ReadQwenAttention(Settings& settings) {
  // Transformers lacks dual chunk attention too. Within one chunk it is plain attention, so that is the trained length.
  if (const Json* given = settings.Given("dual_chunk_attention_config")) {
    const Settings chunks(*given, settings.source(), "dual_chunk_attention_config.");
    const int64_t size = chunks.Count("chunk_size");
    const int64_t plain = size - chunks.Count("local_size", size - 1);
    settings.Set("max_position_embeddings", std::min(plain, settings.Count("max_position_embeddings")));
  }
  if (!settings.Flag("use_sliding_window")) settings.Set("sliding_window", nullptr);
}

// If the window is on, it applies from layer max_window_layers on.
void QwenFromFolder(Settings& settings, TensorSet& /*tensors*/) {
  ReadQwenAttention(settings);
  if (settings.Given("sliding_window") == nullptr || settings.Given("layer_types") != nullptr) return;
  std::vector<int64_t> slides(settings.Count("num_hidden_layers", kMaxLayerCount), 1);
  const int64_t first = settings.Integer("max_window_layers").value_or(0);
  std::fill_n(slides.begin(), std::clamp<int64_t>(first, 0, std::ssize(slides)), 0);
  settings.Set("layer_types", LayerTypes(slides, kSlidingLayer));
}

// A family takes a layer without a first expert for one whose experts are stacked, and would name the stack.
void RequireFirstExperts(const TensorSet& tensors, std::string_view source) {
  for (const auto& [name, tensor] : tensors) {
    if (!RoleOf(name).ends_with(".1")) continue;
    const std::string first = name.substr(0, name.rfind(".1.")) + ".0.weight";
    if (!tensors.contains(first)) FailDamaged(source, "its weights lack the tensor " + first);
  }
}

void Qwen3MoeFromFolder(Settings& settings, TensorSet& tensors) {
  RequireFirstExperts(tensors, FolderOf(settings.source()));
  ReadQwenAttention(settings);
  const int64_t layers = settings.Count("num_hidden_layers", kMaxLayerCount);
  std::vector<int64_t> is_dense = AllButEvery(settings.Count("decoder_sparse_step"), layers);
  for (const int64_t layer : settings.LayerNumbers("mlp_only_layers", layers)) is_dense[layer] = 1;
  Json::Array dense;
  for (int64_t i = 0; i < layers; ++i) {
    if (is_dense[i] != 0) dense.emplace_back(i);
  }
  settings.Set("mlp_only_layers", std::move(dense));
}

void Qwen3MoeFromGguf(const Settings& keys, const TensorSet& tensors, Json& config) {
  const int64_t layers = keys.Count("block_count", kMaxLayerCount);
  Json::Array dense;
  for (int64_t i = 0; i < layers; ++i) {
    if (tensors.contains(Concat("blk.", i, ".ffn_down.weight"))) dense.emplace_back(i);
  }
  config.Set("mlp_only_layers", std::move(dense));
  if (keys.Integer("expert_feed_forward_length").value_or(0) == 0) {
    config.Set("moe_intermediate_size", keys.Count("feed_forward_length") / keys.Count("expert_used_count"));
  }
}

void Qwen3MoeToGguf(Settings& config, Json& /*keys*/) {
  if (!SameSetting(config.ValueOr("mlp_only_layers"), nullptr)) {
    FailToExpress("layers without experts (mlp_only_layers, decoder_sparse_step)");
  }
}

}  // namespace

constexpr Architecture kQwen2Files = {
    .gguf_name = "qwen2",
    .model_types = kQwen2Types,
    .defaults = kQwenDefaults,
    .gguf_alias = "qwen2vl",
    .settings = kQwenSettings,
    .biased = kQwen2Biased,
    .from_folder = QwenFromFolder,
    .to_gguf = RefuseOwnHeadSize,
};

constexpr Architecture kQwen3Files = {
    .gguf_name = "qwen3",
    .model_types = kQwen3Types,
    .defaults = kQwenDefaults,
    .gguf_alias = "qwen3vl",
    .settings = kQwenSettings,
    .modules = std::span(kQwenModules).first(2),
    .from_folder = QwenFromFolder,
};

constexpr Architecture kQwen3MoeFiles = {
    .gguf_name = "qwen3moe",
    .model_types = kQwen3MoeTypes,
    .defaults = kQwenDefaults,
    .gguf_defaults = R"({"norm_topk_prob": true})",
    .settings = kQwen3MoeSettings,
    .modules = kQwenModules,
    .from_folder = Qwen3MoeFromFolder,
    .from_gguf = Qwen3MoeFromGguf,
    .to_gguf = Qwen3MoeToGguf,
};

}  // namespace lodger
