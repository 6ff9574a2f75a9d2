#include "formats/tensor_names.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "formats/diagnosis.h"

namespace lodger {
namespace {

constexpr std::array<ModuleName, 13> kDecoderModules = {{
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"layers.#.input_layernorm", "blk.#.attn_norm"},
    {"layers.#.self_attn.q_proj", "blk.#.attn_q"},
    {"layers.#.self_attn.k_proj", "blk.#.attn_k"},
    {"layers.#.self_attn.v_proj", "blk.#.attn_v"},
    {"", "blk.#.attn_qkv"},
    {"layers.#.self_attn.o_proj", "blk.#.attn_output"},
    {"layers.#.post_attention_layernorm", "blk.#.ffn_norm"},
    {"layers.#.mlp.gate_proj", "blk.#.ffn_gate"},
    {"layers.#.mlp.up_proj", "blk.#.ffn_up"},
    {"layers.#.mlp.down_proj", "blk.#.ffn_down"},
}};

// What a checkpoint may put, in any order, before the names of its text model.
constexpr std::array<std::string_view, 3> kWrappers = {"model.", "language_model.", "bert."};

// The encoders of images and sound, and what joins them to the text model.
constexpr std::array<std::string_view, 12> kOtherSenses = {
    "v.",      "a.",           "mm.",           "vision_tower.", "vision_model.", "multi_modal_projector.",
    "visual.", "audio_tower.", "mm_projector.", "embed_vision.", "embed_audio.",  "vision_embedder."};

// The length of the first of `prefixes` that `name` begins with, or 0.
size_t PrefixOf(std::string_view name, std::span<const std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (name.starts_with(prefix)) return prefix.size();
  }
  return 0;
}

// `to`, with the numbers that `name` has where `from` has its marks; nothing if `name` does not fit `from`.
std::optional<std::string> Translate(std::string_view name, std::string_view from, std::string_view to) {
  std::vector<std::string_view> numbers;
  for (const char letter : from) {
    const size_t size = letter == '#' ? std::min(name.find_first_not_of("0123456789"), name.size()) : 1;
    if (size == 0 || (letter != '#' && !name.starts_with(letter))) return std::nullopt;
    if (letter == '#') numbers.push_back(name.substr(0, size));
    name.remove_prefix(size);
  }
  if (from.empty() || !name.empty()) return std::nullopt;
  std::string result(to);
  for (const std::string_view number : numbers) result.replace(result.find('#'), 1, number);
  return result;
}

struct Place {
  std::string name;
  ModuleName::Form form;
};

std::optional<Place> PlaceOf(const Architecture& architecture, std::string_view name, Naming naming,
                             Naming wanted = Naming::kGguf) {
  // Old checkpoints of BERT call a layer norm's weight gamma, and its bias beta.
  const bool is_weight = name.ends_with(".weight") || name.ends_with("LayerNorm.gamma");
  const bool is_bias = name.ends_with(".bias") || name.ends_with("LayerNorm.beta");
  const std::string_view stem = is_weight || is_bias ? name.substr(0, name.rfind('.')) : "";
  for (const auto modules : {architecture.modules, std::span<const ModuleName>(kDecoderModules)}) {
    for (const ModuleName& module : modules) {
      const std::string_view pattern = naming == Naming::kGguf ? module.gguf : module.folder;
      const std::string_view result = wanted == Naming::kGguf ? module.gguf : module.folder;
      if (result.empty()) continue;
      if (auto whole = Translate(name, pattern, result)) return Place{std::move(*whole), module.form};
      if (const auto begun = Translate(stem, pattern, result)) {
        return Place{*begun + (is_weight ? ".weight" : ".bias"), module.form};
      }
    }
  }
  return std::nullopt;
}

Tensor MakeTensor(const StoredTensor& stored, const Place& place, int64_t experts) {
  if (!stored.type) {
    std::string known;
    for (const WeightFormat& format : kWeightFormats) known += Concat(known.empty() ? "" : ", ", format.name);
    Fail(ErrorCode::kUnsupported, stored.file->path(), " stores tensor ", Quoted(stored.name), " as ", stored.type_name,
         ", which Lodger cannot run. Choose a file of another type. Lodger runs ", known, ".");
  }
  const int64_t weights = WeightCount(stored);
  const size_t rank = stored.shape.size();
  const int64_t columns = rank > 0 ? stored.shape[rank - 1] : 1;
  const int64_t last_rows = rank > 1 ? stored.shape[rank - 2] : 1;
  const int64_t matrices = weights == 0 ? 0 : weights / columns / last_rows;
  if (place.form == ModuleName::kExpertStack) {
    if (matrices == 0 || matrices != experts) {
      FailDamaged(stored, Concat("has ", matrices, " matrices for ", experts, " experts"));
    }
  } else if (matrices == 0 || (matrices > 1 && (place.form != ModuleName::kConvolution || last_rows != 1))) {
    FailDamaged(stored, "is neither a vector nor a matrix");
  }
  return AsMatrix(stored, place.name);
}

std::string_view WithoutWrappers(std::string_view name) {
  while (const size_t size = PrefixOf(name, kWrappers)) name.remove_prefix(size);
  return name;
}

}  // namespace

bool IsBesideTheText(const Architecture& architecture, std::string_view name, Naming naming) {
  const std::string_view bare = naming == Naming::kFolder ? WithoutWrappers(name) : name;
  if (naming == Naming::kFolder && PrefixOf(bare, architecture.unused) > 0) return true;
  return PrefixOf(bare, kOtherSenses) > 0 || bare.ends_with("rotary_emb.inv_freq");
}

std::optional<std::string> GgufNameOf(const Architecture& architecture, std::string_view name, Naming naming) {
  const auto place = PlaceOf(architecture, naming == Naming::kFolder ? WithoutWrappers(name) : name, naming);
  return place ? std::optional(place->name) : std::nullopt;
}

TensorSet NameTensors(const Architecture& architecture, std::span<const StoredTensor> stored, Naming naming,
                      int64_t experts) {
  TensorSet tensors;
  for (const StoredTensor& tensor : stored) {
    if (IsBesideTheText(architecture, tensor.name, naming)) continue;
    const std::string_view bare = naming == Naming::kFolder ? WithoutWrappers(tensor.name) : tensor.name;
    const std::optional<Place> place = PlaceOf(architecture, bare, naming);
    if (!place) {
      Fail(ErrorCode::kUnsupported, tensor.file->path(), " holds the tensor ", Quoted(tensor.name),
           ", which has no place in a ", architecture.gguf_name,
           " model as Lodger knows it. The model would give wrong answers without it.");
    }
    if (!tensors.emplace(place->name, MakeTensor(tensor, *place, experts)).second) {
      FailDamaged(tensor, "appears under two names");
    }
  }
  return tensors;
}

std::string WithFolderNames(const Architecture& architecture, std::span<const StoredTensor> stored,
                            std::string_view message) {
  const auto wrapping = [](std::string_view name) {
    return name.substr(0, name.size() - WithoutWrappers(name).size());
  };
  const auto folder_name = [&](std::string_view word) {
    const bool is_tensor = word.ends_with(".weight") || word.ends_with(".bias") || LayerOf(word) >= 0;
    const auto place = is_tensor ? PlaceOf(architecture, word, Naming::kGguf, Naming::kFolder) : std::nullopt;
    if (!place) return std::string(word);
    // A missing tensor would have been wrapped as its neighbours are.
    const std::string_view beginning = std::string_view(place->name).substr(0, place->name.find('.') + 1);
    std::string_view prefix;
    for (const StoredTensor& tensor : stored) {
      const std::string_view bare = WithoutWrappers(tensor.name);
      if (bare == place->name) return tensor.name;
      if (bare.starts_with(beginning)) prefix = wrapping(tensor.name);
    }
    return Concat(prefix, place->name);
  };
  std::string result;
  while (!message.empty()) {
    size_t size = std::min(message.find_first_of(" ,\""), message.size());
    if (size > 0 && message[size - 1] == '.') --size;  // a sentence's end
    size = std::max<size_t>(size, 1);
    result += folder_name(message.substr(0, size));
    message.remove_prefix(size);
  }
  return result;
}

bool HasPlaceFor(const Architecture& architecture, std::string_view name) {
  return PlaceOf(architecture, name, Naming::kGguf).has_value();
}

}  // namespace lodger
