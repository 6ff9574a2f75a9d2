#include "formats/gguf_rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/exact_math.h"
#include "base/yarn.h"
#include "formats/diagnosis.h"
#include "formats/tensor_names.h"

namespace lodger {
namespace {

constexpr std::string_view kDivisorsTable = "rope_freqs.weight";
constexpr std::string_view kLongTable = "rope_factors_long.weight";
constexpr std::string_view kShortTable = "rope_factors_short.weight";
constexpr std::string_view kOriginalContext = "original_max_position_embeddings";

const Json& Required(const Json& settings, std::string_view key) {
  const Json* value = settings.Given(key);
  if (value == nullptr) Fail(ErrorCode::kBadModel, "The model's settings do not give ", key, ".");
  return *value;
}

double NumberOf(const Json& settings, std::string_view key) { return Required(settings, key).AsNumber(key); }

double NumberOr(const Json& settings, std::string_view key, double usual) {
  return settings.Given(key) != nullptr ? NumberOf(settings, key) : usual;
}

int64_t OriginalContextOf(const Settings& keys) {
  const int64_t original = keys.Integer("rope.scaling.original_context_length").value_or(0);
  return original != 0 ? original : keys.Integer("context_length").value_or(0);
}

void ReadYarn(const Settings& keys, double factor, Json& rope) {
  rope.Set(kOriginalContext, OriginalContextOf(keys));
  if (const auto beta = keys.Real("rope.scaling.yarn_beta_fast")) rope.Set("beta_fast", *beta);
  if (const auto beta = keys.Real("rope.scaling.yarn_beta_slow")) rope.Set("beta_slow", *beta);
  // A negative value means "the usual".
  if (const double mix = keys.Real("rope.scaling.yarn_ext_factor").value_or(1); mix >= 0 && mix != 1) {
    keys.Refuse("rope.scaling.yarn_ext_factor", Concat("is ", mix));
  }
  const double usual = YarnAttentionFactor(factor);
  const double damping = YarnAttentionFactor(factor, keys.Real("rope.scaling.yarn_log_multiplier").value_or(0));
  double attention = keys.Real("rope.scaling.yarn_attn_factor").value_or(usual / damping);
  // The converter also puts vLLM's "attn_factor" there, which neither Transformers nor llama.cpp applies. The
  // checkpoints that have it set it to cancel the usual factor.
  if (std::abs(attention * usual - 1) < 1e-6) attention = usual;
  attention *= keys.Real("rope.scaling.attn_factor").value_or(1);
  if (attention != usual) rope.Set("attention_factor", attention);
}

Json TakeTable(const Settings& keys, std::string_view name, int64_t pairs, TensorSet& tensors) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.rows != 1 || found->second.columns != pairs) {
    FailDamaged(keys.source(), Concat(name, " must hold ", pairs, " values"));
  }
  Json::Array divisors;
  for (const float divisor : ReadFloats(found->second)) {
    if (!std::isfinite(divisor) || divisor <= 0)
      FailDamaged(keys.source(), Concat(name, " holds the divisor ", divisor));
    divisors.emplace_back(static_cast<double>(divisor));
  }
  tensors.erase(found);
  return divisors;
}

void AddYarn(const Json& config, Json& keys) {
  const Json& rope = Required(config, "rope_parameters");
  // GGUF has keys for the betas, but llama.cpp does not read them for this family.
  if (NumberOr(rope, "beta_fast", 32) != 32 || NumberOr(rope, "beta_slow", 1) != 1) {
    FailToExpress("YaRN with its own beta_fast or beta_slow");
  }
  if (const Json* truncate = rope.Given("truncate"); truncate != nullptr && !truncate->AsBool("truncate")) {
    FailToExpress("YaRN without truncate");
  }
  const double factor =
      NumberOr(rope, "factor", NumberOf(config, "max_position_embeddings") / NumberOf(rope, kOriginalContext));
  keys.Set("rope.scaling.type", "yarn");
  keys.Set("rope.scaling.factor", factor);
  keys.Set("rope.scaling.original_context_length", Required(rope, kOriginalContext).AsInteger(kOriginalContext));

  const double usual = YarnAttentionFactor(factor);
  const double above = NumberOr(rope, "mscale", 0);
  const double below = NumberOr(rope, "mscale_all_dim", 0);
  const double implied =
      above != 0 && below != 0 ? YarnAttentionFactor(factor, above) / YarnAttentionFactor(factor, below) : usual;
  const double attention = NumberOr(rope, "attention_factor", implied);
  if (attention == usual) return;
  // llama.cpp would strengthen the sliding layers' RoPE too.
  if (config.Given("local_rope_parameters") != nullptr) FailToExpress("YaRN with its own attention_factor");
  keys.Set("rope.scaling.attn_factor", attention / usual);
}

int64_t TurnedFeatures(const Json& config) {
  const double share = std::min(NumberOr(Required(config, "rope_parameters"), "partial_rotary_factor", 1), 1.0);
  return static_cast<int64_t>(static_cast<double>(GlobalHeadSize(config)) * std::max(share, 0.0) + 1e-6);
}

std::vector<float> FloatsAt(const Json& rope, std::string_view key) {
  std::vector<float> values;
  for (const Json& value : Required(rope, key).AsArray(key)) values.push_back(static_cast<float>(value.AsNumber(key)));
  return values;
}

// A pair that turns often within the original context keeps its frequency, a slow one is slowed by the whole factor,
// and those between are blended.
std::vector<float> Llama3Divisors(const Json& rope, int64_t pairs) {
  std::vector<float> divisors;
  const double low = NumberOf(rope, "low_freq_factor");
  const double high = NumberOf(rope, "high_freq_factor");
  for (int64_t i = 0; i < pairs; ++i) {
    const double period = exact::Pow(NumberOf(rope, "rope_theta"), static_cast<double>(i) / static_cast<double>(pairs));
    const double turns = NumberOf(rope, kOriginalContext) / (2 * std::numbers::pi * period);
    double kept = turns >= high ? 1 : 0;
    if (turns > low && turns < high) kept = (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / NumberOf(rope, "factor"))));
  }
  return divisors;
}

std::vector<float> ProportionalDivisors(const Json& config) {
  constexpr float kStopped = 1e30F;  // as in llama.cpp's converter
  const auto factor = static_cast<float>(NumberOr(Required(config, "rope_parameters"), "factor", 1));
  std::vector<float> divisors(TurnedFeatures(config) / 2, factor);
  divisors.resize(GlobalHeadSize(config) / 2, kStopped);
  return divisors;
}

}  // namespace

int64_t GlobalHeadSize(const Json& config) {
  const std::string_view key = config.Given("global_head_dim") != nullptr ? "global_head_dim" : "head_dim";
  return Required(config, key).AsInteger(key);
}

Json RopeOfKeys(const Settings& keys) {
  Json rope;
  rope.Set("rope_type", "default");
  rope.Set("rope_theta", keys.Real("rope.freq_base").value_or(10000));

  // A factor with no type is linear, and a factor of 0 is no factor.
  const std::string type = keys.Name("rope.scaling.type", "linear");
  if (type == "none" || type == "longrope") return rope;
  if (type != "linear" && type != "yarn") keys.Refuse("rope.scaling.type", "is " + Quoted(type));
  const double factor = keys.Real("rope.scaling.factor").value_or(keys.Real("rope.scale_linear").value_or(0));
  if (factor == 0 || (factor == 1 && type == "linear")) return rope;
  rope.Set("rope_type", type);
  rope.Set("factor", factor);
  if (type == "yarn") ReadYarn(keys, factor, rope);
  return rope;
}

void AddRopeTables(const Architecture& architecture, const Settings& keys, TensorSet& tensors, Json& config) {
  Json rope = Required(config, "rope_parameters");
  const int64_t head_size = GlobalHeadSize(config);
  const int64_t turned = keys.Integer("rope.dimension_count").value_or(head_size);
  if (turned != head_size) {
    if (!architecture.partial_rope || turned < 2 || turned > head_size) {
      keys.Refuse("rope.dimension_count", Concat("is ", turned, " while a head has ", head_size, " features"));
    }
    rope.Set("partial_rotary_factor", static_cast<double>(turned) / static_cast<double>(head_size));
  }

  const double strength = keys.Real("rope.scaling.attn_factor").value_or(1);
  const bool is_long = tensors.contains(kLongTable) || tensors.contains(kShortTable);
  if (!is_long && keys.Name("rope.scaling.type", "") == "longrope") {
    keys.Refuse("rope.scaling.type", Concat("is \"longrope\" without ", kLongTable));
  }
  if (!is_long && strength != 1 && Required(rope, "rope_type") != Json("yarn")) {
    keys.Refuse("rope.scaling.attn_factor", "is set without YaRN or long RoPE");
  }
  if ((is_long || tensors.contains(kDivisorsTable)) && rope.Find("factor") != nullptr) {
    keys.Refuse("rope.scaling.factor", Concat("is set beside ", is_long ? kLongTable : kDivisorsTable));
  }
  if (is_long) {
    rope.Set("rope_type", "longrope");
    rope.Set("long_factor", TakeTable(keys, kLongTable, turned / 2, tensors));
    rope.Set("short_factor", TakeTable(keys, kShortTable, turned / 2, tensors));
    rope.Set("attention_factor", strength);
    rope.Set(kOriginalContext, OriginalContextOf(keys));
  } else if (tensors.contains(kDivisorsTable) || architecture.gguf_needs_rope_divisors) {
    rope.Set("rope_type", "divisors");
    rope.Set("divisors", TakeTable(keys, kDivisorsTable, turned / 2, tensors));
  }
  config.Set("rope_parameters", std::move(rope));
}

void AddRopeKeys(const Architecture& architecture, const Json& config, Json& keys) {
  const Json& rope = Required(config, "rope_parameters");
  const std::string& type = Required(rope, "rope_type").AsString("rope_type");
  const bool partial = type != "proportional" && rope.Given("partial_rotary_factor") != nullptr;
  if (partial && !architecture.partial_rope) FailToExpress("a partial_rotary_factor for this family");
  keys.Set("rope.freq_base", NumberOf(rope, "rope_theta"));
  keys.Set("rope.dimension_count", partial ? TurnedFeatures(config) : GlobalHeadSize(config));
  const bool has_tables = !RopeTablesOf(architecture, config).empty();
  if (architecture.gguf_needs_rope_divisors && !has_tables) {
    FailToExpress(Concat("the RoPE scaling ", Quoted(type), " for this family"));
  }
  if (type == "linear") {
    keys.Set("rope.scaling.type", type);
    keys.Set("rope.scaling.factor", NumberOf(rope, "factor"));
  } else if (type == "yarn") {
    AddYarn(config, keys);
  } else if (type == "longrope") {
    const double original = NumberOf(rope, kOriginalContext);
    const double factor = NumberOr(rope, "factor", NumberOf(config, "max_position_embeddings") / original);
    keys.Set("rope.scaling.original_context_length", Required(rope, kOriginalContext).AsInteger(kOriginalContext));
    keys.Set("rope.scaling.attn_factor", NumberOr(rope, "attention_factor", LongRopeAttentionFactor(factor, original)));
  } else if (type != "default" && !has_tables) {
    FailToExpress("the RoPE scaling " + Quoted(type));
  }
}

TensorSet RopeTablesOf(const Architecture& architecture, const Json& config) {
  TensorSet tables;
  if (architecture.encoder) return tables;
  const Json& rope = Required(config, "rope_parameters");
  const std::string& type = Required(rope, "rope_type").AsString("rope_type");
  const auto add = [&](std::string_view name, std::vector<float> divisors) {
    if (!HasPlaceFor(architecture, name)) FailToExpress(Concat("the RoPE scaling ", Quoted(type), " for this family"));
    tables.emplace(name, VectorOf(std::string(name), std::move(divisors)));
  };
  if (type == "divisors") add(kDivisorsTable, FloatsAt(rope, "divisors"));
  if (type == "llama3") add(kDivisorsTable, Llama3Divisors(rope, GlobalHeadSize(config) / 2));
  if (type == "proportional") add(kDivisorsTable, ProportionalDivisors(config));
  if (type == "longrope") {
    add(kLongTable, FloatsAt(rope, "long_factor"));
    add(kShortTable, FloatsAt(rope, "short_factor"));
  }
  return tables;
}

}  // namespace lodger
