// Gemma 4: Gemma 3 with wider heads in its global layers, late layers that attend to earlier ones' keys and values, an
// embedding of each token for each layer, and in some models experts beside the MLP.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {
namespace {

float RootOf(int32_t size) { return std::sqrt(static_cast<float>(size)); }

// `size` features for each layer, side by side.
Value PerLayerInputs(const Scope& top, Value x, const Config& config, const DecoderShape& shape, int32_t size) {
  const int32_t rows = std::max(shape.vocabulary, config.CountOrZero("vocab_size_per_layer_input", kMaxVocabulary));
  const int32_t features = shape.layers * size;
  const Value projected = top.Linear(x, "per_layer_model_proj", features) * (1 / RootOf(shape.hidden));
  const Value normed = top.RmsNorm(projected, "per_layer_proj_norm", shape.epsilon, size);
  const Value embedded = top.Embed("per_layer_token_embd", rows, features, {.on_disk = true});
  return (normed + embedded * RootOf(size)) * (1 / RootOf(2));
}

Attended AttendToOwn(const Scope& layer, Value x, const AttentionShape& shape, bool keys_are_values) {
  const auto without_values = [&] {
    const Value queries = layer.Linear(x, "attn_q", shape.query_features());
    const Value keys = layer.Linear(x, "attn_k", shape.key_features());
    return Projections{queries, keys, keys};
  };
  Projections heads = keys_are_values ? without_values() : Project(layer, x, shape);
  heads.values = heads.values.Normalise(shape.qk_epsilon, shape.state.head_size);
  return Attend(layer, heads, shape);
}

Attended AttendToShared(const Scope& layer, Value x, const AttentionShape& shape, std::optional<Value> memory) {
  if (!memory) {
    Fail(ErrorCode::kBadModel, "The model's num_kv_shared_layers leaves a layer with no earlier one of its type.");
  }
  for (const std::string_view name : {"attn_k", "attn_v", "attn_k_norm"}) layer.Ignore(name);
  const Value queries = layer.Linear(x, "attn_q", shape.query_features());
  const Value normed = layer.RmsNorm(queries, "attn_q_norm", shape.qk_epsilon, shape.state.head_size);
  return {normed.Rope(shape.rope).Attend(*memory, {shape.heads, shape.scale}), *memory};
}

Value BesideExperts(const Scope& layer, Value x, Value mlp, const Config& config, float epsilon) {
  const Value dense = layer.RmsNorm(mlp, "post_ffw_norm_1", epsilon);
  const Value routed = layer.RmsNorm(x, "ffn_gate_inp.scale", epsilon);
  const Value scores =
      layer.Linear(routed, "ffn_gate_inp", config.Count("num_experts", kMaxExperts)) * (1 / RootOf(x.features()));
  const Value sparse = layer.Experts(layer.RmsNorm(x, "pre_ffw_norm_2", epsilon), scores,
                                     ReadExperts(config, "top_k_experts", /*normalised=*/true));
  return dense + layer.RmsNorm(sparse, "post_ffw_norm_2", epsilon);
}

}  // namespace

Value Gemma4(Builder& builder, const Config& config) {
  DecoderShape shape(config);
  shape.NormQueriesAndKeys();
  shape.global.scale = shape.local.scale = 1;
  const int32_t first_shared = shape.layers - config.CountOrZero("num_kv_shared_layers", shape.layers - 1);
  const int32_t input_size = config.CountOrZero("hidden_size_per_layer_input", kMaxFeatures);
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden) * RootOf(shape.hidden);
  const Value inputs = input_size > 0 ? PerLayerInputs(top, x, config, shape, input_size) : x;
  std::array<std::optional<Value>, 2> memories;  // of the latest global layer, and the latest sliding one
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    const bool shares = i >= first_shared;
    const bool keys_are_values = !shape.Slides(i) && config.Flag("attention_k_eq_v", false);
    std::optional<Value>& memory = memories[shape.Slides(i) ? 1 : 0];
    const Value normed = layer.RmsNorm(x, "attn_norm", shape.epsilon);
    const Attended attended = shares ? AttendToShared(layer, normed, shape.AttentionOf(i), memory)
                                     : AttendToOwn(layer, normed, shape.AttentionOf(i), keys_are_values);
    memory = attended.memory;
    x +=
        layer.RmsNorm(layer.Linear(attended.result, "attn_output", shape.hidden), "post_attention_norm", shape.epsilon);

    const int32_t width = shape.intermediate * (shares && config.Flag("use_double_wide_mlp", false) ? 2 : 1);
    Value mlp = GatedMlp(layer, layer.RmsNorm(x, "ffn_norm", shape.epsilon), width, shape.activation);
    if (config.Flag("enable_moe_block", false)) mlp = BesideExperts(layer, x, mlp, config, shape.epsilon);
    x += layer.RmsNorm(mlp, "post_ffw_norm", shape.epsilon);

    if (input_size > 0) {
      const Value input = inputs.Slice(i * input_size, input_size);
      const Value gate = layer.Linear(x, "inp_gate", input_size).Activate(shape.activation);
      x += layer.RmsNorm(layer.Linear(gate * input, "proj", shape.hidden), "post_norm", shape.epsilon);
    }
    x = x * layer.Scalar("layer_output_scale");
  }
  return DecoderOutput(top, top.RmsNorm(x, "output_norm", shape.epsilon), config);
}

}  // namespace lodger
