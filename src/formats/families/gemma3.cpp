// Gemma 3.
#include "formats/families/gemma.h"
#include "formats/tensor_conventions.h"

namespace lodger {
namespace {

constexpr std::string_view kWindowPatternKey = "attention.sliding_window_pattern";
constexpr int64_t kUsualWindowPeriod = 6;

constexpr std::string_view kGemma3Defaults =
    R"({"num_hidden_layers": 26, "vocab_size": 262208, "query_pre_attn_scalar": 256, "sliding_window": 4096})";
constexpr std::array<ModelType, 2> kGemma3Types = {
    {{"gemma3", kGemma3Defaults, true}, {"gemma3_text", kGemma3Defaults}}};
constexpr std::array kGemma3Settings = {Setting{"query_pre_attn_scalar"}, kSoftCapSetting, kWindowSetting,
                                        kLayerTypesSetting};

int64_t WindowPeriod(const Settings& settings, std::string_view key) {
  return settings.Given(key) != nullptr ? settings.Count(key) : kUsualWindowPeriod;
}

// Newer files have a group of settings for each kind of layer. In older ones "rope_scaling" is the global layers'.
void SeparateRopes(Settings& settings) {
  const Settings groups(settings.ValueOr("rope_parameters", Json::Object()), settings.source(), "rope_parameters.");
  for (const auto& [key, value] : groups.values().AsObject("rope_parameters")) {
    if (key == "full_attention" || key == kSlidingLayer || value.is_null() || value == Json("default")) continue;
    groups.Refuse(Quoted(key), "is for no kind of layer");
  }
  // Of two members with one key, the first is the one that is read.
  Json::Object global = settings.ValueOr("rope_scaling", Json::Object()).AsObject("rope_scaling");
  const Json::Object own = groups.ValueOr("full_attention", Json::Object()).AsObject("full_attention");
  global.insert(global.end(), own.begin(), own.end());
  Json local = groups.ValueOr(kSlidingLayer, Json::Object()).AsObject(kSlidingLayer);
  if (local.Given("rope_theta") == nullptr) local.Set("rope_theta", settings.ValueOr("rope_local_base_freq"));
  settings.Set("rope_scaling", nullptr);
  settings.Set("rope_parameters", std::move(global));
  settings.Set("local_rope_parameters", std::move(local));
}

void Gemma3FromFolder(Settings& settings, TensorSet& tensors) {
  GemmaFromFolder(settings);
  AddOneToNorms(tensors);
}

void Gemma3FromGguf(const Settings& keys, const TensorSet& /*tensors*/, Json& config) {
  // Ollama's files have these keys, and leave RoPE's scaling for the program to guess.
  constexpr std::string_view kMark = "marks a file in Ollama's own dialect";
  for (const std::string_view key : {"rope.global.freq_base", "rope.local.freq_base"}) {
    if (keys.Given(key) != nullptr) keys.Refuse(key, kMark);
  }
  if (keys.Given("mm.tokens_per_image") != nullptr && keys.Real("rope.scaling.factor").value_or(0) <= 1) {
    keys.Refuse("mm.tokens_per_image", kMark);
  }
  constexpr int64_t kLayersOf27B = 62;  // no key holds the scale of queries, and this one model has its own
  const bool is_27b = std::ssize(GemmaFromGguf(keys, config)) == kLayersOf27B;
  const int64_t share = keys.Count("embedding_length") / keys.Count("attention.head_count");
  config.Set("query_pre_attn_scalar", is_27b ? share : keys.Integer("attention.key_length").value_or(share));
}

}  // namespace

void GemmaFromFolder(Settings& settings) {
  settings.RefuseUnless(R"({"attn_logit_softcapping": null})");
  settings.Rename("hidden_activation", "hidden_act");
  SeparateRopes(settings);
  if (settings.Given("layer_types") != nullptr) return;
  const int64_t layers = settings.Count("num_hidden_layers", kMaxLayerCount);
  const int64_t period = WindowPeriod(settings, "sliding_window_pattern");
  settings.Set("layer_types", LayerTypes(AllButEvery(period, layers), kSlidingLayer));
}

std::vector<int64_t> GemmaFromGguf(const Settings& keys, Json& config) {
  const int64_t layers = keys.Count("block_count", kMaxLayerCount);
  std::vector<int64_t> slides(layers);
  if (keys.Integer(kWindowSetting.gguf_key).value_or(0) != 0) {
    const bool listed = keys.ValueOr(kWindowPatternKey).is_array();
    slides =
        listed ? keys.PerLayer(kWindowPatternKey, layers) : AllButEvery(WindowPeriod(keys, kWindowPatternKey), layers);
  }
  config.Set("layer_types", LayerTypes(slides, kSlidingLayer));
  config.Set("local_rope_parameters",
             Json::Object{{"rope_type", "default"}, {"rope_theta", keys.Real("rope.freq_base_swa").value_or(10000)}});
  return slides;
}

void GemmaToGguf(Settings& config, Json& keys) {
  const Json* local = config.Given("local_rope_parameters");
  if (local == nullptr) return;
  keys.Set(kWindowPatternKey, LayersOfType(config, kSlidingLayer));
  keys.Set("rope.freq_base_swa", *local->Find("rope_theta"));
}

constexpr Architecture kGemma3Files = {
    .gguf_name = "gemma3",
    .model_types = kGemma3Types,
    .defaults = kGemmaDefaults,
    .gguf_defaults = kGemmaGgufDefaults,
    .settings = kGemma3Settings,
    .modules = kGemma3Modules,
    .from_folder = Gemma3FromFolder,
    .from_gguf = Gemma3FromGguf,
    .to_gguf = GemmaToGguf,
};

}  // namespace lodger
