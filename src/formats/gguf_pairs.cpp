#include "formats/gguf_pairs.h"

#include <cmath>
#include <utility>

#include "formats/diagnosis.h"
#include "formats/generation_settings.h"
#include "formats/gguf_checkpoint.h"
#include "formats/gguf_keys.h"
#include "formats/gguf_model.h"
#include "formats/model_task.h"

namespace lodger {
namespace {

constexpr uint32_t kQuantizationVersion = 2;

template <class T>
T Narrowed(std::string_view key, const Json& value) {
  const int64_t number = value.AsInteger(key);
  if (!std::in_range<T>(number)) FailToExpress(Concat(number, " as ", key));
  return static_cast<T>(number);
}

// llama.cpp insists on these types.
GgufType TypeOfSetting(const Json& value) {
  const Json& first = value.is_array() && !value.AsArray("").empty() ? value.AsArray("").front() : value;
  if (first.is_bool()) return GgufType::kBool;
  if (first.is_string()) return GgufType::kString;
  if (first.is_real()) return GgufType::kF32;
  return value.is_array() ? GgufType::kI32 : GgufType::kU32;
}

void AddFamilyKeys(std::string_view architecture, const Json& keys, GgufPairs& pairs) {
  for (const auto& [key, value] : keys.AsObject("The keys")) {
    pairs.Add(key.starts_with("tokenizer.") ? key : Concat(architecture, ".", key), TypeOfSetting(value), value);
  }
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

// GGUF needs a token for each row of the embedding, where a folder's tokenizer may stop short. Gemma 3's goes on,
// with a control token for images that its smaller models have no row for.
Json FittedToVocabulary(std::string_view key, Json::Array values, size_t vocabulary) {
  constexpr int kControlTokenType = 3;
  constexpr int kUnusedTokenType = 5;
  constexpr double kLowScore = -1000;
  for (size_t id = vocabulary; id < values.size() && key.ends_with(".token_type"); ++id) {
    if (values[id] == Json(kControlTokenType)) continue;
    FailToExpress(Concat("a tokenizer of ", Grouped(values.size()), " tokens on a model of ", Grouped(vocabulary)));
  }
  if (values.size() > vocabulary) values.resize(vocabulary);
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
    if (key.ends_with("_token_id") && std::cmp_greater_equal(value.AsInteger(key), vocabulary)) {
      FailToExpress(Concat(key, " ", value.AsInteger(key), " on a model of ", Grouped(vocabulary), " tokens"));
    }
    const GgufType type = TypeOfTokenizerValue(key, value);
    const bool per_token = key.ends_with(".tokens") || key.ends_with(".scores") || key.ends_with(".token_type");
    if (per_token && value.AsArray(key).size() != vocabulary) {
      pairs.Add(key, type, FittedToVocabulary(key, value.AsArray(key), vocabulary));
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
  const auto* source = dynamic_cast<const GgufMetadata*>(files.metadata());
  const std::string_view architecture =
      source != nullptr ? source->String("general.architecture").value_or("") : checkpoint.architecture;
  pairs.Add("general.architecture", GgufType::kString, architecture);
  pairs.Add("general.file_type", GgufType::kU32, file_type);
  pairs.Add("general.quantization_version", GgufType::kU32, kQuantizationVersion);
  if (source != nullptr) {
    AddFamilyKeys(architecture, ChangesWithoutPredictionLayers(FamilyKeysOf(*source)), pairs);
    for (const GgufEntry& entry : source->entries()) {
      if (!entry.key.starts_with("split.") && entry.key != "general.alignment") pairs.Copy(entry);
    }
    return pairs;
  }
  const Json defaults = files.GenerationDefaults();
  const int64_t vocabulary = checkpoint.config.Find("vocab_size")->AsInteger("vocab_size");
  pairs.Add("general.type", GgufType::kString, "model");
  pairs.Add("general.name", GgufType::kString, *files.Describe().Find("name"));
  AddSampling(defaults, pairs);
  AddFamilyKeys(architecture, GgufKeysOf(checkpoint), pairs);
  AddTaskPairs(ReadTaskSettings(files), architecture, pairs);
  AddTokenizer(tokenizer_metadata, vocabulary, pairs);
  AddEndTokens(tokenizer_metadata, defaults, vocabulary, pairs);
  AddChatTemplates(files, pairs);
  return pairs;
}

}  // namespace lodger
