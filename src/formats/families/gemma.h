// What the files of Gemma 3 and Gemma 4 share.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "formats/checkpoint_config.h"

namespace lodger {

inline constexpr std::string_view kGemmaDefaults = R"({
    "hidden_size": 2304, "intermediate_size": 9216, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "hidden_activation": "gelu_pytorch_tanh",
    "rope_theta": 1000000.0, "rope_local_base_freq": 10000.0, "attention_bias": false, "tie_word_embeddings": true})";
inline constexpr std::string_view kGemmaGgufDefaults = R"({"hidden_act": "gelu_pytorch_tanh"})";
inline constexpr Setting kSoftCapSetting = {"final_logit_softcapping", "final_logit_softcapping", true};

inline constexpr std::array<ModuleName, 23> kGemma4Modules = {{
    {"layers.#.self_attn.q_norm", "blk.#.attn_q_norm"},
    {"layers.#.self_attn.k_norm", "blk.#.attn_k_norm"},
    {"layers.#.post_attention_layernorm", "blk.#.post_attention_norm"},
    {"layers.#.pre_feedforward_layernorm", "blk.#.ffn_norm"},
    {"layers.#.post_feedforward_layernorm", "blk.#.post_ffw_norm"},
    // Gemma 3 ends here.
    {"", "rope_freqs"},
    {"layers.#.layer_scalar", "blk.#.layer_output_scale.weight"},
    {"embed_tokens_per_layer", "per_layer_token_embd"},
    {"per_layer_model_projection", "per_layer_model_proj"},
    {"per_layer_projection_norm", "per_layer_proj_norm"},
    {"layers.#.per_layer_input_gate", "blk.#.inp_gate"},
    {"layers.#.per_layer_projection", "blk.#.proj"},
    {"layers.#.post_per_layer_input_norm", "blk.#.post_norm"},
    {"layers.#.post_feedforward_layernorm_1", "blk.#.post_ffw_norm_1"},
    {"layers.#.post_feedforward_layernorm_2", "blk.#.post_ffw_norm_2"},
    {"layers.#.pre_feedforward_layernorm_2", "blk.#.pre_ffw_norm_2"},
    {"layers.#.router.proj", "blk.#.ffn_gate_inp"},
    {"layers.#.router.scale", "blk.#.ffn_gate_inp.scale"},
    {"layers.#.router.per_expert_scale", "blk.#.ffn_down_exps.scale"},
    {"layers.#.experts.gate_up_proj", "blk.#.ffn_gate_up_exps.weight", ModuleName::kExpertStack},
    {"layers.#.experts.down_proj", "blk.#.ffn_down_exps.weight", ModuleName::kExpertStack},
    // Never the first match for a folder, so it only tells which tensor a folder lacks.
    {"layers.#.experts.gate_up_proj", "blk.#.ffn_gate_exps.weight", ModuleName::kExpertStack},
    {"", "blk.#.ffn_up_exps", ModuleName::kExpertStack},
}};
inline constexpr std::span<const ModuleName> kGemma3Modules = std::span(kGemma4Modules).first(5);

// Takes the activation, the pattern of windows and the two kinds of layers' RoPE from config.json's spellings.
void GemmaFromFolder(Settings& settings);

// The same from GGUF's. Gives 1 for each layer that has a window.
std::vector<int64_t> GemmaFromGguf(const Settings& keys, Json& config);

void GemmaToGguf(Settings& config, Json& keys);

}  // namespace lodger
