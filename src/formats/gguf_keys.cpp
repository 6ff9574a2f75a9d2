#include "formats/gguf_keys.h"

#include "formats/checkpoint_config.h"
#include "formats/diagnosis.h"
#include "formats/gguf_checkpoint.h"
#include "formats/gguf_rope.h"

namespace lodger {
namespace {

void AddKey(const Settings& config, const Setting& setting, Json& keys) {
  const std::string_view key = setting.config_key;
  const Json* value = config.Given(key);
  if (value == nullptr || setting.gguf_key.empty() || keys.Find(setting.gguf_key) != nullptr) return;
  keys.Set(setting.gguf_key, setting.real ? Json(value->AsNumber(key)) : Json(value->AsInteger(key)));
}

void RefuseOtherBiases(const TensorSet& tensors) {
  for (const auto& [name, tensor] : tensors) {
    const std::string_view role = RoleOf(name);
    if (name.ends_with(".bias") && role != "attn_q" && role != "attn_k" && role != "attn_v" && role != "ssm_dt") {
      FailToExpress(Concat("the bias ", name, " for this family"));
    }
  }
}

// The reader assumes what llama.cpp does, so a setting that does not come back is one that the file would lose.
void RefuseLosses(const Architecture& architecture, const Settings& config, const Json& keys, TensorSet tensors) {
  tensors.merge(RopeTablesOf(architecture, config.values()));
  const Settings back(ConfigOfKeys(architecture, Settings(keys, "The new file"), tensors), "");
  for (const Settings* side : {&config, &back}) {
    for (const auto& [key, value] : side->values().AsObject("")) {
      // RoPE changes its form, and AddRopeKeys has checked it. The task and the vocabulary have no key here.
      if (key == "rope_parameters" || key == "task" || key == "vocab_size") continue;
      if (SameSetting(config.ValueOr(key), back.ValueOr(key))) continue;
      FailToExpress(Concat("the ", key, " ", ShownSetting(config.ValueOr(key)), " for this family"));
    }
  }
}

}  // namespace

Json GgufKeysOf(const Checkpoint& checkpoint) {
  const Architecture& architecture = FindArchitecture(checkpoint.architecture, Naming::kGguf, "The checkpoint");
  Settings config(checkpoint.config, "the model's settings");
  Json keys = Json::Object();
  if (architecture.to_gguf != nullptr) architecture.to_gguf(config, keys);
  for (const CountSetting& setting : kCountSettings) AddKey(config, {setting.config_key, setting.gguf_key}, keys);
  keys.Set("attention.value_length", GlobalHeadSize(checkpoint.config));
  AddKey(config, architecture.Epsilon(), keys);
  for (const Setting& setting : architecture.settings) AddKey(config, setting, keys);
  if (architecture.encoder) {
    keys.Set("attention.causal", false);
  } else {
    AddRopeKeys(architecture, checkpoint.config, keys);
  }
  if (!architecture.gguf_has_any_bias) RefuseOtherBiases(checkpoint.tensors);
  RefuseLosses(architecture, config, keys, checkpoint.tensors);
  return keys;
}

void RefuseOwnHeadSize(Settings& config, Json& /*keys*/) {
  if (config.Count("head_dim") * config.Count("num_attention_heads") != config.Count("hidden_size")) {
    FailToExpress(Concat("the head_dim ", config.Count("head_dim"), " for this family"));
  }
}

}  // namespace lodger
