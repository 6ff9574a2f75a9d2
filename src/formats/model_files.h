// A model on disk, GGUF or Hugging Face, behind one face.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "formats/metadata.h"
#include "quant/tensor.h"

namespace lodger {

// What a family is built from, with the two formats' names and conventions reconciled.
struct Checkpoint {
  std::string architecture;  // GGUF's name for it: "llama"
  // Hyperparameters under the keys of Transformers' config.json, with its defaults filled in. RoPE is always under
  // "rope_parameters" {"rope_type", "rope_theta", ...}, however the file spells it. GGUF's table of frequency
  // divisors appears there as {"rope_type": "divisors", "divisors": [...]}. Sliding layers with a RoPE of their own
  // have it under "local_rope_parameters", and "task" is "embed" or "rerank" for a model that does not generate.
  Json config;
  TensorSet tensors;  // tied embeddings have no "output.weight"
  std::vector<std::string> warnings;
};

// A path, or a part of an open file that holds one GGUF file.
using ModelSource = std::variant<std::string, FileRegion>;

class ModelFiles {
 public:
  // Takes a GGUF file, the first part of a split one, or a Hugging Face folder. Checks a GGUF's header and that the
  // file is whole. Needs no supported architecture or weight type, and in a folder no weights.
  static std::unique_ptr<ModelFiles> Open(const ModelSource& source);
  virtual ~ModelFiles() = default;

  // Null for a folder.
  virtual const Metadata* metadata() const = 0;

  // A JSON file of a folder, such as "tokenizer.json". Null if it is absent, and for a GGUF file.
  virtual Json ReadJson(const std::string& name) const = 0;

  // The chat templates by name: "default", and sometimes others such as "tool_use".
  virtual std::map<std::string, std::string, std::less<>> ChatTemplates() const = 0;

  // The model's own settings under the keys of generation_config.json ("do_sample", "temperature", "top_k",
  // "top_p", "min_p", "repetition_penalty"), each only if it has one, and "eos_token_id" as an array. "unapplied" names
  // its other settings that would change a reply.
  virtual Json GenerationDefaults() const = 0;

  // {"format", "architecture", "name", "parameters", "weight_bytes", "files", "metadata", "tensors"}, always all
  // present; what the files do not tell is empty or 0. "files" has the paths that hold weights, and each of "tensors"
  // is {"name", "type", "shape", "bytes"}. A long array in "metadata" appears as {"count", "first"}.
  virtual Json Describe() const = 0;

  // Throws kUnsupported, by name, for an architecture or a weight type that cannot run.
  virtual Checkpoint ReadCheckpoint() const = 0;

  // An error about the Checkpoint, with its tensors called what these files call them.
  virtual Error InOwnNames(const Error& error) const { return error; }
};

}  // namespace lodger
