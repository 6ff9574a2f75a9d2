// Qwen3.5.
#include "base/exact_math.h"
#include "formats/checkpoint_config.h"
#include "formats/diagnosis.h"
#include "formats/tensor_conventions.h"

namespace lodger {
namespace {

constexpr std::string_view kLinearLayer = "linear_attention";
constexpr int64_t kMaxScanSize = 1 << 12;

constexpr std::array<ModelType, 2> kQwen35Types = {{{"qwen3_5", "{}", true}, {"qwen3_5_text"}}};

constexpr std::array<Setting, 7> kQwen35Settings = {{
    {"linear_conv_kernel_dim", "ssm.conv_kernel"},
    {"linear_key_head_dim", "ssm.state_size"},
    {"linear_num_key_heads", "ssm.group_count"},
    {"linear_num_value_heads", "ssm.time_step_rank"},
    {"linear_value_head_dim"},
    {"tiled_value_heads"},  // see ScanSpec
    kLayerTypesSetting,
}};

constexpr std::array<ModuleName, 12> kQwen35Modules = {{
    {"layers.#.self_attn.q_norm", "blk.#.attn_q_norm"},
    {"layers.#.self_attn.k_norm", "blk.#.attn_k_norm"},
    {"layers.#.post_attention_layernorm", "blk.#.post_attention_norm"},
    {"layers.#.linear_attn.in_proj_qkv", "blk.#.attn_qkv"},
    {"layers.#.linear_attn.in_proj_z", "blk.#.attn_gate"},
    {"layers.#.linear_attn.in_proj_a", "blk.#.ssm_alpha"},
    {"layers.#.linear_attn.in_proj_b", "blk.#.ssm_beta"},
    {"layers.#.linear_attn.conv1d", "blk.#.ssm_conv1d", ModuleName::kConvolution},
    {"layers.#.linear_attn.A_log", "blk.#.ssm_a"},
    {"layers.#.linear_attn.dt_bias", "blk.#.ssm_dt.bias"},
    {"layers.#.linear_attn.norm", "blk.#.ssm_norm"},
    {"layers.#.linear_attn.out_proj", "blk.#.ssm_out"},
}};
constexpr std::array<std::string_view, 1> kQwen35Unused = {"mtp."};  // a layer that predicts further tokens

void Qwen35FromFolder(Settings& settings, TensorSet& tensors) {
  if (settings.ValueOr("output_gate_type") == Json("silu")) settings.Set("output_gate_type", "swish");
  settings.RefuseUnless(R"({"attn_output_gate": true, "output_gate_type": "swish"})");
  if (settings.Given("layer_types") == nullptr) {
    const int64_t layers = settings.Count("num_hidden_layers", kMaxLayerCount);
    settings.Set("layer_types",
                 LayerTypes(AllButEvery(settings.Count("full_attention_interval"), layers), kLinearLayer));
  }
  settings.Set("tiled_value_heads", false);
  AddOneToNorms(tensors, "ssm_norm");
  for (auto& [name, tensor] : tensors) {
    if (RoleOf(name) == "ssm_a") ChangeValues(tensor, [](double logarithm) { return -exact::Exp(logarithm); });
  }
}

void Qwen35FromGguf(const Settings& keys, const TensorSet& /*tensors*/, Json& config) {
  const int64_t layers = keys.Count("block_count", kMaxLayerCount);
  const int64_t period = keys.Given("full_attention_interval") != nullptr ? keys.Count("full_attention_interval") : 4;
  const bool listed = keys.Given("attention.recurrent_layers") != nullptr;
  config.Set("layer_types",
             LayerTypes(listed ? keys.PerLayer("attention.recurrent_layers", layers) : AllButEvery(period, layers),
                        kLinearLayer));
  config.Set("linear_value_head_dim", keys.Count("ssm.inner_size") / keys.Count("ssm.time_step_rank"));
  config.Set("tiled_value_heads", true);
}

void Qwen35ToGguf(Settings& config, Json& keys) {
  const int64_t size = config.Count("linear_value_head_dim");
  if (size != config.Count("linear_key_head_dim")) FailToExpress("a linear_value_head_dim unlike linear_key_head_dim");
  keys.Set("ssm.inner_size", size * config.Count("linear_num_value_heads"));
  keys.Set("attention.recurrent_layers", LayersOfType(config, kLinearLayer));
  keys.Set("rope.dimension_sections", Json::Array{11, 11, 10, 0});  // required, though they do not matter to text
  config.Set("tiled_value_heads", true);
}

// GGUF has the value heads in rounds of one for each key head.
Reordering Qwen35GgufOrder(const Settings& config, const Tensor& tensor) {
  const int64_t key_heads = config.Count("linear_num_key_heads", kMaxScanSize);
  const int64_t group = config.Count("linear_num_value_heads", kMaxScanSize) / key_heads;
  if (config.Flag("tiled_value_heads") || group <= 1) return {};
  const int64_t size = config.Count("linear_value_head_dim", kMaxScanSize);
  const std::string_view role = RoleOf(tensor.name);
  if (role == "attn_qkv" || role == "ssm_conv1d") {
    return Transposition(tensor, key_heads, group, size, 2 * key_heads * config.Count("linear_key_head_dim"));
  }
  if (role == "attn_gate" || role == "ssm_out") {
    return Transposition(tensor, key_heads, group, size, 0, /*of_columns=*/role == "ssm_out");
  }
  const bool one_a_head = role == "ssm_alpha" || role == "ssm_beta" || role == "ssm_a" || role == "ssm_dt";
  return one_a_head ? Transposition(tensor, key_heads, group, 1) : Reordering();
}

}  // namespace

constexpr Architecture kQwen35Files = {
    .gguf_name = "qwen35",
    .model_types = kQwen35Types,
    .defaults = R"({"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32, "vocab_size": 248320,
                    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "rms_norm_eps": 1e-6,
                    "max_position_embeddings": 32768, "hidden_act": "silu", "rope_theta": 10000.0,
                    "partial_rotary_factor": 0.25, "attention_bias": false, "full_attention_interval": 4,
                    "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
                    "linear_num_key_heads": 16, "linear_num_value_heads": 32})",
    .settings = kQwen35Settings,
    .modules = kQwen35Modules,
    .unused = kQwen35Unused,
    .gated_queries = true,
    .partial_rope = true,
    .from_folder = Qwen35FromFolder,
    .from_gguf = Qwen35FromGguf,
    .to_gguf = Qwen35ToGguf,
    .gguf_order = Qwen35GgufOrder,
};

}  // namespace lodger
