#include "formats/architectures.h"

#include <algorithm>
#include <optional>

#include "formats/diagnosis.h"

namespace lodger {
namespace {

constexpr std::array<ModuleName, 13> kLlamaModules = {{
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"", "rope_freqs"},
    {"layers.#.input_layernorm", "blk.#.attn_norm"},
    {"layers.#.self_attn.q_proj", "blk.#.attn_q"},
    {"layers.#.self_attn.k_proj", "blk.#.attn_k"},
    {"layers.#.self_attn.v_proj", "blk.#.attn_v"},
    {"layers.#.self_attn.o_proj", "blk.#.attn_output"},
    {"layers.#.post_attention_layernorm", "blk.#.ffn_norm"},
    {"layers.#.mlp.gate_proj", "blk.#.ffn_gate"},
    {"layers.#.mlp.up_proj", "blk.#.ffn_up"},
    {"layers.#.mlp.down_proj", "blk.#.ffn_down"},
}};

constexpr std::array<Architecture, 2> kArchitectures = {{
    {.model_type = "llama",
     .gguf_name = "llama",
     .modules = kLlamaModules,
     .defaults = R"({"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "vocab_size": 32000,
                     "num_attention_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
                     "hidden_act": "silu", "rope_theta": 10000.0, "tie_word_embeddings": false})",
     .gguf_interleaves_qk = true},
    {.model_type = "mistral",
     .gguf_name = "llama",
     .modules = kLlamaModules,
     .defaults = R"({"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 32000,
                     "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
                     "rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 10000.0, "sliding_window": 4096,
                     "tie_word_embeddings": false})",
     .gguf_interleaves_qk = true},
}};

// The encoders of images and sound, and what joins them to the text model.
constexpr std::array<std::string_view, 7> kOtherSenses = {
    "v.", "a.", "mm.", "vision_tower.", "vision_model.", "multi_modal_projector.", "mm_projector."};

std::string_view NameIn(const Architecture& architecture, Naming naming) {
  return naming == Naming::kGguf ? architecture.gguf_name : architecture.model_type;
}

bool IsUnused(std::string_view name) {
  return name.ends_with("rotary_emb.inv_freq") ||
         std::any_of(kOtherSenses.begin(), kOtherSenses.end(), [&](auto prefix) { return name.starts_with(prefix); });
}

// The layer's number (empty if `pattern` has none), or nothing if `module` does not fit the pattern.
std::optional<std::string_view> MatchModule(std::string_view pattern, std::string_view module) {
  const size_t mark = pattern.find('#');
  if (mark == std::string_view::npos) {
    if (pattern.empty() || pattern != module) return std::nullopt;
    return "";
  }
  if (!module.starts_with(pattern.substr(0, mark))) return std::nullopt;
  const size_t end = module.find_first_not_of("0123456789", mark);
  if (end == mark || end == std::string_view::npos || module.substr(end) != pattern.substr(mark + 1)) {
    return std::nullopt;
  }
  return module.substr(mark, end - mark);
}

// Empty if the architecture has no such tensor.
std::string GgufNameOf(const Architecture& architecture, std::string_view name, Naming naming) {
  if (!name.ends_with(".weight") && !name.ends_with(".bias")) return "";
  const size_t dot = name.rfind('.');
  for (const ModuleName& module : architecture.modules) {
    const auto layer = MatchModule(naming == Naming::kGguf ? module.gguf : module.folder, name.substr(0, dot));
    if (!layer) continue;
    std::string result = Concat(module.gguf, name.substr(dot));
    if (!layer->empty()) result.replace(result.find('#'), 1, *layer);
    return result;
  }
  return "";
}

Tensor MakeTensor(const StoredTensor& stored, std::string name) {
  const std::string& path = stored.file->path();
  if (!stored.type) {
    std::string known;
    for (const WeightFormat& format : kWeightFormats) known += Concat(known.empty() ? "" : ", ", format.name);
    Fail(ErrorCode::kUnsupported, path, " stores tensor ", Quoted(stored.name), " as ", stored.type_name,
         ", which Lodger cannot run. Choose a file of another type. Lodger runs ", known, ".");
  }
  const int64_t weights = WeightCount(stored);
  const size_t rank = stored.shape.size();
  const int64_t columns = rank > 0 ? stored.shape[rank - 1] : 1;
  const int64_t rows = rank > 1 ? stored.shape[rank - 2] : 1;
  if (weights == 0 || weights / columns != rows) {
    FailDamaged(path, Concat("tensor ", Quoted(stored.name), " is neither a vector nor a matrix"));
  }
  return {.name = std::move(name),
          .rows = rows,
          .columns = columns,
          .stored_type = *stored.type,
          .type = *stored.type,
          .stored = stored.bytes,
          .file = stored.file};
}

int64_t CountIn(const Json& config, std::string_view key) { return config.Find(key)->AsInteger(key); }

// kCountSettings is in an order in which each of these finds what it needs.
std::optional<int64_t> ImpliedCount(const Json& config, std::string_view key) {
  if (key == "num_key_value_heads") return CountIn(config, "num_attention_heads");
  if (key == "head_dim") return CountIn(config, "hidden_size") / CountIn(config, "num_attention_heads");
  return std::nullopt;
}

void CopyCounts(const Json& settings, Naming naming, std::string_view source, Json& config) {
  for (const CountSetting& setting : kCountSettings) {
    const std::string_view name = naming == Naming::kGguf ? setting.gguf_key : setting.config_key;
    const Json* given = settings.Given(setting.config_key);
    const std::optional<int64_t> count =
        given != nullptr ? given->AsInteger(name) : ImpliedCount(config, setting.config_key);
    if (!count) FailDamaged(source, Concat("it does not give ", name));
    if (*count < 1 || *count > setting.limit) {
      FailDamaged(source, Concat(name, " is ", *count, ", but must be from 1 to ", Grouped(setting.limit)));
    }
    config.Set(setting.config_key, *count);
  }
  const int64_t heads = CountIn(config, "num_attention_heads");
  const int64_t shared_heads = CountIn(config, "num_key_value_heads");
  if (heads % shared_heads != 0) {
    FailDamaged(source, Concat(heads, " attention heads cannot share ", shared_heads, " key-value heads evenly"));
  }
  if (const int64_t size = CountIn(config, "head_dim"); size % 2 != 0) {
    FailDamaged(source, Concat("its heads have ", size, " features, but RoPE needs an even number"));
  }
}

double NumberIn(const Json& settings, std::string_view key, double low, double high, std::string_view source) {
  const Json* given = settings.Given(key);
  if (given == nullptr) FailDamaged(source, Concat("it does not give ", key));
  const double value = given->AsNumber(key);
  const bool inside = value >= low && value <= high;
  if (!inside) FailDamaged(source, Concat(key, " is ", value, ", but must be from ", low, " to ", high));
  return value;
}

}  // namespace

const Architecture& FindArchitecture(std::string_view name, Naming naming, std::string_view source) {
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    if (NameIn(architecture, naming) == name) return architecture;
    const std::string quoted = Quoted(NameIn(architecture, naming));
    if (known.find(quoted) == std::string::npos) known += Concat(known.empty() ? "" : ", ", quoted);
  }
  Fail(ErrorCode::kUnsupported, source, " names the architecture ", Quoted(name), ", which Lodger cannot run. It runs ",
       known, ".");
}

void FailOnExperts(std::string_view source, int64_t experts) {
  Fail(ErrorCode::kUnsupported, source, " describes a mixture of experts (", experts,
       " of them), which Lodger cannot run. Choose a dense model.");
}

Json CompleteConfig(const Json& settings, Naming naming, std::string_view source) {
  constexpr double kMaxRopeSetting = 1e18;
  Json config;
  CopyCounts(settings, naming, source, config);
  config.Set("rms_norm_eps", NumberIn(settings, "rms_norm_eps", 0, 1, source));
  const Json* activation = settings.Given("hidden_act");
  if (activation == nullptr) FailDamaged(source, "it does not give hidden_act");
  config.Set("hidden_act", activation->AsString("hidden_act") == "swish" ? Json("silu") : *activation);

  Json rope = *settings.Find("rope_parameters");
  rope.Set("rope_theta", NumberIn(rope, "rope_theta", 1, kMaxRopeSetting, source));
  if (rope.Given("factor") != nullptr) rope.Set("factor", NumberIn(rope, "factor", 1e-3, kMaxRopeSetting, source));
  config.Set("rope_parameters", std::move(rope));

  if (const Json* given = settings.Given("sliding_window")) {
    const int64_t window = given->AsInteger("sliding_window");
    if (window < 1) FailDamaged(source, Concat("sliding_window is ", window, ", but must be at least 1"));
    if (window < CountIn(config, "max_position_embeddings")) config.Set("sliding_window", window);
  }
  return config;
}

TensorSet NameTensors(const Architecture& architecture, std::span<const StoredTensor> stored, Naming naming) {
  constexpr std::string_view kBody = "model.";
  TensorSet tensors;
  for (const StoredTensor& tensor : stored) {
    std::string_view bare = tensor.name;
    if (naming == Naming::kFolder && bare.starts_with(kBody)) bare.remove_prefix(kBody.size());
    if (IsUnused(bare)) continue;
    const std::string name = GgufNameOf(architecture, bare, naming);
    if (name.empty()) {
      Fail(ErrorCode::kUnsupported, tensor.file->path(), " holds the tensor ", Quoted(tensor.name),
           ", which has no place in a ", NameIn(architecture, naming),
           " model as Lodger knows it. The model would give wrong answers without it.");
    }
    if (!tensors.emplace(name, MakeTensor(tensor, name)).second) {
      FailDamaged(tensor.file->path(), Concat("tensor ", Quoted(tensor.name), " appears under two names"));
    }
  }
  return tensors;
}

bool IsQueryOrKey(std::string_view name) {
  const std::string_view module = name.substr(0, name.rfind('.'));
  return module.ends_with(".attn_q") || module.ends_with(".attn_k");
}

void CheckWholeHeads(const Tensor& tensor, int64_t head_size) {
  if (const int64_t outputs = tensor.rows == 1 ? tensor.columns : tensor.rows; outputs % head_size != 0) {
    FailDamaged(
        tensor.file ? tensor.file->path() : "The model",
        Concat("the ", outputs, " outputs of tensor ", Quoted(tensor.name), " do not make heads of ", head_size));
  }
}

}  // namespace lodger
