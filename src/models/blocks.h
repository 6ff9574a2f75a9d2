// The parts that families share.
#pragma once

#include "graph/builder.h"
#include "models/config.h"
#include "models/shapes.h"

namespace lodger {

struct Projections {
  Value queries;
  Value keys;
  Value values;
};

// Through attn_q, attn_k and attn_v.
Projections Project(const Scope& layer, Value x, const AttentionShape& shape);

struct Attended {
  Value result;
  Value memory;  // for a later layer that shares these keys and values
};

// Norms the queries and keys if the shape says so (attn_q_norm, attn_k_norm), turns them, and attends.
Attended Attend(const Scope& layer, Projections heads, const AttentionShape& shape);

// Grouped-query attention: Project, Attend and attn_output.
Value Attention(const Scope& layer, Value x, const AttentionShape& shape);

// ffn_down(activation(ffn_gate(x)) * ffn_up(x))
Value GatedMlp(const Scope& layer, Value x, int32_t intermediate, Activation activation);

// What a decoder gives for its final hidden state: that state if the model embeds, and otherwise logits, through
// "output" or a tied embedding table, under any final_logit_softcapping.
Value DecoderOutput(const Scope& top, Value x, const Config& config);

}  // namespace lodger
