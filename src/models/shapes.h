// The hyperparameters that families share, read and checked once.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "models/config.h"

namespace lodger {

// Small enough that the products which families form cannot overflow.
inline constexpr int32_t kMaxLayers = 1024;
inline constexpr int32_t kMaxHeads = 1024;
inline constexpr int32_t kMaxHeadSize = 1024;
inline constexpr int32_t kMaxFeatures = 1 << 20;
inline constexpr int32_t kMaxVocabulary = 1 << 24;
inline constexpr int32_t kMaxExperts = 1024;

// The values of "layer_types".
inline constexpr std::string_view kFullAttention = "full_attention";
inline constexpr std::string_view kSlidingAttention = "sliding_attention";

struct AttentionShape {
  int32_t heads = 0;
  StateSpec state;
  RopeSpec rope;
  float scale = 1;
  float qk_epsilon = 0;  // of an RMS norm on each query and key head; 0 for no such norm

  int32_t query_features() const { return heads * state.head_size; }
  int32_t key_features() const { return state.heads * state.head_size; }
};

// Scaled by the root of the head size, with no window and no RoPE.
AttentionShape ReadAttention(const Config& config, std::string_view head_size_key = "head_dim",
                             std::string_view kv_heads_key = "num_key_value_heads");

Activation ReadActivation(const Config& config);

// `used_key` gives how many experts a token uses.
ExpertsSpec ReadExperts(const Config& config, std::string_view used_key, bool normalised);

struct DecoderShape {
  // Refuses a layer of a type that is not among `known_types`.
  explicit DecoderShape(const Config& config,
                        std::initializer_list<std::string_view> known_types = {kFullAttention, kSlidingAttention});

  bool Slides(int32_t layer) const { return layer_types[layer] == kSlidingAttention; }
  const AttentionShape& AttentionOf(int32_t layer) const { return Slides(layer) ? local : global; }
  void NormQueriesAndKeys() { global.qk_epsilon = local.qk_epsilon = epsilon; }

  int32_t layers;
  int32_t hidden;
  int32_t intermediate;
  int32_t vocabulary;
  float epsilon;
  Activation activation;
  std::vector<std::string_view> layer_types;
  AttentionShape global;
  AttentionShape local;  // of layers with a sliding window
};

}  // namespace lodger
