#include "models/llama.h"

#include "models/blocks.h"

namespace lodger {

Value Llama(Builder& builder, const Config& config) {
  if (const std::string_view activation = config.Name("hidden_act"); activation != "silu" && activation != "swish") {
    Fail(ErrorCode::kUnsupported, "The model uses the activation ", Quoted(activation), ". Lodger's Llama has silu.");
  }
  const DecoderShape shape(config);
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden);
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    x += Attention(layer, layer.RmsNorm(x, "attn_norm", shape.epsilon), shape.attention);
    x += GatedMlp(layer, layer.RmsNorm(x, "ffn_norm", shape.epsilon), shape.intermediate);
  }
  return Logits(top, top.RmsNorm(x, "output_norm", shape.epsilon), shape.vocabulary);
}

}  // namespace lodger
