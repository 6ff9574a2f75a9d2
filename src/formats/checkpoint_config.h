// The settings of a Checkpoint, into which both formats' are translated.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/architectures.h"
#include "formats/model_files.h"
#include "formats/model_task.h"

namespace lodger {

// A count that every family has.
struct CountSetting {
  std::string_view config_key;
  std::string_view gguf_key;  // after the architecture's name and a dot
  int64_t limit;
};

inline constexpr std::array<CountSetting, 8> kCountSettings = {{
    {"hidden_size", "embedding_length", 1 << 20},
    {"intermediate_size", "feed_forward_length", 1 << 22},
    {"num_hidden_layers", "block_count", kMaxLayerCount},
    {"num_attention_heads", "attention.head_count", 1 << 12},
    {"num_key_value_heads", "attention.head_count_kv", 1 << 12},
    {"head_dim", "attention.key_length", 1 << 12},
    {"vocab_size", "vocab_size", 1 << 24},
    {"max_position_embeddings", "context_length", 1 << 30},
}};

inline constexpr Setting kWindowSetting = {"sliding_window", "attention.sliding_window"};
inline constexpr Setting kLayerTypesSetting = {"layer_types"};
inline constexpr std::string_view kSlidingLayer = "sliding_attention";

// Keeps the settings that the architecture reads, fills in the counts that follow from others, and drops a window that
// no layer has a use for. Throws kBadModel for one that is missing or absurd. Messages use the names that the file
// does.
Json CompleteConfig(const Architecture& architecture, const Json& settings, Naming naming, std::string_view source);

// How many experts the file's `key` gives, or 0. Throws kUnsupported if the architecture has none.
int64_t ExpertCount(const Architecture& architecture, const Settings& settings, std::string_view key, int64_t dense);

// Records a task other than generating, and leaves out the heads that it does not use.
void FitToTask(Task task, Checkpoint& checkpoint);

// A value for "layer_types": `type` where `marks` is not 0, and otherwise full attention.
Json LayerTypes(const std::vector<int64_t>& marks, std::string_view type);
// The reverse, from a Checkpoint's settings, as an array of booleans.
Json::Array LayersOfType(const Settings& config, std::string_view type);
// 0 for the last of each `period` layers, and 1 for the others.
std::vector<int64_t> AllButEvery(int64_t period, int64_t layers);

}  // namespace lodger
