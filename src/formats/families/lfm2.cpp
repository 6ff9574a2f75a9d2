// LFM2 and 2.5.
#include <algorithm>

#include "base/checked.h"
#include "formats/biases.h"
#include "formats/checkpoint_config.h"
#include "formats/diagnosis.h"
#include "formats/gguf_keys.h"

namespace lodger {
namespace {

constexpr std::string_view kConvolutionLayer = "conv";

constexpr std::array<ModelType, 2> kLfm2Types = {{{"lfm2"}, {"lfm2_vl", "{}", true}}};
constexpr std::array kLfm2Settings = {Setting{"conv_L_cache", "shortconv.l_cache"}, kWindowSetting, kLayerTypesSetting};
constexpr std::array<ModuleName, 12> kLfm2Modules = {{
    {"embedding_norm", "token_embd_norm"},
    {"layers.#.operator_norm", "blk.#.attn_norm"},
    {"layers.#.self_attn.q_layernorm", "blk.#.attn_q_norm"},
    {"layers.#.self_attn.k_layernorm", "blk.#.attn_k_norm"},
    {"layers.#.self_attn.out_proj", "blk.#.attn_output"},
    {"layers.#.conv.in_proj", "blk.#.shortconv.in_proj"},
    {"layers.#.conv.conv", "blk.#.shortconv.conv", ModuleName::kConvolution},
    {"layers.#.conv.out_proj", "blk.#.shortconv.out_proj"},
    {"layers.#.ffn_norm", "blk.#.ffn_norm"},
    {"layers.#.feed_forward.w1", "blk.#.ffn_gate"},
    {"layers.#.feed_forward.w3", "blk.#.ffn_up"},
    {"layers.#.feed_forward.w2", "blk.#.ffn_down"},
}};

int64_t AdjustedMlpWidth(const Settings& settings) {
  constexpr double kMaxMultiplier = 1 << 10;
  const int64_t width = 2 * settings.Count("intermediate_size") / 3;
  const std::optional<double> multiplier = settings.Real("block_ffn_dim_multiplier");
  if (!multiplier) return width;
  if (*multiplier <= 0 || *multiplier > kMaxMultiplier) {
    FailDamaged(settings.source(), Concat("block_ffn_dim_multiplier is ", *multiplier));
  }
  return RoundUp(static_cast<int64_t>(*multiplier * static_cast<double>(width)), settings.Count("block_multiple_of"));
}

void Lfm2FromFolder(Settings& settings, TensorSet& tensors) {
  settings.Rename("norm_eps", "rms_norm_eps");
  settings.Rename("tie_embedding", "tie_word_embeddings");
  settings.Rename("block_ff_dim", "intermediate_size");
  settings.Set("hidden_act", "silu");
  if (settings.Flag("block_auto_adjust_ff_dim")) settings.Set("intermediate_size", AdjustedMlpWidth(settings));
  if (settings.Flag("conv_bias")) {
    RequireBiases(tensors,
                  std::array<std::string_view, 3>{"shortconv.in_proj", "shortconv.conv", "shortconv.out_proj"});
  }
  if (settings.Given("full_attn_idxs") == nullptr || settings.Given("layer_types") != nullptr) return;
  std::vector<int64_t> convolves(settings.Count("num_hidden_layers", kMaxLayerCount), 1);
  for (const int64_t layer : settings.LayerNumbers("full_attn_idxs", std::ssize(convolves))) convolves[layer] = 0;
  settings.Set("layer_types", LayerTypes(convolves, kConvolutionLayer));
}

// GGUF marks a convolution by giving its layer no key-value heads.
void Lfm2FromGguf(const Settings& keys, const TensorSet& /*tensors*/, Json& config) {
  constexpr std::string_view kKey = "attention.head_count_kv";
  const std::vector<int64_t> heads = keys.PerLayer(kKey, keys.Count("block_count", kMaxLayerCount));
  const int64_t most = *std::max_element(heads.begin(), heads.end());
  const bool slides = keys.Integer(kWindowSetting.gguf_key).value_or(0) != 0;
  Json::Array types;
  for (const int64_t count : heads) {
    if (count != 0 && count != most) keys.Refuse(kKey, "differs from layer to layer");
    types.emplace_back(count == 0 ? kConvolutionLayer : (slides ? kSlidingLayer : "full_attention"));
  }
  config.Set("layer_types", std::move(types));
  config.Set("num_key_value_heads", most != 0 ? Json(most) : Json());
}

void Lfm2ToGguf(Settings& config, Json& keys) {
  RefuseOwnHeadSize(config, keys);
  Json::Array heads = LayersOfType(config, kConvolutionLayer);
  for (Json& count : heads) count = count == Json(true) ? 0 : config.Count("num_key_value_heads");
  keys.Set("attention.head_count_kv", std::move(heads));
}

}  // namespace

constexpr Architecture kLfm2Files = {
    .gguf_name = "lfm2",
    .model_types = kLfm2Types,
    .defaults = R"({"hidden_size": 2560, "intermediate_size": 12288, "num_hidden_layers": 32, "vocab_size": 65536,
                    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000,
                    "norm_eps": 1e-5, "rope_theta": 1000000.0, "conv_L_cache": 3, "block_multiple_of": 256,
                    "block_ffn_dim_multiplier": 1.0, "block_auto_adjust_ff_dim": true, "tie_word_embeddings": true})",
    .settings = kLfm2Settings,
    .modules = kLfm2Modules,
    .from_folder = Lfm2FromFolder,
    .from_gguf = Lfm2FromGguf,
    .to_gguf = Lfm2ToGguf,
};

}  // namespace lodger
