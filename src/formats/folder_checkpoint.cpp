#include "formats/folder_checkpoint.h"

#include <vector>

#include "formats/biases.h"
#include "formats/checkpoint_config.h"
#include "formats/diagnosis.h"
#include "formats/tensor_names.h"

namespace lodger {
namespace {

// "quantization" is MLX's spelling.
void RefuseQuantization(const Json& config, const std::string& source) {
  for (const std::string_view key : {"quantization_config", "quantization"}) {
    const Json* scheme = config.Given(key);
    if (scheme == nullptr) continue;
    const Json* method = scheme->Given("quant_method");
    Fail(ErrorCode::kUnsupported, source, " says that the weights are quantised with ",
         method != nullptr && method->is_string() ? Quoted(method->AsString(key)) : "another tool's scheme", " (", key,
         "), which Lodger cannot run. Use the unquantised model or a GGUF file.");
  }
}

const ModelType& TypeOfConfig(const Architecture& architecture, const Json& config) {
  return *architecture.FindType(config.Find("model_type")->AsString("model_type"));
}

// The text model's settings. A null in config.json stands, since it turns a default off.
Settings WithDefaults(const Architecture& architecture, const Json& config, const std::string& source) {
  const ModelType& type = TypeOfConfig(architecture, config);
  const Json* text = type.multimodal ? config.Given("text_config") : nullptr;
  Json::Object members = (text != nullptr ? *text : config).AsObject("text_config");
  Json settings = std::move(members);
  if (config.Given("tie_word_embeddings") != nullptr && *config.Given("tie_word_embeddings") == Json(true)) {
    settings.Set("tie_word_embeddings", true);
  }
  Json defaults = Json::Parse(architecture.defaults, "defaults");
  const Json others = Json::Parse(type.other_defaults, "defaults");
  for (const auto& [key, value] : others.AsObject("defaults")) defaults.Set(key, value);
  for (const auto& [key, value] : defaults.AsObject("defaults")) {
    if (settings.Find(key) == nullptr) settings.Set(key, value);
  }
  for (const std::string_view key : {"sliding_window", "attention_bias", "mlp_bias", "local_rope_parameters"}) {
    if (defaults.Find(key) == nullptr) settings.Set(key, nullptr);
  }
  return {std::move(settings), source};
}

// What is inside the group of settings prevails over what is beside it.
Json UnifiedRope(const Json& given, const Json& settings) {
  const auto either = [&](std::string_view key) {
    return given.Given(key) != nullptr ? given.Given(key) : settings.Given(key);
  };
  const Json* named = given.Given("rope_type") != nullptr ? given.Given("rope_type") : given.Given("type");
  std::string type = named != nullptr ? named->AsString("rope_type") : "default";
  if (type == "mrope") type = "default";  // in text, its three positions are the same

  Json::Object members;
  for (const auto& [key, value] : given.AsObject("rope_parameters")) {
    if (value.is_object()) {
      Fail(ErrorCode::kUnsupported, "The model has separate RoPE settings for ", Quoted(key),
           " layers. Lodger cannot run such a model.");
    }
    if (!value.is_null() && key != "type" && key != "partial_rotary_factor") members.emplace_back(key, value);
  }
  Json rope = std::move(members);
  rope.Set("rope_type", type);
  if (const Json* theta = either("rope_theta")) rope.Set("rope_theta", *theta);
  if (const Json* part = either("partial_rotary_factor")) {
    if (part->AsNumber("partial_rotary_factor") != 1) rope.Set("partial_rotary_factor", *part);
  }
  if (type == "llama3" || type == "yarn" || type == "longrope") {
    constexpr std::string_view kOriginal = "original_max_position_embeddings";
    const Json* original = settings.Given(kOriginal) != nullptr ? settings.Given(kOriginal) : given.Given(kOriginal);
    if (original == nullptr) original = settings.Find("max_position_embeddings");
    rope.Set(kOriginal, *original);
  }
  return rope;
}

// Transformers ignores a factor that has no type, and a partial_rotary_factor in most families.
void CheckRope(const Architecture& architecture, const Json& given, const Settings& rope, Checkpoint& checkpoint) {
  const bool scaled = given.Given("factor") != nullptr || given.Given("long_factor") != nullptr;
  if (scaled && given.Given("rope_type") == nullptr && given.Given("type") == nullptr) {
    constexpr std::string_view kFault = "The model's config.json scales RoPE by a factor but gives no rope_type";
    if (!architecture.forgiving) Fail(ErrorCode::kBadModel, kFault, ". Add it.");
    checkpoint.warnings.push_back(Concat(kFault, ", so RoPE is not scaled."));
  }
  if (!architecture.forgiving && !architecture.partial_rope && rope.Name("rope_type", "") != "proportional") {
    rope.RefuseUnless(R"({"partial_rotary_factor": 1})");
  }
}

// Transformers prefers the old "rope_scaling" to "rope_parameters".
void UnifyRopes(const Architecture& architecture, Settings& settings, Checkpoint& checkpoint) {
  const auto unify = [&](std::string_view key, const Json& group) {
    const Settings rope(UnifiedRope(group, settings.values()), settings.source());
    CheckRope(architecture, group, rope, checkpoint);
    settings.Set(key, rope.values());
  };
  Json given = Json::Object();
  for (const std::string_view key : {"rope_parameters", "rope_scaling"}) {
    const Json* group = settings.Given(key);
    if (group != nullptr && !group->AsObject(key).empty()) given = *group;
  }
  unify("rope_parameters", given);
  if (const Json* local = settings.Given("local_rope_parameters")) unify("local_rope_parameters", *local);
}

void CheckConfiguredBiases(const Architecture& architecture, const Settings& settings, Checkpoint& checkpoint) {
  std::vector<std::string_view> roles(architecture.biased.begin(), architecture.biased.end());
  if (settings.Flag("attention_bias")) roles.insert(roles.end(), {"attn_q", "attn_k", "attn_v", "attn_output"});
  if (settings.Flag("mlp_bias")) roles.insert(roles.end(), {"ffn_gate", "ffn_up", "ffn_down"});
  CheckBiases(architecture, roles, checkpoint);
}

void TieEmbeddings(bool tied, const std::string& source, TensorSet& tensors) {
  const auto output = tensors.find("output.weight");
  if (!tied && output == tensors.end()) {
    Fail(ErrorCode::kBadModel, "The weights lack lm_head.weight, and ", source,
         " does not set tie_word_embeddings. Use a model that was saved with its language-model head.");
  }
  // Of two tied tensors, a file may keep either. If it keeps both they may differ, and Transformers then uses both.
  if (!tied || output == tensors.end() || tensors.contains("token_embd.weight")) return;
  Tensor embedding = std::move(output->second);
  tensors.erase(output);
  embedding.name = "token_embd.weight";
  tensors.emplace("token_embd.weight", std::move(embedding));
}

}  // namespace

const Architecture& ArchitectureOfConfig(const Json& config, const std::string& source) {
  const Json* type = config.Given("model_type");
  if (type == nullptr || !type->is_string()) FailDamaged(source, "it does not name a model_type");
  const Architecture& architecture = FindArchitecture(type->AsString("model_type"), Naming::kFolder, source);
  RefuseQuantization(config, source);
  const Json* text = TypeOfConfig(architecture, config).multimodal ? config.Given("text_config") : nullptr;
  if (text == nullptr) return architecture;
  RefuseQuantization(*text, source);
  const Json* inner = text->Given("model_type");
  if (inner != nullptr && (!inner->is_string() || architecture.FindType(inner->AsString("")) == nullptr)) {
    Settings(*text, source, "text_config.").Refuse("model_type", "is " + ShownSetting(*inner));
  }
  return architecture;
}

Checkpoint ReadFolderCheckpoint(const Architecture& architecture, const Json& config, const std::string& source,
                                std::span<const StoredTensor> tensors, Task task) {
  return BlamingFile(source, [&] {
    Settings settings = WithDefaults(architecture, config, source);
    settings.Rename("num_local_experts", "num_experts");
    const int64_t experts = ExpertCount(architecture, settings, "num_experts", 1);
    Checkpoint checkpoint{.architecture = std::string(architecture.gguf_name),
                          .tensors = NameTensors(architecture, tensors, Naming::kFolder, experts)};
    if (architecture.from_folder != nullptr) architecture.from_folder(settings, checkpoint.tensors);
    settings.RefuseUnless(R"({"per_layer_config": {}})");
    if (!architecture.encoder) {
      settings.RefuseUnless(R"({"is_causal": true, "use_bidirectional_attention": false})");
      UnifyRopes(architecture, settings, checkpoint);
    }
    checkpoint.config = CompleteConfig(architecture, settings.values(), Naming::kFolder, source);
    if (task == Task::kGenerate) TieEmbeddings(settings.Flag("tie_word_embeddings"), source, checkpoint.tensors);
    FitToTask(task, checkpoint);
    CheckConfiguredBiases(architecture, settings, checkpoint);
    return checkpoint;
  });
}

}  // namespace lodger
