// Qwen3-MoE: Qwen3 with a mixture of experts in place of each MLP.
#include <algorithm>

#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {

Value Qwen3Moe(Builder& builder, const Config& config) {
  DecoderShape shape(config);
  shape.NormQueriesAndKeys();
  const int32_t expert_count = config.Count("num_experts", kMaxExperts);
  const ExpertsSpec experts = ReadExperts(config, "num_experts_per_tok", config.Flag("norm_topk_prob", false));
  const Json::Array& dense_layers = config.Get("mlp_only_layers").AsArray("mlp_only_layers");
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden);
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    x += Attention(layer, layer.RmsNorm(x, "attn_norm", shape.epsilon), shape.AttentionOf(i));
    const Value normed = layer.RmsNorm(x, "ffn_norm", shape.epsilon);
    if (std::find(dense_layers.begin(), dense_layers.end(), Json(i)) != dense_layers.end()) {
      x += GatedMlp(layer, normed, shape.intermediate, shape.activation);
    } else {
      x += layer.Experts(normed, layer.Linear(normed, "ffn_gate_inp", expert_count), experts);
    }
  }
  return DecoderOutput(top, top.RmsNorm(x, "output_norm", shape.epsilon), config);
}

}  // namespace lodger
