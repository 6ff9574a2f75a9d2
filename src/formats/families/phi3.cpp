// Phi-3, 3.5 and 4, and Phi-4-mini.
#include "formats/checkpoint_config.h"
#include "formats/gguf_keys.h"

namespace lodger {
namespace {

constexpr std::array kPhi3Types = {ModelType{"phi3"}};
constexpr std::array kPhi3Settings = {kWindowSetting};
constexpr std::array<ModuleName, 4> kPhi3Modules = {{
    {"layers.#.self_attn.qkv_proj", "blk.#.attn_qkv"},
    {"layers.#.mlp.gate_up_proj", "blk.#.ffn_up"},
    {"", "rope_factors_long"},
    {"", "rope_factors_short"},
}};

// Early checkpoints call long RoPE "su" or "yarn".
void Phi3FromFolder(Settings& settings, TensorSet& /*tensors*/) {
  for (const std::string_view key : {"rope_scaling", "rope_parameters"}) {
    const Settings rope(settings.ValueOr(key), settings.source(), Concat(key, "."));
    rope.RefuseUnless(R"({"long_mscale": null, "short_mscale": null})");
    const std::string type = rope.Name("rope_type", rope.Name("type", ""));
    if (type != "su" && type != "yarn") continue;
    Json renamed = rope.values();
    renamed.Set("rope_type", "longrope");
    settings.Set(key, std::move(renamed));
  }
}

}  // namespace

constexpr Architecture kPhi3Files = {
    .gguf_name = "phi3",
    .model_types = kPhi3Types,
    .defaults = R"({"hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32, "vocab_size": 32064,
                    "num_attention_heads": 32, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
                    "hidden_act": "silu", "rope_theta": 10000.0, "original_max_position_embeddings": 4096,
                    "sliding_window": null})",
    .settings = kPhi3Settings,
    .modules = kPhi3Modules,
    .joined_projections = true,
    .partial_rope = true,
    .from_folder = Phi3FromFolder,
    .to_gguf = RefuseOwnHeadSize,
};

}  // namespace lodger
