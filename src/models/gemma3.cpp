// Gemma 3: a norm before and after each block, and mostly sliding windows, which have a RoPE of their own.
#include <cmath>

#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {

Value Gemma3(Builder& builder, const Config& config) {
  DecoderShape shape(config);
  shape.NormQueriesAndKeys();
  shape.global.scale = shape.local.scale = static_cast<float>(1 / std::sqrt(config.Positive("query_pre_attn_scalar")));
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden) * std::sqrt(static_cast<float>(shape.hidden));
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    const Value attended = Attention(layer, layer.RmsNorm(x, "attn_norm", shape.epsilon), shape.AttentionOf(i));
    x += layer.RmsNorm(attended, "post_attention_norm", shape.epsilon);
    const Value normed = layer.RmsNorm(x, "ffn_norm", shape.epsilon);
    x += layer.RmsNorm(GatedMlp(layer, normed, shape.intermediate, shape.activation), "post_ffw_norm", shape.epsilon);
  }
  return DecoderOutput(top, top.RmsNorm(x, "output_norm", shape.epsilon), config);
}

}  // namespace lodger
