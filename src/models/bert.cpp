// BERT: an encoder with learnt positions and a layer norm after each block. With a head of one label it reranks.
#include "models/blocks.h"
#include "models/family_list.h"

namespace lodger {

Value Bert(Builder& builder, const Config& config) {
  const int32_t layers = config.Count("num_hidden_layers", kMaxLayers);
  const int32_t hidden = config.Count("hidden_size", kMaxFeatures);
  const int32_t intermediate = config.Count("intermediate_size", kMaxFeatures);
  const auto epsilon = static_cast<float>(config.Positive("layer_norm_eps"));
  const Activation activation = ReadActivation(config);
  AttentionShape attention = ReadAttention(config);
  attention.state.causal = false;
  const Scope top = builder.Top();

  Value x = top.Embed("token_embd", config.Count("vocab_size", kMaxVocabulary), hidden);
  x += top.Embed("token_types", config.Count("type_vocab_size"), hidden, {EmbedSpec::kSegment});
  x += top.Embed("position_embd", config.Count("max_position_embeddings"), hidden, {EmbedSpec::kPosition});
  x = top.LayerNorm(x, "token_embd_norm", epsilon);
  for (int32_t i = 0; i < layers; ++i) {
    const Scope layer = builder.Layer(i);
    x = layer.LayerNorm(x + Attention(layer, x, attention), "attn_output_norm", epsilon);
    const Value widened = layer.Linear(x, "ffn_up", intermediate).Activate(activation);
    x = layer.LayerNorm(x + layer.Linear(widened, "ffn_down", hidden), "layer_output_norm", epsilon);
  }
  if (config.Name("task") != "rerank") return x;
  return top.Linear(top.Linear(x, "cls", hidden).Activate({Activation::kTanh}), "cls.output", 1);
}

}  // namespace lodger
