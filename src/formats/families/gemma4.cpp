// Gemma 4.
#include <algorithm>
#include <charconv>
#include <optional>

#include "formats/diagnosis.h"
#include "formats/families/gemma.h"

namespace lodger {
namespace {

constexpr std::string_view kGemma4Defaults = R"({
    "num_hidden_layers": 30, "vocab_size": 262144, "sliding_window": 512, "global_head_dim": 512,
    "vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256})";
constexpr std::string_view kGemma4UnifiedDefaults = R"({
    "num_hidden_layers": 30, "vocab_size": 262144, "sliding_window": 1024, "global_head_dim": 512,
    "max_position_embeddings": 262144})";
constexpr std::string_view kGemma4Ropes = R"({
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}})";

constexpr std::array<ModelType, 4> kGemma4Types = {{
    {"gemma4", kGemma4Defaults, true},
    {"gemma4_text", kGemma4Defaults},
    {"gemma4_unified", kGemma4UnifiedDefaults, true},
    {"gemma4_unified_text", kGemma4UnifiedDefaults},
}};

constexpr std::array<Setting, 14> kGemma4Settings = {{
    {"global_head_dim"},
    {"num_global_key_value_heads"},
    {"attention_k_eq_v"},
    {"num_kv_shared_layers", "attention.shared_kv_layers"},
    {"use_double_wide_mlp"},
    {"hidden_size_per_layer_input", "embedding_length_per_layer_input"},
    {"vocab_size_per_layer_input"},
    {"enable_moe_block"},
    {"num_experts", "expert_count"},
    {"top_k_experts", "expert_used_count"},
    {"moe_intermediate_size", "expert_feed_forward_length"},
    kSoftCapSetting,
    kWindowSetting,
    kLayerTypesSetting,
}};

// The value that the marked layers share, or the unmarked ones; nothing if there are none.
std::optional<int64_t> SharedValue(const Settings& settings, std::string_view key, const std::vector<int64_t>& values,
                                   const std::vector<int64_t>& marks, bool marked) {
  std::optional<int64_t> shared;
  for (size_t i = 0; i < values.size(); ++i) {
    if ((marks[i] != 0) != marked) continue;
    if (shared && *shared != values[i]) settings.Refuse(key, "differs between layers of one kind");
    shared = values[i];
  }
  return shared;
}

// Sets `key` to the sliding layers' value and `global_key` to the others'. `name` is the file's word for `values`.
void SplitByKind(const Settings& settings, std::string_view name, const std::vector<int64_t>& values,
                 const std::vector<int64_t>& slides, std::string_view key, std::string_view global_key, Json& config) {
  config.Set(key, SharedValue(settings, name, values, slides, true).value_or(values.front()));
  config.Set(global_key, SharedValue(settings, name, values, slides, false).value_or(values.front()));
}

// Newer files give the global layers' heads as exceptions, by the layer's number.
void ReadPerLayerConfig(Settings& settings, const std::vector<int64_t>& slides) {
  const int64_t layers = std::ssize(slides);
  std::vector<int64_t> sizes(layers, settings.Count("head_dim"));
  std::vector<int64_t> heads(layers, settings.Count("num_key_value_heads"));
  const Json exceptions = settings.ValueOr("per_layer_config");
  for (const auto& [number, changes] : exceptions.AsObject("per_layer_config")) {
    int64_t layer = -1;
    std::from_chars(number.data(), number.data() + number.size(), layer);
    if (layer < 0 || layer >= layers)
      FailDamaged(settings.source(), "per_layer_config has the layer " + Quoted(number));
    for (const auto& [key, value] : changes.AsObject("each of per_layer_config")) {
      if (key != "head_dim" && key != "num_key_value_heads") settings.Refuse("per_layer_config", "sets " + Quoted(key));
      (key == "head_dim" ? sizes : heads)[layer] = value.AsInteger(key);
    }
  }
  Json found;
  SplitByKind(settings, "per_layer_config", sizes, slides, "head_dim", "global_head_dim", found);
  SplitByKind(settings, "per_layer_config", heads, slides, "num_key_value_heads", "num_global_key_value_heads", found);
  for (const auto& [key, value] : found.AsObject("")) settings.Set(key, value);
  settings.Set("per_layer_config", nullptr);
}

// In other families experts have no scales, so the graph does not insist on them.
void RequireExpertScales(const TensorSet& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (RoleOf(name) != "ffn_down_exps") continue;
    const std::string scales = Concat("blk.", LayerOf(name), ".ffn_down_exps.scale");
    if (!tensors.contains(scales))
      Fail(ErrorCode::kBadModel, "The model lacks the tensor ", scales, ", which its experts call for.");
  }
}

void Gemma4FromFolder(Settings& settings, TensorSet& tensors) {
  RequireExpertScales(tensors);
  if (settings.Given("rope_parameters") == nullptr)
    settings.Set("rope_parameters", Json::Parse(kGemma4Ropes, "defaults"));
  GemmaFromFolder(settings);
  // Transformers makes the last layer global, whatever the list says.
  Json::Array types = settings.ValueOr("layer_types").AsArray("layer_types");
  if (types.empty()) FailDamaged(settings.source(), "layer_types is empty");
  types.back() = "full_attention";
  std::vector<int64_t> slides;
  for (const Json& type : types) slides.push_back(type == Json(kSlidingLayer) ? 1 : 0);
  settings.Set("layer_types", std::move(types));

  if (!settings.Flag("attention_k_eq_v") || settings.Given("num_global_key_value_heads") == nullptr) {
    settings.Set("num_global_key_value_heads", settings.ValueOr("num_key_value_heads"));
  }
  if (settings.Given("per_layer_config") != nullptr) ReadPerLayerConfig(settings, slides);
  // Only the tokens of an image see ahead.
  if (settings.ValueOr("use_bidirectional_attention") == Json("vision")) {
    settings.Set("use_bidirectional_attention", nullptr);
  }
  settings.Rename("expert_intermediate_size", "moe_intermediate_size");
  if (!settings.Flag("enable_moe_block")) {
    for (const std::string_view key : {"num_experts", "top_k_experts", "moe_intermediate_size"})
      settings.Set(key, nullptr);
  }
  if (settings.Integer("num_kv_shared_layers").value_or(0) == 0) settings.Set("use_double_wide_mlp", false);
  if (settings.Integer("hidden_size_per_layer_input").value_or(0) == 0) {
    settings.Set("vocab_size_per_layer_input", nullptr);
  }
}

void ReadMlpWidths(const Settings& keys, int64_t layers, Json& config) {
  constexpr std::string_view kKey = "feed_forward_length";
  std::vector<int64_t> shares(layers);
  std::fill_n(shares.rbegin(), std::clamp<int64_t>(keys.Integer("attention.shared_kv_layers").value_or(0), 0, layers),
              1);
  const std::vector<int64_t> widths = keys.PerLayer(kKey, layers);
  const int64_t width = SharedValue(keys, kKey, widths, shares, false).value_or(widths.front());
  const int64_t later = SharedValue(keys, kKey, widths, shares, true).value_or(width);
  if (later != width && later / 2 != width) keys.Refuse(kKey, "differs from layer to layer");
  config.Set("intermediate_size", width);
  config.Set("use_double_wide_mlp", later != width);
}

void Gemma4FromGguf(const Settings& keys, const TensorSet& tensors, Json& config) {
  constexpr std::string_view kHeads = "attention.head_count_kv";
  RequireExpertScales(tensors);
  const std::vector<int64_t> slides = GemmaFromGguf(keys, config);
  const int64_t layers = std::ssize(slides);
  const int64_t head_size = keys.Count("attention.key_length_swa");
  for (const std::string_view key : {"attention.value_length_swa", "rope.dimension_count_swa"}) {
    if (keys.Integer(key).value_or(head_size) != head_size) keys.Refuse(key, "is not attention.key_length_swa");
  }
  config.Set("head_dim", head_size);
  config.Set("global_head_dim", keys.Count("attention.key_length"));
  SplitByKind(keys, kHeads, keys.PerLayer(kHeads, layers), slides, "num_key_value_heads", "num_global_key_value_heads",
              config);
  ReadMlpWidths(keys, layers, config);

  // No key says these.
  const std::string global = Concat("blk.", std::find(slides.begin(), slides.end(), 0) - slides.begin(), ".");
  config.Set("attention_k_eq_v",
             tensors.contains(global + "attn_k.weight") && !tensors.contains(global + "attn_v.weight"));
  config.Set("enable_moe_block", keys.Integer("expert_count").value_or(0) > 0);
  if (const auto table = tensors.find("per_layer_token_embd.weight"); table != tensors.end()) {
    config.Set("vocab_size_per_layer_input", table->second.rows);
  }
}

void Gemma4ToGguf(Settings& config, Json& keys) {
  if (config.Given("sliding_window") == nullptr) FailToExpress("a Gemma 4 with no sliding_window");
  GemmaToGguf(config, keys);
  keys.Set("attention.key_length", config.Count("global_head_dim"));
  for (const std::string_view key :
       {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"}) {
    keys.Set(key, config.Count("head_dim"));
  }
  Json::Array heads = LayersOfType(config, kSlidingLayer);
  for (Json& count : heads)
    count = config.Count(count == Json(true) ? "num_key_value_heads" : "num_global_key_value_heads");
  const int64_t width = config.Count("intermediate_size");
  const int64_t doubled =
      config.Flag("use_double_wide_mlp") ? config.Count("num_kv_shared_layers", std::ssize(heads)) : 0;
  Json::Array widths(heads.size() - doubled, width);
  widths.resize(heads.size(), 2 * width);
  keys.Set("attention.head_count_kv", std::move(heads));
  keys.Set("feed_forward_length", std::move(widths));
  // Without these keys llama.cpp would refuse the file, or cap its logits at 30.
  keys.Set("embedding_length_per_layer_input", config.Integer("hidden_size_per_layer_input").value_or(0));
  keys.Set(kSoftCapSetting.gguf_key, config.Real(kSoftCapSetting.config_key).value_or(0));
}

}  // namespace

constexpr Architecture kGemma4Files = {
    .gguf_name = "gemma4",
    .model_types = kGemma4Types,
    .defaults = kGemmaDefaults,
    .gguf_defaults = kGemmaGgufDefaults,
    .settings = kGemma4Settings,
    .modules = kGemma4Modules,
    .gguf_needs_rope_divisors = true,
    .from_folder = Gemma4FromFolder,
    .from_gguf = Gemma4FromGguf,
    .to_gguf = Gemma4ToGguf,
};

}  // namespace lodger
