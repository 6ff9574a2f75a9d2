// Qwen3.5: a gated delta net in most layers, and attention with a gated output in the rest.
#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {
namespace {

Value GatedDeltaNet(const Scope& layer, Value x, const Config& config, const DecoderShape& shape) {
  const ScanSpec scan = {.key_heads = config.Count("linear_num_key_heads", kMaxHeads),
                         .value_heads = config.Count("linear_num_value_heads", kMaxHeads),
                         .key_size = config.Count("linear_key_head_dim", kMaxHeadSize),
                         .value_size = config.Count("linear_value_head_dim", kMaxHeadSize),
                         .tiled = config.Flag("tiled_value_heads", false)};
  const int32_t value_features = scan.value_heads * scan.value_size;
  const Value projected = layer.Linear(x, "attn_qkv", 2 * scan.key_heads * scan.key_size + value_features);
  const Value gate = layer.Linear(x, "attn_gate", value_features);
  const Value decays = layer.Linear(x, "ssm_alpha", scan.value_heads);
  const Value strengths = layer.Linear(x, "ssm_beta", scan.value_heads);

  const int32_t taps = config.Count("linear_conv_kernel_dim", kMaxTaps);
  const Value mixed = layer.Convolve(projected, "ssm_conv1d", taps).Activate(shape.activation);
  const Value recalled = layer.DeltaScan(mixed, decays, strengths, "ssm_a", "ssm_dt.bias", scan);
  const Value normed = layer.RmsNorm(recalled, "ssm_norm", shape.epsilon, scan.value_size);
  return layer.Linear(gate.Activate({Activation::kSilu}) * normed, "ssm_out", x.features());
}

// attn_q holds, for each head in turn, its query and its gate.
Value GatedAttention(const Scope& layer, Value x, const AttentionShape& shape) {
  const int32_t size = shape.state.head_size;
  const std::vector<Value> query_gate = layer.Linears(x, "attn_q", {size, size}, shape.heads);
  const Projections heads = {query_gate[0], layer.Linear(x, "attn_k", shape.key_features()),
                             layer.Linear(x, "attn_v", shape.key_features())};
  const Value attended = Attend(layer, heads, shape).result;
  return layer.Linear(query_gate[1].Activate({Activation::kSigmoid}) * attended, "attn_output", x.features());
}

}  // namespace

Value Qwen35(Builder& builder, const Config& config) {
  DecoderShape shape(config, {kFullAttention, "linear_attention"});
  shape.NormQueriesAndKeys();
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden);
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    const Value normed = layer.RmsNorm(x, "attn_norm", shape.epsilon);
    const bool attends = shape.layer_types[i] == kFullAttention;
    x += attends ? GatedAttention(layer, normed, shape.global) : GatedDeltaNet(layer, normed, config, shape);
    x += GatedMlp(layer, layer.RmsNorm(x, "post_attention_norm", shape.epsilon), shape.intermediate, shape.activation);
  }
  return DecoderOutput(top, top.RmsNorm(x, "output_norm", shape.epsilon), config);
}

}  // namespace lodger
