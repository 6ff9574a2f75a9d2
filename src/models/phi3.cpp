// Phi-3 and Phi-4: Llama with its queries, keys and values in one matrix, and its gate and up projection in another.
#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {
namespace {

Value JoinedAttention(const Scope& layer, Value x, const AttentionShape& shape) {
  const std::vector<Value> parts =
      layer.Linears(x, "attn_qkv", {shape.query_features(), shape.key_features(), shape.key_features()});
  return layer.Linear(Attend(layer, {parts[0], parts[1], parts[2]}, shape).result, "attn_output", x.features());
}

}  // namespace

Value Phi3(Builder& builder, const Config& config) {
  const DecoderShape shape(config);
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden);
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    x += JoinedAttention(layer, layer.RmsNorm(x, "attn_norm", shape.epsilon), shape.AttentionOf(i));
    const Value normed = layer.RmsNorm(x, "ffn_norm", shape.epsilon);
    const std::vector<Value> gate_up = layer.Linears(normed, "ffn_up", {shape.intermediate, shape.intermediate});
    x += layer.Linear(gate_up[0].Activate(shape.activation) * gate_up[1], "ffn_down", shape.hidden);
  }
  return DecoderOutput(top, top.RmsNorm(x, "output_norm", shape.epsilon), config);
}

}  // namespace lodger
