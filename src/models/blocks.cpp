#include "models/blocks.h"

#include <cmath>

#include "models/rope.h"

namespace lodger {
namespace {

constexpr int32_t kMaxLayers = 1024;
constexpr int32_t kMaxHeads = 1024;
constexpr int32_t kMaxHeadSize = 1024;
constexpr int32_t kMaxFeatures = 1 << 20;
constexpr int32_t kMaxVocabulary = 1 << 24;

AttentionShape ReadAttentionShape(const Config& config) {
  const int32_t head_size = config.Count("head_dim", kMaxHeadSize);
  return {.heads = config.Count("num_attention_heads", kMaxHeads),
          .kv_heads = config.Count("num_key_value_heads", kMaxHeads),
          .head_size = head_size,
          .window = config.Has("sliding_window") ? config.Count("sliding_window") : 0,
          .rope = ReadRope(config, head_size)};
}

}  // namespace

DecoderShape::DecoderShape(const Config& config)
    : layers(config.Count("num_hidden_layers", kMaxLayers)),
      hidden(config.Count("hidden_size", kMaxFeatures)),
      intermediate(config.Count("intermediate_size", kMaxFeatures)),
      vocabulary(config.Count("vocab_size", kMaxVocabulary)),
      epsilon(static_cast<float>(config.Positive("rms_norm_eps"))),
      attention(ReadAttentionShape(config)) {}

Value Attention(const Scope& layer, Value x, const AttentionShape& shape) {
  const Value queries = layer.Linear(x, "attn_q", shape.heads * shape.head_size);
  const Value keys = layer.Linear(x, "attn_k", shape.kv_heads * shape.head_size);
  const Value values = layer.Linear(x, "attn_v", shape.kv_heads * shape.head_size);
  const Value turned_queries = queries.Rope(shape.rope);
  const Value turned_keys = keys.Rope(shape.rope);
  const float scale = 1 / std::sqrt(static_cast<float>(shape.head_size));
  const Value mixed = turned_queries.Attend(
      turned_keys.Remember(values, {shape.kv_heads, shape.head_size, shape.window}), {shape.heads, scale});
  return layer.Linear(mixed, "attn_output", x.features());
}

Value GatedMlp(const Scope& layer, Value x, int32_t intermediate) {
  const Value gate = layer.Linear(x, "ffn_gate", intermediate);
  const Value up = layer.Linear(x, "ffn_up", intermediate);
  return layer.Linear(gate.Activate({Activation::kSilu}) * up, "ffn_down", x.features());
}

Value Logits(const Scope& top, Value x, int32_t vocabulary) {
  return top.Linear(x, top.Has("output") ? "output" : "token_embd", vocabulary);
}

}  // namespace lodger
