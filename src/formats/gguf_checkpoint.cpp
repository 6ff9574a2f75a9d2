#include "formats/gguf_checkpoint.h"

#include <cmath>

#include "base/yarn.h"
#include "formats/architectures.h"
#include "formats/diagnosis.h"

namespace lodger {
namespace {

// The keys that begin with the architecture's name.
class FamilyKeys {
 public:
  FamilyKeys(const GgufMetadata& metadata, std::string_view architecture)
      : metadata_(&metadata), prefix_(Concat(architecture, ".")) {}

  const std::string& path() const { return metadata_->path(); }
  std::optional<bool> Bool(std::string_view key) const { return metadata_->Bool(Full(key)); }
  std::optional<std::string_view> String(std::string_view key) const { return metadata_->String(Full(key)); }

  std::optional<double> Real(std::string_view key) const {
    const std::optional<double> value = metadata_->Real(Full(key));
    if (value && !std::isfinite(*value)) FailDamaged(path(), Concat(Full(key), " is ", *value));
    return value;
  }

  // Takes one value, or the same value for each layer.
  std::optional<int64_t> Count(std::string_view key) const {
    const auto values = metadata_->Integers(Full(key));
    if (!values) return std::nullopt;
    if (values->empty()) FailDamaged(path(), Concat(Full(key), " is an empty array"));
    for (const int64_t value : *values) {
      if (value != values->front()) Refuse(key, "differs from layer to layer");
    }
    return values->front();
  }

  [[noreturn]] void Refuse(std::string_view key, std::string_view how) const {
    Fail(ErrorCode::kUnsupported, "In ", path(), ", ", Full(key), " ", how, ". Lodger cannot run such a model.");
  }

 private:
  std::string Full(std::string_view key) const { return Concat(prefix_, key); }

  const GgufMetadata* metadata_;
  std::string prefix_;
};

void ReadYarn(const FamilyKeys& keys, double factor, Json& rope) {
  const int64_t original = keys.Count("rope.scaling.original_context_length").value_or(0);
  rope.Set("original_max_position_embeddings", original != 0 ? original : keys.Count("context_length").value_or(0));
  if (const auto beta = keys.Real("rope.scaling.yarn_beta_fast")) rope.Set("beta_fast", *beta);
  if (const auto beta = keys.Real("rope.scaling.yarn_beta_slow")) rope.Set("beta_slow", *beta);
  // A negative value means "the usual".
  if (const double mix = keys.Real("rope.scaling.yarn_ext_factor").value_or(1); mix >= 0 && mix != 1) {
    keys.Refuse("rope.scaling.yarn_ext_factor", Concat("is ", mix));
  }
  const double usual = YarnAttentionFactor(factor);
  const double damping = YarnAttentionFactor(factor, keys.Real("rope.scaling.yarn_log_multiplier").value_or(0));
  const double attention = keys.Real("rope.scaling.yarn_attn_factor").value_or(usual / damping) *
                           keys.Real("rope.scaling.attn_factor").value_or(1);
  if (attention != usual) rope.Set("attention_factor", attention);
}

Json ReadRope(const FamilyKeys& keys) {
  Json rope;
  rope.Set("rope_type", "default");
  rope.Set("rope_theta", keys.Real("rope.freq_base").value_or(10000));

  // A factor with no type is linear, and a factor of 0 is no factor.
  const std::string_view type = keys.String("rope.scaling.type").value_or("linear");
  if (type != "none" && type != "linear" && type != "yarn") keys.Refuse("rope.scaling.type", "is " + Quoted(type));
  const double factor = keys.Real("rope.scaling.factor").value_or(keys.Real("rope.scale_linear").value_or(0));
  const bool scaled = type != "none" && factor != 0 && (factor != 1 || type == "yarn");
  if (scaled) {
    rope.Set("rope_type", type);
    rope.Set("factor", factor);
  }
  if (scaled && type == "yarn") {
    ReadYarn(keys, factor, rope);
  } else if (keys.Real("rope.scaling.attn_factor").value_or(1) != 1) {
    keys.Refuse("rope.scaling.attn_factor", "is set without YaRN");
  }
  return rope;
}

Json ReadSettings(const FamilyKeys& keys, const Architecture& architecture) {
  Json settings;
  for (const CountSetting& setting : kCountSettings) {
    if (const auto count = keys.Count(setting.gguf_key)) settings.Set(setting.config_key, *count);
  }
  const std::optional<double> epsilon = keys.Real("attention.layer_norm_rms_epsilon");
  if (!epsilon) FailDamaged(keys.path(), "it does not give attention.layer_norm_rms_epsilon");
  settings.Set("rms_norm_eps", *epsilon);
  settings.Set("hidden_act", *Json::Parse(architecture.defaults, "defaults").Find("hidden_act"));
  settings.Set("rope_parameters", ReadRope(keys));
  if (const int64_t window = keys.Count("attention.sliding_window").value_or(0)) settings.Set("sliding_window", window);
  return settings;
}

void MoveDivisorsToConfig(const FamilyKeys& keys, int64_t head_size, Checkpoint& checkpoint) {
  const auto found = checkpoint.tensors.find(kRopeDivisorsTensor);
  if (found == checkpoint.tensors.end()) return;
  Json rope = *checkpoint.config.Find("rope_parameters");
  if (rope.Find("factor") != nullptr) keys.Refuse("rope.scaling.factor", Concat("is set beside ", kRopeDivisorsTensor));
  const Tensor& tensor = found->second;
  if (tensor.rows != 1 || tensor.columns != head_size / 2) {
    FailDamaged(keys.path(), Concat(kRopeDivisorsTensor, " must hold ", head_size / 2, " values"));
  }
  Json::Array divisors;
  for (const float divisor : ReadFloats(tensor)) {
    if (!std::isfinite(divisor) || divisor <= 0) {
      FailDamaged(keys.path(), Concat(kRopeDivisorsTensor, " holds the divisor ", divisor));
    }
    divisors.emplace_back(static_cast<double>(divisor));
  }
  rope.Set("rope_type", "divisors");
  rope.Set("divisors", std::move(divisors));
  checkpoint.config.Set("rope_parameters", std::move(rope));
  checkpoint.tensors.erase(found);
}

void MarkInterleaved(int64_t head_size, TensorSet& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (!IsQueryOrKey(name)) continue;
    CheckWholeHeads(tensor, head_size);
    tensor.interleaved_head_size = head_size;
  }
}

}  // namespace

Checkpoint ReadGgufCheckpoint(const GgufFile& file) {
  const std::string& path = file.metadata.path();
  if (file.tensors.empty()) {
    Fail(ErrorCode::kBadModel, path, " holds no weights, at most a vocabulary. Give a whole model's file.");
  }
  const std::optional<std::string_view> name = file.metadata.String("general.architecture");
  if (!name) FailDamaged(path, "it does not give general.architecture");
  const Architecture& architecture = FindArchitecture(*name, Naming::kGguf, path);
  const FamilyKeys keys(file.metadata, *name);
  if (const int64_t experts = keys.Count("expert_count").value_or(0)) FailOnExperts(path, experts);
  if (!keys.Bool("attention.causal").value_or(true)) keys.Refuse("attention.causal", "is false");

  Checkpoint checkpoint{.architecture = std::string(*name),
                        .tensors = NameTensors(architecture, file.tensors, Naming::kGguf)};
  Json settings = ReadSettings(keys, architecture);
  // Older files have no key for it.
  const auto embedding = checkpoint.tensors.find("token_embd.weight");
  if (embedding == checkpoint.tensors.end()) FailDamaged(path, "it has no tensor token_embd.weight");
  settings.Set("vocab_size", embedding->second.rows);
  checkpoint.config = CompleteConfig(settings, Naming::kGguf, path);

  const int64_t head_size = checkpoint.config.Find("head_dim")->AsInteger("head_dim");
  for (const std::string_view key : {"attention.value_length", "rope.dimension_count"}) {
    if (const int64_t size = keys.Count(key).value_or(head_size); size != head_size) {
      keys.Refuse(key, Concat("is ", size, " while a head has ", head_size, " features"));
    }
  }
  MoveDivisorsToConfig(keys, head_size, checkpoint);
  if (architecture.gguf_interleaves_qk) MarkInterleaved(head_size, checkpoint.tensors);
  return checkpoint;
}

}  // namespace lodger
