// How a family's settings and tensors are spelled in the two formats. Each has a file in families/.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/settings.h"
#include "quant/tensor.h"

namespace lodger {

enum class Naming : uint8_t { kFolder, kGguf };

// The name of a module, to which ".weight" or ".bias" is added, or of a tensor. Each # stands for a number.
struct ModuleName {
  enum Form : uint8_t {
    kMatrix,       // or a vector
    kExpertStack,  // a matrix for each expert, which come to lie one under another
    kConvolution,  // features x 1 x taps, or features x taps
  };

  std::string_view folder;  // less a prefix such as "model."; empty if only GGUF has it
  std::string_view gguf;
  Form form = kMatrix;
};

struct ModelType {
  std::string_view name;                   // config.json's model_type
  std::string_view other_defaults = "{}";  // where they differ from the architecture's
  bool multimodal = false;                 // the text model's settings may be under "text_config"
};

// A setting that goes into the Checkpoint as it is.
struct Setting {
  std::string_view config_key;
  std::string_view gguf_key;  // after the architecture's name and a dot; empty if no key simply holds it
  bool real = false;
};

// Place i of a GGUF file's tensor holds row order[i], or that column. Empty if they stay in order.
struct Reordering {
  std::vector<int64_t> order;
  bool of_columns = false;
};

// All but the first three fields say how the family differs from a plain decoder.
struct Architecture {
  std::string_view gguf_name;
  std::span<const ModelType> model_types;
  // JSON: what Transformers assumes where config.json is silent. "sliding_window", "attention_bias" and "mlp_bias" are
  // read only if they appear here.
  std::string_view defaults;

  std::string_view gguf_alias;               // of the GGUF files of a multimodal model on this text model
  std::string_view gguf_defaults = "{}";     // JSON, under config.json's keys: what llama.cpp assumes
  std::span<const Setting> settings;         // beside the counts, the norms' epsilon, the activation and RoPE
  std::span<const ModuleName> modules;       // these come before those that most decoders have
  std::span<const std::string_view> unused;  // the beginnings of names that a folder has and no task needs
  std::span<const std::string_view> biased;  // the roles (see RoleOf) of the modules that must have a bias
  bool encoder = false;                      // layer norms, no RoPE, and each token sees its whole text
  bool forgiving = false;                    // a missing bias or odd RoPE setting, which others refuse, still runs
  bool joined_projections = false;           // the family itself reads attn_qkv, which is otherwise split
  bool gated_queries = false;                // attn_q has twice the rows
  bool partial_rope = false;                 // RoPE may turn only a part of each head
  bool gguf_interleaves_qk = false;          // see Tensor::interleaved_head_size
  bool gguf_needs_rope_divisors = false;
  bool gguf_has_any_bias = false;  // otherwise llama.cpp takes biases only on queries, keys and values

  // What the tables cannot say. Each may be null.
  // Rewrites config.json's settings, defaults included, as Transformers' class does, and tensors to GGUF's values.
  void (*from_folder)(Settings& settings, TensorSet& tensors) = nullptr;
  // Sets what the keys do not simply hold. What it leaves unset is then read as usual.
  void (*from_gguf)(const Settings& keys, const TensorSet& tensors, Json& config) = nullptr;
  // The reverse; and makes `config` what the file is to give back. Whatever else does not come back is refused.
  void (*to_gguf)(Settings& config, Json& keys) = nullptr;
  Reordering (*gguf_order)(const Settings& config, const Tensor& tensor) = nullptr;

  const ModelType* FindType(std::string_view name) const;
  bool HasSetting(std::string_view config_key) const;
  Setting Epsilon() const;
};

extern const Architecture kBertFiles;
extern const Architecture kGemma3Files;
extern const Architecture kGemma4Files;
extern const Architecture kLfm2Files;
extern const Architecture kLlamaFiles;
extern const Architecture kPhi3Files;
extern const Architecture kQwen2Files;
extern const Architecture kQwen3Files;
extern const Architecture kQwen35Files;
extern const Architecture kQwen3MoeFiles;
extern const Architecture kSmolLm3Files;

// Throws kUnsupported, naming `source` and what does run.
const Architecture& FindArchitecture(std::string_view name, Naming naming, std::string_view source);

}  // namespace lodger
