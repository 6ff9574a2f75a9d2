// How each family's settings and tensors are named in the two formats.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "formats/stored_tensor.h"
#include "quant/tensor.h"

namespace lodger {

// A module's name, to which ".weight" or ".bias" is added. A # stands for the layer's number.
struct ModuleName {
  std::string_view folder;  // less the leading "model."
  std::string_view gguf;
};

struct Architecture {
  std::string_view model_type;  // in config.json
  std::string_view gguf_name;   // several model types may share one; the first speaks for GGUF files
  std::span<const ModuleName> modules;
  // JSON: what Transformers assumes where config.json is silent. "sliding_window" is read only if it appears here.
  std::string_view defaults;
  bool gguf_interleaves_qk = false;  // see Tensor::interleaved_head_size
};

// A count that every family has.
struct CountSetting {
  std::string_view config_key;
  std::string_view gguf_key;  // after the architecture's name and a dot
  int64_t limit;
};

inline constexpr std::array<CountSetting, 8> kCountSettings = {{
    {"hidden_size", "embedding_length", 1 << 20},
    {"intermediate_size", "feed_forward_length", 1 << 22},
    {"num_hidden_layers", "block_count", 1 << 12},
    {"num_attention_heads", "attention.head_count", 1 << 12},
    {"num_key_value_heads", "attention.head_count_kv", 1 << 12},
    {"head_dim", "attention.key_length", 1 << 12},
    {"vocab_size", "vocab_size", 1 << 24},
    {"max_position_embeddings", "context_length", 1 << 30},
}};

enum class Naming : uint8_t { kFolder, kGguf };

// Throws kUnsupported, naming `source` and what does run.
const Architecture& FindArchitecture(std::string_view name, Naming naming, std::string_view source);

[[noreturn]] void FailOnExperts(std::string_view source, int64_t experts);

// Fills in the counts that follow from others, drops a sliding window that covers the whole context, and throws
// kBadModel for a setting that is missing or absurd. Messages use the names that the file does.
Json CompleteConfig(const Json& settings, Naming naming, std::string_view source);

// Gives the tensors their GGUF names, leaving out those that text does not need. Throws kUnsupported for a tensor that
// has no place in the architecture, or whose type cannot run.
TensorSet NameTensors(const Architecture& architecture, std::span<const StoredTensor> stored, Naming naming);

// Whether a GGUF name is that of a query or key weight or bias.
bool IsQueryOrKey(std::string_view name);

// Throws kBadModel unless the outputs of such a tensor make whole heads, which reordering them relies on.
void CheckWholeHeads(const Tensor& tensor, int64_t head_size);

}  // namespace lodger
