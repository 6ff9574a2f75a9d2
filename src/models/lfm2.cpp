// LFM2: Qwen3 with a short gated convolution in place of attention in most layers.
#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {
namespace {

Value ShortConvolution(const Scope& layer, Value x, int32_t taps) {
  const int32_t size = x.features();
  const std::vector<Value> parts = layer.Linears(x, "shortconv.in_proj", {size, size, size});
  const Value convolved = layer.Convolve(parts[0] * parts[2], "shortconv.conv", taps);
  return layer.Linear(parts[1] * convolved, "shortconv.out_proj", size);
}

}  // namespace

Value Lfm2(Builder& builder, const Config& config) {
  DecoderShape shape(config, {kFullAttention, kSlidingAttention, "conv"});
  shape.NormQueriesAndKeys();
  const int32_t taps = config.Count("conv_L_cache", kMaxTaps);
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", shape.vocabulary, shape.hidden);
  for (int32_t i = 0; i < shape.layers; ++i) {
    const Scope layer = builder.Layer(i);
    const Value normed = layer.RmsNorm(x, "attn_norm", shape.epsilon);
    const bool convolves = shape.layer_types[i] == "conv";
    x += convolves ? ShortConvolution(layer, normed, taps) : Attention(layer, normed, shape.AttentionOf(i));
    x += GatedMlp(layer, layer.RmsNorm(x, "ffn_norm", shape.epsilon), shape.intermediate, shape.activation);
  }
  // GGUF names the final norm after the embedding.
  return DecoderOutput(top, top.RmsNorm(x, "token_embd_norm", shape.epsilon), config);
}

}  // namespace lodger
