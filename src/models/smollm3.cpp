// SmolLM3: Llama with no RoPE in some layers.
#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {

Value SmolLm3(Builder& builder, const Config& config) {
  const DecoderShape shape(config);
  const Json::Array& has_rope = config.List("no_rope_layers", shape.layers);  // the key's name misleads
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden);
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    AttentionShape attention = shape.AttentionOf(i);
    if (has_rope[i] == Json(0)) attention.rope = {.head_size = attention.state.head_size};
    x += Attention(layer, layer.RmsNorm(x, "attn_norm", shape.epsilon), attention);
    x += GatedMlp(layer, layer.RmsNorm(x, "ffn_norm", shape.epsilon), shape.intermediate, shape.activation);
  }
  return DecoderOutput(top, top.RmsNorm(x, "output_norm", shape.epsilon), config);
}

}  // namespace lodger
