#include "formats/gguf_checkpoint.h"

#include <set>

#include "formats/biases.h"
#include "formats/checkpoint_config.h"
#include "formats/diagnosis.h"
#include "formats/gguf_rope.h"
#include "formats/tensor_conventions.h"
#include "formats/tensor_names.h"

namespace lodger {
namespace {

constexpr std::string_view kPredictionLayers = "nextn_predict_layers";

void CopySetting(const Settings& keys, const Setting& setting, Json& config) {
  if (setting.gguf_key.empty() || config.Find(setting.config_key) != nullptr) return;
  if (setting.real) {
    if (const auto value = keys.Real(setting.gguf_key)) config.Set(setting.config_key, *value);
  } else if (const auto count = keys.Integer(setting.gguf_key)) {
    config.Set(setting.config_key, *count);
  }
}

Json ReadSettings(const Architecture& architecture, const Settings& keys, const TensorSet& tensors) {
  Json config = Json::Parse(architecture.gguf_defaults, "defaults");
  if (config.Find("hidden_act") == nullptr) config.Set("hidden_act", "silu");
  // Older files have no key for it.
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding == tensors.end()) FailDamaged(keys.source(), "it has no tensor token_embd.weight");
  config.Set("vocab_size", embedding->second.rows);

  if (architecture.from_gguf != nullptr) architecture.from_gguf(keys, tensors, config);
  for (const CountSetting& setting : kCountSettings) CopySetting(keys, {setting.config_key, setting.gguf_key}, config);
  for (const Setting& setting : architecture.settings) CopySetting(keys, setting, config);
  if (keys.Integer(kWindowSetting.gguf_key) == 0) config.Set(kWindowSetting.config_key, nullptr);
  const Setting epsilon = architecture.Epsilon();
  if (keys.Given(epsilon.gguf_key) == nullptr)
    FailDamaged(keys.source(), Concat("it does not give ", epsilon.gguf_key));
  CopySetting(keys, epsilon, config);
  if (!architecture.encoder) config.Set("rope_parameters", RopeOfKeys(keys));
  return config;
}

// The converter may join the queries, keys and values of any family. Keys and values are of one size.
void SplitJoinedProjections(const Architecture& architecture, TensorSet& tensors) {
  TensorSet parts;
  std::vector<std::string> joined;
  for (const auto& [name, whole] : tensors) {
    const std::string layer = Concat("blk.", LayerOf(name), ".");
    const auto output = RoleOf(name) == "attn_qkv" ? tensors.find(layer + "attn_output.weight") : tensors.end();
    if (output == tensors.end()) continue;
    const bool is_bias = name.ends_with(".bias") && whole.rows == 1;
    const int64_t queries = output->second.columns * (architecture.gated_queries ? 2 : 1);
    const int64_t rest = (is_bias ? whole.columns : whole.rows) - queries;
    if (rest < 2 || rest % 2 != 0) {
      FailDamaged(whole, "does not fit " + output->first);
    }
    const std::vector<float> bias = is_bias ? ReadFloats(whole) : std::vector<float>();
    int64_t first = 0;
    for (const std::string_view role : {"attn_q", "attn_k", "attn_v"}) {
      const int64_t size = first == 0 ? queries : rest / 2;
      Tensor part =
          is_bias ? VectorOf("", {bias.begin() + first, bias.begin() + first + size}) : PartOf(whole, first, size);
      part.name = Concat(layer, role, is_bias ? ".bias" : ".weight");
      if (tensors.contains(part.name) || !parts.emplace(part.name, part).second) {
        FailDamaged(PathOf(whole), Concat("it has ", part.name, " beside ", name));
      }
      first += size;
    }
    joined.push_back(name);
  }
  for (const std::string& name : joined) tensors.erase(name);
  tensors.merge(parts);
}

// No key says which modules have biases, but a role that has one in any layer has one in all.
void CheckLikelyBiases(const Architecture& architecture, Checkpoint& checkpoint) {
  std::set<std::string_view> roles(architecture.biased.begin(), architecture.biased.end());
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.ends_with(".bias")) roles.insert(RoleOf(name));
  }
  CheckBiases(architecture, std::vector<std::string_view>(roles.begin(), roles.end()), checkpoint);
}

void MarkInterleaved(int64_t head_size, TensorSet& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (!Interleaving(tensor, head_size).order.empty()) tensor.interleaved_head_size = head_size;
  }
}

}  // namespace

Settings FamilyKeysOf(const GgufMetadata& metadata) {
  const std::optional<std::string_view> name = metadata.String("general.architecture");
  if (!name) FailDamaged(metadata.path(), "it does not give general.architecture");
  const std::string prefix = Concat(*name, ".");
  return {metadata.Section(prefix, kMaxLayerCount), metadata.path(), prefix};
}

Json ChangesWithoutPredictionLayers(const Settings& keys) {
  if (keys.Integer(kPredictionLayers).value_or(0) == 0) return Json::Object();
  const int64_t all = keys.Count("block_count", kMaxLayerCount);
  const int64_t layers = all - keys.Count(kPredictionLayers, all - 1);
  Json::Object changes = {{"block_count", layers}, {std::string(kPredictionLayers), 0}};
  for (const std::string_view key :
       {"attention.recurrent_layers", "attention.head_count", "attention.head_count_kv", "feed_forward_length"}) {
    const Json* given = keys.Given(key);
    if (given == nullptr || !given->is_array() || std::ssize(given->AsArray("")) != all) continue;
    const auto first = given->AsArray("").begin();
    changes.emplace_back(key, Json::Array(first, first + layers));
  }
  return changes;
}

Json ConfigOfKeys(const Architecture& architecture, const Settings& keys, TensorSet& tensors) {
  keys.RefuseUnless(architecture.encoder ? R"({"attention.causal": false})" : R"({"attention.causal": true})");
  Json config = CompleteConfig(architecture, ReadSettings(architecture, keys, tensors), Naming::kGguf, keys.source());
  const int64_t head_size = GlobalHeadSize(config);
  if (const int64_t size = keys.Integer("attention.value_length").value_or(head_size); size != head_size) {
    keys.Refuse("attention.value_length", Concat("is ", size, " while a head has ", head_size, " features"));
  }
  if (!architecture.encoder) AddRopeTables(architecture, keys, tensors, config);
  return config;
}

Checkpoint ReadGgufCheckpoint(const GgufFile& file, Task task) {
  const std::string& path = file.metadata.path();
  if (file.tensors.empty()) {
    Fail(ErrorCode::kBadModel, path, " holds no weights, at most a vocabulary. Give a whole model's file.");
  }
  Settings keys = FamilyKeysOf(file.metadata);
  const Architecture& architecture =
      FindArchitecture(file.metadata.String("general.architecture").value_or(""), Naming::kGguf, path);
  return BlamingFile(path, [&] {
    const Json changes = ChangesWithoutPredictionLayers(keys);
    for (const auto& [key, value] : changes.AsObject("")) keys.Set(key, value);
    std::vector<StoredTensor> stored = file.tensors;
    if (!changes.AsObject("").empty()) {
      const int64_t layers = keys.Count("block_count");
      std::erase_if(stored, [&](const StoredTensor& tensor) { return LayerOf(tensor.name) >= layers; });
    }
    const int64_t experts = ExpertCount(architecture, keys, "expert_count", 0);

    Checkpoint checkpoint{.architecture = std::string(architecture.gguf_name),
                          .tensors = NameTensors(architecture, stored, Naming::kGguf, experts)};
    if (!architecture.joined_projections) SplitJoinedProjections(architecture, checkpoint.tensors);
    checkpoint.config = ConfigOfKeys(architecture, keys, checkpoint.tensors);
    if (architecture.gguf_interleaves_qk) MarkInterleaved(GlobalHeadSize(checkpoint.config), checkpoint.tensors);
    FitToTask(task, checkpoint);
    CheckLikelyBiases(architecture, checkpoint);
    return checkpoint;
  });
}

}  // namespace lodger
