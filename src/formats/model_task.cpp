#include "formats/model_task.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "formats/diagnosis.h"
#include "formats/gguf_pairs.h"
#include "formats/model_files.h"

namespace lodger {
namespace {

struct PoolingSpelling {
  std::string_view mode;  // the value of "pooling_mode"
  std::string_view flag;  // older files set one such key to true
  std::optional<Pooling> pooling;
  int64_t gguf_type = -1;
};

constexpr std::array<PoolingSpelling, 6> kPoolingSpellings = {{
    {"mean", "pooling_mode_mean_tokens", Pooling::kMean, 1},
    {"cls", "pooling_mode_cls_token", Pooling::kFirst, 2},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::kLast, 3},
    {"max", "pooling_mode_max_tokens", std::nullopt},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", std::nullopt},
    {"weightedmean", "pooling_mode_weightedmean_tokens", std::nullopt},
}};
constexpr int64_t kGgufRankPooling = 4;

// GGUF has no keys for these.
constexpr std::string_view kNormalizeKey = "lodger.embedding.normalize";
constexpr std::string_view kLowerCaseKey = "lodger.embedding.lower_case";
constexpr std::string_view kKeepsEndKey = "lodger.embedding.truncate_left";
constexpr std::string_view kTextTokensKey = "lodger.embedding.max_tokens";
constexpr std::string_view kPromptNamesKey = "lodger.embedding.prompt_names";
constexpr std::string_view kPromptsKey = "lodger.embedding.prompts";
constexpr std::string_view kDefaultPromptKey = "lodger.embedding.default_prompt";

constexpr std::string_view kEncoder = "bert";  // in both formats
constexpr const char* kModulesFile = "modules.json";
constexpr const char* kPromptsFile = "config_sentence_transformers.json";

[[noreturn]] void FailLacking(std::string_view source, std::string_view what) {
  Fail(ErrorCode::kUnsupported, source, " asks for ", what,
       ", which Lodger does not implement. docs/embeddings.md says which models run.");
}

std::string StringAt(const Json& object, std::string_view key) {
  const Json* value = object.Given(key);
  return value != nullptr ? value->AsString(key) : "";
}

// Transformers writes 1e30 for "no limit".
int32_t TokenLimitOf(double value, std::string_view source, std::string_view key) {
  if (value < 1) FailDamaged(source, Concat(key, " is ", value));
  return value < INT32_MAX ? static_cast<int32_t>(value) : 0;
}

void CheckDefaultPrompt(const TaskSettings& settings, std::string_view source) {
  if (settings.default_prompt.empty() || settings.prompts.contains(settings.default_prompt)) return;
  FailDamaged(source, Concat("its default prompt, ", Quoted(settings.default_prompt), ", is not one of its prompts"));
}

Pooling PoolingIn(const Json& config, const std::string& source) {
  std::vector<std::string_view> modes;
  if (const Json* given = config.Given("pooling_mode"); given != nullptr && given->is_array()) {
    for (const Json& mode : given->AsArray("")) modes.emplace_back(mode.AsString("pooling_mode"));
  } else if (given != nullptr) {
    modes.emplace_back(given->AsString("pooling_mode"));
  } else {
    for (const PoolingSpelling& spelling : kPoolingSpellings) {
      const Json* flag = config.Given(spelling.flag);
      if (flag != nullptr && flag->AsBool(spelling.flag)) modes.push_back(spelling.mode);
    }
  }
  if (modes.size() > 1)
    FailLacking(source, Concat("the poolings ", Quoted(modes[0]), " and ", Quoted(modes[1]), " at once"));
  const std::string_view mode = modes.empty() ? "mean" : modes.front();
  for (const PoolingSpelling& spelling : kPoolingSpellings) {
    if (spelling.mode != mode || !spelling.pooling) continue;
    const Json* with_prompt = config.Given("include_prompt");
    if (with_prompt != nullptr && !with_prompt->AsBool("include_prompt") && spelling.pooling != Pooling::kLast) {
      FailLacking(source, "pooling without the prompt (include_prompt is false)");
    }
    return *spelling.pooling;
  }
  FailLacking(source, Concat("the pooling ", Quoted(mode)));
}

void ReadPoolingModule(const ModelFiles& files, const std::string& folder, TaskSettings& settings) {
  if (folder.empty() || folder == ".." || folder.find_first_of(std::string_view("/\\:\0", 4)) != std::string::npos) {
    FailDamaged(kModulesFile, Concat("the path ", Quoted(folder), " is not the name of a folder beside it"));
  }
  const std::string source = folder + "/config.json";
  const Json config = files.ReadJson(source);
  if (config.is_null()) {
    Fail(ErrorCode::kNotFound, "The model's folder has no ", source, ", which ", kModulesFile,
         " calls for. Download the whole model.");
  }
  settings.task = Task::kEmbed;
  settings.pooling = BlamingFile(source, [&] { return PoolingIn(config, source); });
}

// The modules that run are a Transformer, then a Pooling, then a Normalize, and the list may end after any of them.
void ReadModules(const ModelFiles& files, const Json::Array& modules, TaskSettings& settings) {
  constexpr std::array<std::string_view, 3> kOrder = {".Transformer", ".Pooling", ".Normalize"};
  for (size_t i = 0; i < modules.size(); ++i) {
    modules[i].AsObject("each module");
    const std::string type = StringAt(modules[i], "type");
    const std::string path = StringAt(modules[i], "path");
    if (i >= kOrder.size() || !type.starts_with("sentence_transformers.") || !type.ends_with(kOrder[i])) {
      const bool is_ours = type.starts_with("sentence_transformers.");
      FailLacking(kModulesFile, Concat("the module ", Quoted(is_ours ? type.substr(type.rfind('.') + 1) : type),
                                       " in place ", i + 1));
    }
    if (i == 0 && !path.empty() && path != ".") FailLacking(kModulesFile, Concat("a Transformer in ", Quoted(path)));
    if (i == 1) ReadPoolingModule(files, path, settings);
    if (i == 2) settings.normalize = true;
  }
}

// As in Transformers, a classifier has two labels unless it says otherwise.
int64_t LabelCountOf(const Json& config) {
  if (const Json* labels = config.Given("id2label")) return static_cast<int64_t>(labels->AsObject("id2label").size());
  const Json* count = config.Given("num_labels");
  return count != nullptr ? count->AsInteger("num_labels") : 2;
}

void MakeReranker(std::string_view architecture, int64_t labels, std::string_view source, TaskSettings& settings) {
  if (architecture != kEncoder) FailLacking(source, Concat("a reranker or classifier on ", Quoted(architecture)));
  if (labels != 1) FailLacking(source, Concat("a classifier with ", labels, " labels, where a reranker has one"));
  settings.task = Task::kRerank;
  settings.pooling = Pooling::kFirst;
}

// Empty if the config names none.
std::string ClassOf(const Json& config) {
  const Json* classes = config.Given("architectures");
  const bool named = classes != nullptr && classes->is_array() && !classes->AsArray("").empty();
  return named ? classes->AsArray("").front().AsString("architectures") : "";
}

// For a folder with no Pooling module. As in sentence-transformers, a bare encoder gives the mean of its tokens.
void ReadHead(const Json& config, TaskSettings& settings) {
  const std::string name = ClassOf(config);
  const std::string type = StringAt(config, "model_type");
  if (name.ends_with("ForSequenceClassification")) {
    MakeReranker(type, LabelCountOf(config), "config.json", settings);
  } else if (type == kEncoder) {
    if (!name.empty() && name != "BertModel" && name != "BertForMaskedLM" && name != "BertForPreTraining") {
      FailLacking("config.json", Concat("the head of ", Quoted(name)));
    }
    settings.task = Task::kEmbed;
  }
}

void ReadTransformerModule(const Json& config, std::string_view source, TaskSettings& settings) {
  // Each of these changes the tokens or the model.
  for (const std::string_view key :
       {"model_args", "model_kwargs", "config_args", "config_kwargs", "tokenizer_args", "processor_kwargs",
        "processing_kwargs", "tokenizer_name_or_path", "query_length", "document_length", "query_expansion"}) {
    const Json* value = config.Given(key);
    if (value != nullptr && *value != Json(Json::Object())) FailLacking(source, key);
  }
  const Json* modalities = config.Given("modality_config");
  if (modalities != nullptr && modalities->Find("message") != nullptr) {
    FailLacking(source, "a chat template around each text (modality_config has \"message\")");
  }
  const std::string task = StringAt(config, "transformer_task");
  if (!task.empty() && task != (settings.task == Task::kEmbed ? "feature-extraction" : "sequence-classification")) {
    FailLacking(source, Concat("the transformer_task ", Quoted(task)));
  }
  if (const Json* lower = config.Given("do_lower_case")) settings.lower_case = lower->AsBool("do_lower_case");
  if (const Json* length = config.Given("max_seq_length")) {
    settings.max_tokens = TokenLimitOf(length->AsNumber("max_seq_length"), source, "max_seq_length");
  }
}

void ReadPrompts(const Json& config, TaskSettings& settings) {
  if (config.Given("truncate_dim") != nullptr) FailLacking(kPromptsFile, "shortened vectors (truncate_dim)");
  if (const Json* prompts = config.Given("prompts")) {
    for (const auto& [name, text] : prompts->AsObject("prompts")) {
      settings.prompts[name] = text.is_null() ? "" : text.AsString("each prompt");
    }
  }
  settings.default_prompt = StringAt(config, "default_prompt_name");
  CheckDefaultPrompt(settings, kPromptsFile);
}

// In both formats, a Llama or Mistral with a head of its own generates, whatever else it could do: programs rely on
// that.
TaskSettings FolderTaskSettings(const ModelFiles& files) {
  TaskSettings settings;
  const auto read = [&](const char* name, auto use) {
    const Json contents = files.ReadJson(name);
    if (!contents.is_null()) BlamingFile(name, [&] { use(contents); });
    return !contents.is_null();
  };
  std::string model_class;
  read("config.json", [&](const Json& config) { model_class = ClassOf(config); });
  if (model_class == "LlamaForCausalLM" || model_class == "MistralForCausalLM") return settings;

  const bool has_modules =
      read(kModulesFile, [&](const Json& list) { ReadModules(files, list.AsArray("the list of modules"), settings); });
  if (settings.task == Task::kGenerate) {
    read("config.json", [&](const Json& config) { ReadHead(config, settings); });
    if (has_modules && settings.task != Task::kRerank) FailLacking(kModulesFile, "a model with no Pooling module");
  }
  if (settings.task == Task::kGenerate) return settings;

  read("tokenizer_config.json", [&](const Json& config) {
    settings.keeps_end = StringAt(config, "truncation_side") == "left";
    if (const Json* length = config.Given("model_max_length")) {
      settings.max_tokens =
          TokenLimitOf(length->AsNumber("model_max_length"), "tokenizer_config.json", "model_max_length");
    }
  });
  const char* transformer = "sentence_bert_config.json";
  read(transformer, [&](const Json& config) { ReadTransformerModule(config, transformer, settings); });
  read(kPromptsFile, [&](const Json& config) { ReadPrompts(config, settings); });
  return settings;
}

// 0 if the file has no such tensor.
int64_t GgufRowCount(const ModelFiles& files, std::string_view name) {
  const Json description = files.Describe();
  for (const Json& tensor : description.Find("tensors")->AsArray("tensors")) {
    if (StringAt(tensor, "name") != name) continue;
    const Json::Array& shape = tensor.Find("shape")->AsArray("shape");
    return shape.size() > 1 ? shape.front().AsInteger("shape") : 1;
  }
  return 0;
}

TaskSettings GgufTaskSettings(const ModelFiles& files, const Metadata& metadata) {
  constexpr std::string_view kSource = "The GGUF file";
  const std::string_view architecture = metadata.String("general.architecture").value_or("");
  const std::string key = Concat(architecture, ".pooling_type");
  const int64_t type = metadata.Integer(key).value_or(0);
  TaskSettings settings;
  if (type == 0 && architecture != kEncoder) return settings;
  if (architecture == "llama" && GgufRowCount(files, "output.weight") > 0) return settings;

  // llama.cpp's converter gives a BERT reranker no pooling type.
  if (const int64_t labels = GgufRowCount(files, "cls.output.weight"); labels > 0 || type == kGgufRankPooling) {
    MakeReranker(architecture, std::max<int64_t>(labels, 1), kSource, settings);
  } else {
    const auto* spelling = std::find_if(kPoolingSpellings.begin(), kPoolingSpellings.end(),
                                        [&](const auto& each) { return each.pooling && each.gguf_type == type; });
    if (type != 0 && spelling == kPoolingSpellings.end()) FailLacking(kSource, Concat(key, " ", type));
    settings.task = Task::kEmbed;
    if (type != 0) settings.pooling = spelling->pooling.value_or(Pooling::kMean);
    // Other programs' files do not say. Their users expect vectors of length 1, which is what llama.cpp gives.
    settings.normalize = metadata.Bool(kNormalizeKey).value_or(true);
  }
  settings.lower_case = metadata.Bool(kLowerCaseKey).value_or(false);
  settings.keeps_end = metadata.Bool(kKeepsEndKey).value_or(false);
  if (const auto length = metadata.Real(kTextTokensKey)) {
    settings.max_tokens = TokenLimitOf(*length, kSource, kTextTokensKey);
  }
  const auto names = metadata.Strings(kPromptNamesKey).value_or(std::vector<std::string_view>());
  const auto prompts = metadata.Strings(kPromptsKey).value_or(std::vector<std::string_view>());
  if (names.size() != prompts.size()) FailDamaged(kSource, Concat(kPromptsKey, " does not match ", kPromptNamesKey));
  for (size_t i = 0; i < names.size(); ++i) settings.prompts.emplace(names[i], prompts[i]);
  settings.default_prompt = metadata.String(kDefaultPromptKey).value_or("");
  CheckDefaultPrompt(settings, kSource);
  return settings;
}

}  // namespace

std::string_view NameOf(Task task) {
  constexpr std::array<std::string_view, 3> kNames = {"generate", "embed", "rerank"};
  return kNames[static_cast<size_t>(task)];
}

std::string_view NameOf(Pooling pooling) {
  constexpr std::array<std::string_view, 3> kNames = {"mean", "first", "last"};
  return kNames[static_cast<size_t>(pooling)];
}

TaskSettings ReadTaskSettings(const ModelFiles& files) {
  const Metadata* metadata = files.metadata();
  return metadata != nullptr ? GgufTaskSettings(files, *metadata) : FolderTaskSettings(files);
}

void AddTaskPairs(const TaskSettings& settings, std::string_view architecture, GgufPairs& pairs) {
  if (settings.task == Task::kGenerate) return;
  int64_t type = kGgufRankPooling;
  if (settings.task == Task::kEmbed) {
    for (const PoolingSpelling& spelling : kPoolingSpellings) {
      if (spelling.pooling == settings.pooling) type = spelling.gguf_type;
    }
    pairs.Add(kNormalizeKey, GgufType::kBool, settings.normalize);
  }
  pairs.Add(Concat(architecture, ".pooling_type"), GgufType::kU32, type);
  if (settings.lower_case) pairs.Add(kLowerCaseKey, GgufType::kBool, true);
  if (settings.keeps_end) pairs.Add(kKeepsEndKey, GgufType::kBool, true);
  if (settings.max_tokens > 0) pairs.Add(kTextTokensKey, GgufType::kU32, settings.max_tokens);
  if (settings.prompts.empty()) return;
  Json::Array names;
  Json::Array prompts;
  for (const auto& [name, prompt] : settings.prompts) {
    names.emplace_back(name);
    prompts.emplace_back(prompt);
  }
  pairs.Add(kPromptNamesKey, GgufType::kString, names);
  pairs.Add(kPromptsKey, GgufType::kString, prompts);
  if (!settings.default_prompt.empty()) pairs.Add(kDefaultPromptKey, GgufType::kString, settings.default_prompt);
}

}  // namespace lodger
