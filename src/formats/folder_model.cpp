#include "formats/folder_model.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

#include "base/utf8.h"
#include "formats/diagnosis.h"
#include "formats/folder_checkpoint.h"
#include "formats/generation_settings.h"
#include "formats/safetensors.h"
#include "formats/tensor_names.h"

namespace lodger {
namespace {

constexpr uint64_t kMaxJsonBytes = uint64_t{256} << 20;
constexpr uint64_t kMaxSettingsBytes = uint64_t{16} << 20;
constexpr std::string_view kIndex = "model.safetensors.index.json";
constexpr const char* kTokenizerSettings = "tokenizer_config.json";
constexpr std::string_view kWeights = "model.safetensors";

using Templates = std::map<std::string, std::string, std::less<>>;

// Python writes NaN and Infinity, which JSON lacks. They become strings, so that a setting that is read is refused.
std::string WithoutNonFinite(std::string_view text) {
  constexpr std::array<std::string_view, 3> kWords = {"NaN", "Infinity", "-Infinity"};
  std::string out;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = std::find_if(kWords.begin(), kWords.end(), [&](auto each) { return text.starts_with(each); });
    if (!in_string && word != kWords.end()) {
      out += Concat('"', *word, '"');
      text.remove_prefix(word->size());
      continue;
    }
    if (text.front() == '"') in_string = !in_string;
    const std::string_view next = text.substr(0, text.front() == '\\' ? 2 : 1);
    out += next;
    text.remove_prefix(next.size());
  }
  return out;
}

std::string WithUnixLineEnds(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") out += text[i];
  }
  return out;
}

// Takes one template, a list of {"name", "template"}, or an object from names to templates.
Templates TemplatesIn(const Json& settings) {
  const Json* given = settings.Given("chat_template");
  Templates templates;
  if (given == nullptr) return templates;
  if (given->is_array()) {
    for (const Json& entry : given->AsArray("chat_template")) {
      const Json* name = entry.Find("name");
      const Json* text = entry.Find("template");
      if (name == nullptr || text == nullptr) {
        Fail(ErrorCode::kInvalidArgument, "each entry of chat_template must have a name and a template.");
      }
      templates[name->AsString("a chat template's name")] = text->AsString("a chat template");
    }
  } else if (given->is_object()) {
    for (const auto& [name, text] : given->AsObject("chat_template"))
      templates[name] = text.AsString("a chat template");
  } else if (!given->AsString("chat_template").empty()) {
    templates["default"] = given->AsString("chat_template");
  }
  return templates;
}

void AppendEndTokens(const Json& settings, std::vector<int64_t>& ends) {
  const Json* given = settings.Given("eos_token_id");
  if (given == nullptr) return;
  for (const Json& id : given->is_array() ? given->AsArray("eos_token_id") : Json::Array{*given}) {
    ends.push_back(id.AsInteger("eos_token_id"));
  }
}

// The settings of Transformers that would change a reply and that Lodger lacks.
Json::Array UnappliedSettings(const Json& settings) {
  const Json neutral = Json::Parse(R"({
      "bad_words_ids": [], "begin_suppress_tokens": [], "epsilon_cutoff": 0, "eta_cutoff": 0, "frequency_penalty": 0,
      "min_length": 0, "min_new_tokens": 0, "no_repeat_ngram_size": 0, "num_beams": 1, "penalty_alpha": 0,
      "presence_penalty": 0, "sequence_bias": [], "stop_strings": [], "suppress_tokens": [], "typical_p": 1})",
                                   "The neutral settings");
  Json::Array names;
  for (const auto& [key, off] : neutral.AsObject("")) {
    const Json* value = settings.Given(key);
    if (value == nullptr || *value == off) continue;
    if (!value->is_number() || !off.is_number() || value->AsNumber(key) != off.AsNumber(key)) names.emplace_back(key);
  }
  return names;
}

// Judged by spelling alone: in the hub's cache every file is a link that leads out of its folder.
bool StaysInFolder(std::string_view name) {
  return !name.empty() && !name.starts_with('/') && Concat("/", name, "/").find("/../") == std::string::npos &&
         name.find_first_of(std::string_view("\\:\0", 3)) == std::string_view::npos;
}

}  // namespace

// The hub's cache keeps a model in models--OWNER--REPO/snapshots/COMMIT.
std::string ModelNameOf(std::string_view path) {
  while (path.size() > 1 && FileNameOf(path).empty()) path.remove_suffix(1);
  const std::string_view repository = FileNameOf(FolderOf(FolderOf(path)));
  if (FileNameOf(FolderOf(path)) == "snapshots" && repository.starts_with("models--")) {
    return std::string(repository.substr(repository.rfind("--") + 2));
  }
  return std::string(FileNameOf(path));
}

FolderModel::FolderModel(std::string path) : FolderModel(std::move(path), Unchecked()) {
  const bool has_weights = Has(kWeights) || Has(kIndex);
  if (Has("adapter_config.json") && !has_weights) {
    Fail(ErrorCode::kBadModel, path_, " holds a LoRA adapter, not a model. Give its base model, and this as \"lora\".");
  }
  const bool has_tokenizer = Has("tokenizer.json") || Has(kTokenizerSettings);
  // A repository of GGUF files often has a token config.json as well.
  if (!has_tokenizer && !has_weights && !FirstEndingIn(".gguf").empty()) FailWithoutWeights();
  if (!has_tokenizer && !Has("config.json")) {
    Fail(ErrorCode::kBadModel, path_, " is not a model's folder: it has no config.json and no tokenizer.json.",
         Has("snapshots") ? " Give one of the folders in its \"snapshots\"."
                          : " Give a folder that does, or a GGUF file.");
  }
  config_ = ReadSettings("config.json");
  weights();  // so that the model is the files as they are now
}

bool FolderModel::Has(std::string_view name) const { return std::binary_search(names_.begin(), names_.end(), name); }

std::string FolderModel::FirstEndingIn(std::string_view suffix) const {
  for (const std::string& name : names_) {
    if (name.ends_with(suffix) && !name.starts_with('.')) return name;
  }
  return "";
}

std::optional<std::string> FolderModel::ReadText(std::string_view name, uint64_t max_bytes) const {
  const std::string path = JoinPath(path_, name);
  if (!StatusOf(path)) {
    if (Has(name)) Fail(ErrorCode::kNotFound, path, " is a link to a file that is missing. Download the model again.");
    return std::nullopt;
  }
  const std::string bytes = ReadFile(path, max_bytes);
  RefuseFailedDownload(path, bytes);
  try {
    return DecodeTextFile(bytes, path);
  } catch (const Error& error) {
    throw Error(ErrorCode::kBadModel, error.what());
  }
}

Json FolderModel::ReadJson(const std::string& name) const {
  if (name == kTokenizerSettings) return TokenizerSettings();
  if (name.ends_with("config.json")) return ReadSettings(name);
  const std::optional<std::string> text = ReadText(name, kMaxJsonBytes);
  return text ? Json::Parse(*text, JoinPath(path_, name), ErrorCode::kBadModel) : Json();
}

Json FolderModel::ReadSettings(const std::string& name) const {
  std::optional<std::string> text = ReadText(name, kMaxSettingsBytes);
  if (!text) return {};
  if (text->find("NaN") != std::string::npos || text->find("Infinity") != std::string::npos) {
    text = WithoutNonFinite(*text);
  }
  const std::string path = JoinPath(path_, name);
  Json settings = Json::Parse(*text, path, ErrorCode::kBadModel);
  if (!settings.is_object()) FailDamaged(path, Concat("it holds ", settings.kind_name(), ", not a JSON object"));
  return settings;
}

// The tokenizer, the templates and the task each need it. Its list of added tokens, which can take a megabyte, only
// repeats tokenizer.json's.
Json FolderModel::TokenizerSettings() const {
  constexpr std::string_view kAddedTokens = "added_tokens_decoder";
  const std::lock_guard lock(mutex_);
  if (!tokenizer_settings_) {
    Json settings = ReadSettings(kTokenizerSettings);
    if (settings.Find(kAddedTokens) != nullptr) settings.Set(kAddedTokens, Json::Object());
    tokenizer_settings_ = std::move(settings);
  }
  return *tokenizer_settings_;
}

void FolderModel::FailWithoutWeights() const {
  if (const std::string gguf = FirstEndingIn(".gguf"); !gguf.empty()) {
    Fail(ErrorCode::kBadModel, path_, " holds GGUF files. Give the path of one, such as ", Quoted(gguf), ".");
  }
  if (const std::string other = FirstEndingIn(".safetensors"); !other.empty()) {
    Fail(ErrorCode::kNotFound, path_, " holds ", Quoted(other), " but neither ", kWeights, " nor ", kIndex,
         ". Download the whole model.");
  }
  for (const std::string& name : names_) {
    if ((name.starts_with("pytorch_model") && name.ends_with(".bin")) || name.ends_with(".pth")) {
      Fail(ErrorCode::kUnsupported, path_, " has its weights only as PyTorch pickles, such as ", Quoted(name),
           ", which Lodger does not read. Convert them to safetensors, or use a GGUF file.");
    }
  }
  Fail(ErrorCode::kNotFound, path_, " holds no weights: it has neither ", kWeights, " nor ", kIndex,
       ". Download the whole model.");
}

// Transformers, too, prefers the single file to an index.
std::vector<std::string> FolderModel::ShardNames() const {
  if (Has(kWeights)) return {std::string(kWeights)};
  if (!Has(kIndex)) FailWithoutWeights();
  const std::string source = JoinPath(path_, kIndex);
  const Json index = ReadJson(std::string(kIndex));
  const Json* map = index.Find("weight_map");
  if (map == nullptr || !map->is_object()) FailDamaged(source, "it has no weight_map");
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : map->AsObject("weight_map")) {
    if (!shard.is_string()) FailDamaged(source, Concat("it names no file for tensor ", Quoted(tensor)));
    const std::string& name = shard.AsString("weight_map");
    if (!StaysInFolder(name)) FailDamaged(source, Concat("the shard ", Quoted(name), " is outside the model's folder"));
    shards.insert(name);
  }
  if (shards.empty()) FailDamaged(source, "its weight_map is empty");
  return {shards.begin(), shards.end()};
}

FolderModel::Weights FolderModel::ReadWeights() const {
  Weights found;
  for (const std::string& name : ShardNames()) {
    const std::string& path = found.paths.emplace_back(JoinPath(path_, name));
    if (!StatusOf(path)) {
      Fail(ErrorCode::kNotFound, "The shard ", Quoted(name), " is missing from ", path_, ". Download the whole model.");
    }
    std::vector<StoredTensor> shard = ReadSafetensors(path);
    std::move(shard.begin(), shard.end(), std::back_inserter(found.tensors));
  }
  CheckDistinct(found.tensors);
  return found;
}

std::shared_ptr<const FolderModel::Weights> FolderModel::weights() const {
  const std::lock_guard lock(mutex_);
  if (weights_) return weights_;
  try {
    weights_ = std::make_shared<Weights>(ReadWeights());
  } catch (const Error& error) {
    auto none = std::make_shared<Weights>(Weights{.problem = error});
    // The system's refusal may pass, so it is not kept as a fact about the folder.
    if (error.code() == ErrorCode::kIo || error.code() == ErrorCode::kOutOfMemory) return none;
    weights_ = std::move(none);
  }
  return weights_;
}

// As in Transformers, templates in files of their own replace all of those in the settings.
Templates FolderModel::ChatTemplates() const {
  constexpr std::string_view kMore = "additional_chat_templates";
  constexpr std::string_view kSuffix = ".jinja";
  Templates templates;
  const auto add = [&](const std::string& name, std::string_view file) {
    if (const auto text = ReadText(file, kMaxSettingsBytes)) templates[name] = WithUnixLineEnds(*text);
  };
  add("default", "chat_template.jinja");
  if (Has(kMore)) {
    for (const std::string& file : ListFolder(JoinPath(path_, kMore))) {
      if (!file.ends_with(kSuffix) || file.starts_with('.')) continue;
      add(file.substr(0, file.size() - kSuffix.size()), JoinPath(kMore, file));
    }
  }
  for (const std::string name : {kTokenizerSettings, "chat_template.json"}) {
    if (!templates.empty()) break;
    const Json settings = name == kTokenizerSettings ? TokenizerSettings() : ReadSettings(name);
    templates = BlamingFile(JoinPath(path_, name), [&] { return TemplatesIn(settings); });
  }
  return templates;
}

Json FolderModel::GenerationDefaults() const {
  const Json settings = ReadSettings("generation_config.json");
  Json defaults;
  std::vector<int64_t> ends;
  BlamingFile(JoinPath(path_, "generation_config.json"), [&] {
    if (const Json* sample = settings.Given("do_sample")) defaults.Set("do_sample", sample->AsBool("do_sample"));
    for (const SamplingSetting& setting : kSamplingSettings) {
      const std::string_view key = setting.config_key;
      const Json* value = settings.Given(key);
      if (value == nullptr) continue;
      defaults.Set(key, setting.whole ? Json(std::max<int64_t>(value->AsInteger(key), 0)) : Json(value->AsNumber(key)));
    }
    AppendEndTokens(settings, ends);
  });
  BlamingFile(JoinPath(path_, "config.json"), [&] {
    AppendEndTokens(config_, ends);
    if (const Json* text = config_.Given("text_config")) AppendEndTokens(*text, ends);
  });
  defaults.Set("eos_token_id", DistinctTokenIds(ends));
  if (Json::Array names = UnappliedSettings(settings); !names.empty()) defaults.Set("unapplied", std::move(names));
  return defaults;
}

Json FolderModel::Describe() const {
  const Json* type = config_.Given("model_type");
  const std::shared_ptr<const Weights> found = weights();
  Json description;
  description.Set("format", "safetensors");
  description.Set("architecture", type != nullptr && type->is_string() ? *type : Json(""));
  description.Set("name", ModelNameOf(path_));
  description.Set("files", Json::Array(found->paths.begin(), found->paths.end()));
  description.Set("metadata", config_.is_null() ? Json(Json::Object()) : config_);
  DescribeTensors(found->tensors, description);
  return description;
}

Checkpoint FolderModel::ReadCheckpoint() const {
  if (config_.is_null()) Fail(ErrorCode::kNotFound, path_, " has no config.json. Download the whole model.");
  const std::string source = JoinPath(path_, "config.json");
  const Architecture& architecture = ArchitectureOfConfig(config_, source);
  const std::shared_ptr<const Weights> found = weights();
  if (found->problem) throw Error(*found->problem);
  const std::vector<StoredTensor>& tensors = found->tensors;
  try {
    Checkpoint checkpoint = ReadFolderCheckpoint(architecture, config_, source, tensors, ReadTaskSettings(*this).task);
    for (std::string& warning : checkpoint.warnings) warning = WithFolderNames(architecture, tensors, warning);
    return checkpoint;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kBadModel) throw;  // a tensor that has no place is already named as it is stored
    throw InOwnNames(error);
  }
}

Error FolderModel::InOwnNames(const Error& error) const {
  return {error.code(), WithFolderNames(ArchitectureOfConfig(config_, path_), weights()->tensors, error.what())};
}

}  // namespace lodger
