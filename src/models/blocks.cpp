#include "models/blocks.h"

namespace lodger {

Projections Project(const Scope& layer, Value x, const AttentionShape& shape) {
  return {layer.Linear(x, "attn_q", shape.query_features()), layer.Linear(x, "attn_k", shape.key_features()),
          layer.Linear(x, "attn_v", shape.key_features())};
}

Attended Attend(const Scope& layer, Projections heads, const AttentionShape& shape) {
  if (shape.qk_epsilon > 0) {
    heads.queries = layer.RmsNorm(heads.queries, "attn_q_norm", shape.qk_epsilon, shape.state.head_size);
    heads.keys = layer.RmsNorm(heads.keys, "attn_k_norm", shape.qk_epsilon, shape.state.head_size);
  }
  const Value queries = heads.queries.Rope(shape.rope);
  const Value memory = heads.keys.Rope(shape.rope).Remember(heads.values, shape.state);
  return {queries.Attend(memory, {shape.heads, shape.scale}), memory};
}

Value Attention(const Scope& layer, Value x, const AttentionShape& shape) {
  return layer.Linear(Attend(layer, Project(layer, x, shape), shape).result, "attn_output", x.features());
}

Value GatedMlp(const Scope& layer, Value x, int32_t intermediate, Activation activation) {
  const Value gate = layer.Linear(x, "ffn_gate", intermediate);
  const Value up = layer.Linear(x, "ffn_up", intermediate);
  return layer.Linear(gate.Activate(activation) * up, "ffn_down", x.features());
}

Value DecoderOutput(const Scope& top, Value x, const Config& config) {
  if (config.Has("task") && config.Name("task") == "embed") return x;
  const Value logits = top.Linear(x, top.Has("output") ? "output" : "token_embd", config.Count("vocab_size"));
  if (config.IsOff("final_logit_softcapping")) return logits;
  return logits.Activate({Activation::kTanh, static_cast<float>(config.Positive("final_logit_softcapping"))});
}

}  // namespace lodger
