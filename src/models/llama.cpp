// Llama 2 and 3.x, Mistral and SmolLM2. Qwen2 is the same, with biases on its queries, keys and values.
#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {

Value Llama(Builder& builder, const Config& config) {
  const DecoderShape shape(config);
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden);
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    x += Attention(layer, layer.RmsNorm(x, "attn_norm", shape.epsilon), shape.AttentionOf(i));
    x += GatedMlp(layer, layer.RmsNorm(x, "ffn_norm", shape.epsilon), shape.intermediate, shape.activation);
  }
  return DecoderOutput(top, top.RmsNorm(x, "output_norm", shape.epsilon), config);
}

}  // namespace lodger
