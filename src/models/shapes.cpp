#include "models/shapes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "models/rope.h"

namespace lodger {
namespace {

struct ActivationName {
  std::string_view name;
  Activation::Kind kind;
};

constexpr std::array<ActivationName, 6> kActivationNames = {{
    {"silu", Activation::kSilu},
    {"swish", Activation::kSilu},
    {"gelu", Activation::kGelu},
    {"gelu_pytorch_tanh", Activation::kGeluTanh},
    {"gelu_new", Activation::kGeluTanh},
    {"gelu_fast", Activation::kGeluTanh},
}};

// Without the key, a window applies to every layer.
std::vector<std::string_view> ReadLayerTypes(const Config& config, int32_t layers,
                                             std::initializer_list<std::string_view> known) {
  std::vector<std::string_view> types(layers, config.Has("sliding_window") ? kSlidingAttention : kFullAttention);
  if (!config.Has("layer_types")) return types;
  const Json::Array& given = config.List("layer_types", layers);
  for (int32_t i = 0; i < layers; ++i) {
    types[i] = given[i].AsString("each of layer_types");
    if (std::find(known.begin(), known.end(), types[i]) == known.end()) {
      Fail(ErrorCode::kUnsupported, "The model's layer_types has ", Quoted(types[i]),
           ", a kind of layer that Lodger lacks for this family.");
    }
  }
  return types;
}

}  // namespace

AttentionShape ReadAttention(const Config& config, std::string_view head_size_key, std::string_view kv_heads_key) {
  const int32_t head_size = config.Count(head_size_key, kMaxHeadSize);
  return {.heads = config.Count("num_attention_heads", kMaxHeads),
          .state = {.heads = config.Count(kv_heads_key, kMaxHeads), .head_size = head_size},
          .rope = {.head_size = head_size},
          .scale = 1 / std::sqrt(static_cast<float>(head_size))};
}

Activation ReadActivation(const Config& config) {
  const std::string_view name = config.Name("hidden_act");
  std::string known;
  for (const ActivationName& each : kActivationNames) {
    if (each.name == name) return {each.kind};
    known += Concat(known.empty() ? "" : ", ", each.name);
  }
  Fail(ErrorCode::kUnsupported, "The model uses the activation ", Quoted(name), ". Lodger has ", known, ".");
}

ExpertsSpec ReadExperts(const Config& config, std::string_view used_key, bool normalised) {
  return {.used = config.Count(used_key, config.Count("num_experts", kMaxExperts)),
          .intermediate = config.Count("moe_intermediate_size", kMaxFeatures),
          .activation = ReadActivation(config),
          .normalised = normalised};
}

DecoderShape::DecoderShape(const Config& config, std::initializer_list<std::string_view> known_types)
    : layers(config.Count("num_hidden_layers", kMaxLayers)),
      hidden(config.Count("hidden_size", kMaxFeatures)),
      intermediate(config.Count("intermediate_size", kMaxFeatures)),
      vocabulary(config.Count("vocab_size", kMaxVocabulary)),
      epsilon(static_cast<float>(config.Positive("rms_norm_eps"))),
      activation(ReadActivation(config)),
      layer_types(ReadLayerTypes(config, layers, known_types)),
      global(ReadAttention(config, config.FirstOf("global_head_dim", "head_dim"),
                           config.FirstOf("num_global_key_value_heads", "num_key_value_heads"))),
      local(ReadAttention(config)) {
  global.rope = ReadRope(config, "rope_parameters", global.state.head_size);
  if (std::find(layer_types.begin(), layer_types.end(), kSlidingAttention) == layer_types.end()) return;
  local.state.window = config.Count("sliding_window");
  local.rope = ReadRope(config, config.FirstOf("local_rope_parameters", "rope_parameters"), local.state.head_size);
}

}  // namespace lodger
