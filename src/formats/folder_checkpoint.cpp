#include "formats/folder_checkpoint.h"

#include "formats/diagnosis.h"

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

// A null in config.json stands, since it turns a default off.
Json WithDefaults(const Architecture& architecture, const Json& config) {
  Json settings = config;
  const Json defaults = Json::Parse(architecture.defaults, "defaults");
  for (const auto& [key, value] : defaults.AsObject("defaults")) {
    if (config.Find(key) == nullptr) settings.Set(key, value);
  }
  if (defaults.Find("sliding_window") == nullptr) settings.Set("sliding_window", nullptr);
  return settings;
}

// Transformers prefers the old "rope_scaling" to "rope_parameters", and what is inside either to what is beside it.
Json UnifiedRope(const Json& settings) {
  Json given = Json::Object();
  for (const std::string_view key : {"rope_parameters", "rope_scaling"}) {
    const Json* group = settings.Given(key);
    if (group != nullptr && !group->AsObject(key).empty()) given = *group;
  }
  const auto either = [&](std::string_view key) {
    return given.Given(key) != nullptr ? given.Given(key) : settings.Given(key);
  };
  const Json* named = given.Given("rope_type") != nullptr ? given.Given("rope_type") : given.Given("type");
  const std::string type = named != nullptr ? named->AsString("rope_type") : "default";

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
  if (const Json* experts = config.Given("num_local_experts")) {
    const int64_t count = BlamingFile(source, [&] { return experts->AsInteger("num_local_experts"); });
    if (count > 1) FailOnExperts(source, count);
  }
  return architecture;
}

Checkpoint ReadFolderCheckpoint(const Architecture& architecture, const Json& config, const std::string& source,
                                std::span<const StoredTensor> tensors) {
  return BlamingFile(source, [&] {
    Json settings = WithDefaults(architecture, config);
    settings.Set("rope_parameters", UnifiedRope(settings));
    Checkpoint checkpoint{.architecture = std::string(architecture.gguf_name),
                          .config = CompleteConfig(settings, Naming::kFolder, source),
                          .tensors = NameTensors(architecture, tensors, Naming::kFolder)};
    const Json* tied = settings.Given("tie_word_embeddings");
    TieEmbeddings(tied != nullptr && tied->AsBool("tie_word_embeddings"), source, checkpoint.tensors);
    return checkpoint;
  });
}

}  // namespace lodger
