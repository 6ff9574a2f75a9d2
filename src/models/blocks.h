// The parts that families share.
#pragma once

#include "graph/builder.h"
#include "models/config.h"

namespace lodger {

struct AttentionShape {
  int32_t heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;
  int32_t window = 0;
  RopeSpec rope;
};

// The hyperparameters that every decoder has.
struct DecoderShape {
  explicit DecoderShape(const Config& config);

  int32_t layers;
  int32_t hidden;
  int32_t intermediate;
  int32_t vocabulary;
  float epsilon;
  AttentionShape attention;
};

// Grouped-query attention with RoPE: attn_q, attn_k, attn_v and attn_output.
Value Attention(const Scope& layer, Value x, const AttentionShape& shape);

// ffn_down(silu(ffn_gate(x)) * ffn_up(x))
Value GatedMlp(const Scope& layer, Value x, int32_t intermediate);

// Through "output", or through the embedding table where the two are tied.
Value Logits(const Scope& top, Value x, int32_t vocabulary);

}  // namespace lodger
