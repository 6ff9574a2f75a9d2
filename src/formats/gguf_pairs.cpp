#include "formats/gguf_pairs.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "base/exact_math.h"
#include "base/yarn.h"
#include "formats/architectures.h"
#include "formats/generation_settings.h"
#include "formats/gguf_checkpoint.h"
#include "formats/gguf_model.h"

namespace lodger {
namespace {

constexpr uint32_t kQuantizationVersion = 2;
constexpr std::string_view kOriginalContext = "original_max_position_embeddings";

[[noreturn]] void FailToExpress(std::string_view what) {
  Fail(ErrorCode::kUnsupported, "A GGUF file cannot express ", what, ". Run the model from its folder instead.");
}

const Json& Required(const Json& settings, std::string_view key) {
  const Json* value = settings.Given(key);
  if (value == nullptr) Fail(ErrorCode::kBadModel, "The model's settings do not give ", key, ".");
  return *value;
}

double NumberOf(const Json& settings, std::string_view key) { return Required(settings, key).AsNumber(key); }

double NumberOr(const Json& settings, std::string_view key, double usual) {
  return settings.Given(key) != nullptr ? NumberOf(settings, key) : usual;
}

template <class T>
T Narrowed(std::string_view key, const Json& value) {
  const int64_t number = value.AsInteger(key);
  if (!std::in_range<T>(number)) FailToExpress(Concat(number, " as ", key));
  return static_cast<T>(number);
}

void AddYarn(const Json& config, const std::string& prefix, GgufPairs& pairs) {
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
  pairs.Add(prefix + "type", GgufType::kString, "yarn");
  pairs.Add(prefix + "factor", GgufType::kF32, factor);
  pairs.Add(prefix + "original_context_length", GgufType::kU32, Required(rope, kOriginalContext));

  const double usual = YarnAttentionFactor(factor);
  const double above = NumberOr(rope, "mscale", 0);
  const double below = NumberOr(rope, "mscale_all_dim", 0);
  const double implied =
      above != 0 && below != 0 ? YarnAttentionFactor(factor, above) / YarnAttentionFactor(factor, below) : usual;
  const double attention = NumberOr(rope, "attention_factor", implied);
  if (attention != usual) pairs.Add(prefix + "attn_factor", GgufType::kF32, attention / usual);
}

void AddRope(const Json& config, const std::string& prefix, GgufPairs& pairs) {
  const Json& rope = Required(config, "rope_parameters");
  if (rope.Given("partial_rotary_factor") != nullptr) FailToExpress("a partial_rotary_factor for this family");
  pairs.Add(prefix + "freq_base", GgufType::kF32, Required(rope, "rope_theta"));
  pairs.Add(prefix + "dimension_count", GgufType::kU32, Required(config, "head_dim"));
  const std::string& type = Required(rope, "rope_type").AsString("rope_type");
  if (type == "linear") {
    pairs.Add(prefix + "scaling.type", GgufType::kString, type);
    pairs.Add(prefix + "scaling.factor", GgufType::kF32, Required(rope, "factor"));
  } else if (type == "yarn") {
    AddYarn(config, prefix + "scaling.", pairs);
  } else if (type != "default" && type != "llama3" && type != "divisors") {
    FailToExpress("the RoPE scaling " + Quoted(type));
  }
}

void AddHyperparameters(const Checkpoint& checkpoint, GgufPairs& pairs) {
  const Json& config = checkpoint.config;
  const Architecture& architecture = FindArchitecture(checkpoint.architecture, Naming::kGguf, "The checkpoint");
  const Json& activation = Required(config, "hidden_act");
  if (activation != Required(Json::Parse(architecture.defaults, "defaults"), "hidden_act")) {
    FailToExpress(Concat("the hidden_act ", Quoted(activation.AsString("hidden_act")), " for this family"));
  }
  const std::string prefix = checkpoint.architecture + ".";
  for (const CountSetting& setting : kCountSettings) {
    pairs.Add(Concat(prefix, setting.gguf_key), GgufType::kU32, Required(config, setting.config_key));
  }
  pairs.Add(prefix + "attention.value_length", GgufType::kU32, Required(config, "head_dim"));
  pairs.Add(prefix + "attention.layer_norm_rms_epsilon", GgufType::kF32, Required(config, "rms_norm_eps"));
  if (const Json* window = config.Given("sliding_window")) {
    pairs.Add(prefix + "attention.sliding_window", GgufType::kU32, *window);
  }
  AddRope(config, prefix + "rope.", pairs);
}

void AddSampling(const Json& defaults, GgufPairs& pairs) {
  // GGUF has no do_sample, and a temperature of 0 means the same.
  if (const Json* sample = defaults.Given("do_sample"); sample != nullptr && !sample->AsBool("do_sample")) {
    pairs.Add("general.sampling.temp", GgufType::kF32, 0);
  }
  for (const SamplingSetting& setting : kSamplingSettings) {
    const Json* value = defaults.Given(setting.config_key);
    if (value != nullptr) pairs.Add(setting.gguf_key, setting.whole ? GgufType::kI32 : GgufType::kF32, *value);
  }
}

// llama.cpp takes only these types: unsigned ids, float scores and signed token types.
GgufType TypeOfTokenizerValue(std::string_view key, const Json& value) {
  if (key.ends_with(".scores") || value.is_real()) return GgufType::kF32;
  if (value.is_bool()) return GgufType::kBool;
  if (value.is_integer()) return GgufType::kU32;
  const bool numbers = value.is_array() && !value.AsArray(key).empty() && value.AsArray(key).front().is_number();
  return numbers ? GgufType::kI32 : GgufType::kString;
}

// GGUF needs a token for each row of the embedding, where a folder's tokenizer may stop short.
Json PaddedToVocabulary(std::string_view key, Json::Array values, size_t vocabulary) {
  constexpr int kUnusedTokenType = 5;
  constexpr double kLowScore = -1000;
  if (values.size() > vocabulary) {
    FailToExpress(Concat("a tokenizer of ", Grouped(values.size()), " tokens on a model of ", Grouped(vocabulary)));
  }
  while (values.size() < vocabulary) {
    if (key.ends_with(".tokens")) {
      values.emplace_back(Concat("[PAD", values.size(), "]"));
    } else {
      values.push_back(key.ends_with(".scores") ? Json(kLowScore) : Json(kUnusedTokenType));
    }
  }
  return values;
}

void AddTokenizer(const Json& tokenizer, size_t vocabulary, GgufPairs& pairs) {
  for (const auto& [key, value] : tokenizer.AsObject("The tokenizer's metadata")) {
    if (value.is_null() || key == kEndTokenListKey) continue;
    const GgufType type = TypeOfTokenizerValue(key, value);
    const bool per_token = key.ends_with(".tokens") || key.ends_with(".scores") || key.ends_with(".token_type");
    if (per_token && value.AsArray(key).size() != vocabulary) {
      pairs.Add(key, type, PaddedToVocabulary(key, value.AsArray(key), vocabulary));
    } else {
      pairs.Add(key, type, value);
    }
  }
}

// Those that the tokenizer has not named take the keys that it has left free, and a list if there are more.
void AddEndTokens(const Json& tokenizer, const Json& defaults, int64_t vocabulary, GgufPairs& pairs) {
  std::vector<int64_t> ids;
  for (const std::string_view key : kEndTokenKeys) {
    if (const Json* id = tokenizer.Given(key)) ids.push_back(id->AsInteger(key));
  }
  size_t named = DistinctTokenIds(ids).size();
  for (const Json* list : {defaults.Given("eos_token_id"), tokenizer.Given(kEndTokenListKey)}) {
    if (list == nullptr) continue;
    for (const Json& entry : list->AsArray("eos_token_id")) {
      if (const int64_t id = entry.AsInteger("eos_token_id"); id < vocabulary) ids.push_back(id);
    }
  }
  const Json::Array ends = DistinctTokenIds(ids);
  for (const std::string_view key : kEndTokenKeys) {
    if (named < ends.size() && !pairs.Has(key)) pairs.Add(key, GgufType::kU32, ends[named++]);
  }
  if (named < ends.size()) pairs.Add(kEndTokenListKey, GgufType::kI32, ends);
}

void AddChatTemplates(const ModelFiles& files, GgufPairs& pairs) {
  Json::Array names;
  for (const auto& [name, text] : files.ChatTemplates()) {
    if (name != "default") names.emplace_back(name);
    pairs.Add(name == "default" ? Concat(kChatTemplateKey) : Concat(kChatTemplateKey, ".", name), GgufType::kString,
              text);
  }
  if (!names.empty()) pairs.Add("tokenizer.chat_templates", GgufType::kString, names);
}

}  // namespace

void GgufPairs::Add(std::string_view key, GgufType type, const Json& value) {
  if (!keys_.emplace(key).second) return;
  AppendGgufString(bytes_, key);
  if (value.is_array()) AppendNumber(bytes_, static_cast<uint32_t>(GgufType::kArray));
  AppendNumber(bytes_, static_cast<uint32_t>(type));
  if (value.is_array()) {
    AppendNumber<uint64_t>(bytes_, value.AsArray(key).size());
    for (const Json& element : value.AsArray(key)) AppendValue(key, type, element);
  } else {
    AppendValue(key, type, value);
  }
}

void GgufPairs::AppendValue(std::string_view key, GgufType type, const Json& value) {
  if (type == GgufType::kU32) {
    AppendNumber(bytes_, Narrowed<uint32_t>(key, value));
  } else if (type == GgufType::kI32) {
    AppendNumber(bytes_, Narrowed<int32_t>(key, value));
  } else if (type == GgufType::kF32) {
    const auto real = static_cast<float>(value.AsNumber(key));
    if (!std::isfinite(real)) FailToExpress(Concat(value.AsNumber(key), " as ", key));
    AppendNumber(bytes_, real);
  } else if (type == GgufType::kBool) {
    AppendNumber<uint8_t>(bytes_, value.AsBool(key) ? 1 : 0);
  } else {
    AppendGgufString(bytes_, value.AsString(key));
  }
}

void GgufPairs::Copy(const GgufEntry& entry) {
  if (keys_.emplace(entry.key).second) bytes_ += entry.record;
}

GgufPairs PairsForModel(const ModelFiles& files, const Checkpoint& checkpoint, const Json& tokenizer_metadata,
                        uint32_t file_type) {
  GgufPairs pairs;
  pairs.Add("general.architecture", GgufType::kString, checkpoint.architecture);
  pairs.Add("general.file_type", GgufType::kU32, file_type);
  pairs.Add("general.quantization_version", GgufType::kU32, kQuantizationVersion);
  if (const auto* source = dynamic_cast<const GgufMetadata*>(files.metadata())) {
    for (const GgufEntry& entry : source->entries()) {
      if (!entry.key.starts_with("split.") && entry.key != "general.alignment") pairs.Copy(entry);
    }
    return pairs;
  }
  const Json defaults = files.GenerationDefaults();
  const int64_t vocabulary = Required(checkpoint.config, "vocab_size").AsInteger("vocab_size");
  pairs.Add("general.type", GgufType::kString, "model");
  pairs.Add("general.name", GgufType::kString, Required(files.Describe(), "name"));
  AddSampling(defaults, pairs);
  AddHyperparameters(checkpoint, pairs);
  AddTokenizer(tokenizer_metadata, vocabulary, pairs);
  AddEndTokens(tokenizer_metadata, defaults, vocabulary, pairs);
  AddChatTemplates(files, pairs);
  return pairs;
}

std::vector<float> RopeDivisorsOf(const Json& config) {
  const Json& rope = Required(config, "rope_parameters");
  const std::string& type = Required(rope, "rope_type").AsString("rope_type");
  std::vector<float> divisors;
  if (type == "divisors") {
    for (const Json& divisor : Required(rope, "divisors").AsArray("divisors")) {
      divisors.push_back(static_cast<float>(divisor.AsNumber("divisors")));
    }
  } else if (type == "llama3") {
    // A pair that turns often within the original context keeps its frequency, a slow one is slowed by the whole
    // factor, and those between are blended.
    const int64_t pairs = Required(config, "head_dim").AsInteger("head_dim") / 2;
    const double low = NumberOf(rope, "low_freq_factor");
    const double high = NumberOf(rope, "high_freq_factor");
    for (int64_t i = 0; i < pairs; ++i) {
      const double period =
          exact::Pow(NumberOf(rope, "rope_theta"), static_cast<double>(i) / static_cast<double>(pairs));
      const double turns = NumberOf(rope, kOriginalContext) / (2 * std::numbers::pi * period);
      double kept = turns >= high ? 1 : 0;
      if (turns > low && turns < high) kept = (turns - low) / (high - low);
      divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / NumberOf(rope, "factor"))));
    }
  }
  return divisors;
}

}  // namespace lodger
