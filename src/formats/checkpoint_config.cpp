#include "formats/checkpoint_config.h"

#include <algorithm>
#include <optional>

#include "formats/diagnosis.h"

namespace lodger {
namespace {

constexpr std::string_view kFullLayer = "full_attention";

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
}

double NumberIn(const Json& settings, std::string_view key, double low, double high, std::string_view source) {
  const Json* given = settings.Given(key);
  if (given == nullptr) FailDamaged(source, Concat("it does not give ", key));
  const double value = given->AsNumber(key);
  const bool inside = value >= low && value <= high;
  if (!inside) FailDamaged(source, Concat(key, " is ", value, ", but must be from ", low, " to ", high));
  return value;
}

void CopyRope(const Json& settings, std::string_view key, std::string_view source, Json& config) {
  constexpr double kMaxRopeSetting = 1e18;
  if (const int64_t size = CountIn(config, "head_dim"); size % 2 != 0) {
    FailDamaged(source, Concat("its heads have ", size, " features, but RoPE needs an even number"));
  }
  Json rope = *settings.Find(key);
  rope.Set("rope_theta", NumberIn(rope, "rope_theta", 1, kMaxRopeSetting, source));
  if (rope.Given("factor") != nullptr) rope.Set("factor", NumberIn(rope, "factor", 1e-3, kMaxRopeSetting, source));
  config.Set(key, std::move(rope));
}

// Layers that are all alike need no list.
void CopyLayers(const Architecture& architecture, const Json& settings, std::string_view source, Json& config) {
  const int64_t layers = CountIn(config, "num_hidden_layers");
  const Json* window = settings.Given("sliding_window");
  const Json* given = architecture.HasSetting("layer_types") ? settings.Given("layer_types") : nullptr;
  const Json::Array alike(layers, window != nullptr ? kSlidingLayer : kFullLayer);
  Json::Array types = given != nullptr ? given->AsArray("layer_types") : alike;
  if (std::ssize(types) != layers) {
    FailDamaged(source, Concat("layer_types has ", types.size(), " values for ", layers, " layers"));
  }
  std::replace(types.begin(), types.end(), Json("attention"), Json(kFullLayer));  // its older name
  const int64_t sliding = std::count(types.begin(), types.end(), Json(kSlidingLayer));
  const bool mixed = sliding < layers && std::count(types.begin(), types.end(), Json(kFullLayer)) < layers;
  if (mixed) config.Set("layer_types", std::move(types));
  if (sliding == 0) return;

  if (window == nullptr) FailDamaged(source, "layer_types has sliding_attention, but no sliding_window applies");
  const int64_t size = window->AsInteger("sliding_window");
  if (size < 1) FailDamaged(source, Concat("sliding_window is ", size, ", but must be at least 1"));
  const bool has_own_rope = settings.Given("local_rope_parameters") != nullptr;
  if (has_own_rope) CopyRope(settings, "local_rope_parameters", source, config);
  if (mixed || has_own_rope || size < CountIn(config, "max_position_embeddings")) config.Set("sliding_window", size);
}

}  // namespace

Json CompleteConfig(const Architecture& architecture, const Json& settings, Naming naming, std::string_view source) {
  Json config;
  CopyCounts(settings, naming, source, config);
  const std::string_view epsilon = architecture.Epsilon().config_key;
  config.Set(epsilon, NumberIn(settings, epsilon, 0, 1, source));
  const Json* activation = settings.Given("hidden_act");
  if (activation == nullptr) FailDamaged(source, "it does not give hidden_act");
  config.Set("hidden_act", activation->AsString("hidden_act") == "swish" ? Json("silu") : *activation);
  if (!architecture.encoder) CopyRope(settings, "rope_parameters", source, config);
  CopyLayers(architecture, settings, source, config);
  for (const Setting& setting : architecture.settings) {
    const std::string_view key = setting.config_key;
    if (key == kWindowSetting.config_key || key == kLayerTypesSetting.config_key) continue;
    if (const Json* value = settings.Given(key)) config.Set(key, *value);
  }
  return config;
}

int64_t ExpertCount(const Architecture& architecture, const Settings& settings, std::string_view key, int64_t dense) {
  const int64_t experts = settings.Integer(key).value_or(0);
  if (experts > dense && !architecture.HasSetting("num_experts")) {
    Fail(ErrorCode::kUnsupported, settings.source(), " describes a mixture of experts (", experts,
         " of them), which Lodger cannot run in a ", architecture.gguf_name, " model. Choose a dense model.");
  }
  return experts;
}

void FitToTask(Task task, Checkpoint& checkpoint) {
  if (task == Task::kGenerate) return;
  checkpoint.config.Set("task", NameOf(task));
  if (task != Task::kEmbed) return;
  std::erase_if(checkpoint.tensors, [](const auto& entry) {
    return entry.first.starts_with("output.") || entry.first.starts_with("cls.");
  });
}

Json LayerTypes(const std::vector<int64_t>& marks, std::string_view type) {
  Json::Array types;
  for (const int64_t mark : marks) types.emplace_back(mark != 0 ? type : kFullLayer);
  return types;
}

Json::Array LayersOfType(const Settings& config, std::string_view type) {
  const std::string_view alike = config.Given("sliding_window") != nullptr ? kSlidingLayer : kFullLayer;
  Json::Array marks = config.ValueOr("layer_types", Json::Array(config.Count("num_hidden_layers"), alike)).AsArray("");
  for (Json& mark : marks) mark = mark == Json(type);
  return marks;
}

std::vector<int64_t> AllButEvery(int64_t period, int64_t layers) {
  std::vector<int64_t> marks(layers, 1);
  for (int64_t i = period - 1; i < layers; i += period) marks[i] = 0;
  return marks;
}

}  // namespace lodger
