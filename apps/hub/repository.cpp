#include "hub/repository.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "common/failure.h"
#include "common/json.h"
#include "common/text.h"

namespace lodger::app::hub {
namespace {

constexpr std::string_view kDefaultQuant = "Q4_K_M";
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
constexpr std::string_view kSeparators = "-./";
constexpr std::array kSettingsFiles = {
    "config.json",       "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "chat_template.json",     "chat_template.jinja"};

// The hub's rules for an owner's or a repository's name. The cache joins the two with "--".
bool IsNamePart(std::string_view part) {
  const auto is_edge = [](char c) { return c != '-' && c != '.'; };
  return !part.empty() && part.size() <= 96 && part.find_first_not_of(kNameCharacters) == std::string_view::npos &&
         is_edge(part.front()) && is_edge(part.back()) && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

const RepositoryFile* Find(const Listing& listing, std::string_view path) {
  for (const RepositoryFile& file : listing) {
    if (file.path == path) return &file;
  }
  return nullptr;
}

// Takes "-00001-of-00003" off the end of `stem`, and gives the number of parts.
size_t TakePartNumber(std::string& stem) {
  constexpr size_t kSuffixBytes = 15;
  if (stem.size() < kSuffixBytes) return 1;
  const std::string suffix = stem.substr(stem.size() - kSuffixBytes);
  const std::optional<int64_t> count = ParseInteger(suffix.substr(10));
  if (suffix[0] != '-' || !ParseInteger(suffix.substr(1, 5)) || suffix.substr(6, 4) != "-of-" || !count) return 1;
  stem.resize(stem.size() - kSuffixBytes);
  return *count;
}

// "Q4_K" is not in "x-Q4_K_M", nor "F16" in "x-BF16".
bool HasWord(std::string_view text, std::string_view word) {
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    const bool starts = at == 0 || text[at - 1] == '_' || kSeparators.find(text[at - 1]) != std::string_view::npos;
    if (starts && (end == text.size() || kSeparators.find(text[end]) != std::string_view::npos)) return true;
  }
  return false;
}

std::string ShortestQuant(const std::vector<GgufModel>& models, const std::string& stem) {
  for (size_t at = stem.find_last_of(kSeparators); at != std::string::npos && at > 0;
       at = stem.find_last_of(kSeparators, at - 1)) {
    std::string ending = stem.substr(at + 1);
    if (ending.empty()) continue;
    const std::vector<GgufModel> matches = MatchingModels(models, ending);
    if (matches.size() == 1 && matches[0].stem == stem) return ending;
  }
  return stem;
}

std::string Choices(const std::vector<GgufModel>& models) {
  std::vector<std::string> quants;
  quants.reserve(models.size());
  for (const GgufModel& model : models) quants.push_back(OneLine(model.quant));
  return Join(quants, ", ");
}

Selection SelectGguf(const std::vector<GgufModel>& models, bool partial, const Name& name, Need need) {
  std::vector<std::string> wanted = {name.quant.empty() ? std::string(kDefaultQuant) : name.quant};
  if (name.quant.empty() && need == Need::kUnquantised) wanted = {"BF16", "F16", "FP16", "F32"};
  std::vector<GgufModel> matches;
  for (const std::string& quant : wanted) {
    if (matches.empty()) matches = MatchingModels(models, quant);
  }
  // Every file has the same tokenizer and template, so for text any that is on disk will do.
  const bool first_will_do = partial ? need == Need::kText : models.size() == 1;
  if (matches.empty() && name.quant.empty() && first_will_do) matches = {models[0]};

  const std::string advice = " Name one as " + name.repository + ":QUANT, from: ";
  if (matches.empty()) throw Failure(name.repository + " has no " + wanted[0] + " file." + advice + Choices(models));
  if (matches.size() > 1) {
    throw Failure(name.repository + " has several " + wanted[0] + " files." + advice + Choices(matches));
  }
  const GgufModel& model = matches[0];
  if (!model.whole) throw Failure(name.repository + " lacks some parts of " + OneLine(model.stem) + ".");
  return {{model.parts.rbegin(), model.parts.rend()}, model.parts[0].path};
}

Listing SelectShards(const Listing& listing, const Name& name, const RepositoryFile& index, const FileReader& read) {
  const std::string source = index.path + " of " + name.repository;
  std::set<std::string> paths;
  for (const auto& [tensor, shard] : Json::Parse(read(index), source)["weight_map"].Members()) {
    paths.insert(shard.Text());
  }
  if (paths.empty()) throw Failure(source + " names no weights.");
  Listing files;
  for (const std::string& path : paths) {
    const RepositoryFile* shard = Find(listing, path);
    if (shard == nullptr) throw Failure(source + " names " + OneLine(path) + ", which the repository lacks.");
    files.push_back(*shard);
  }
  files.push_back(index);
  return files;
}

Selection SelectFolder(const Listing& listing, const Name& name, Need need, const FileReader& read) {
  Listing files;
  for (const RepositoryFile& file : listing) {
    if (std::find(kSettingsFiles.begin(), kSettingsFiles.end(), file.path) != kSettingsFiles.end() ||
        IsTaskFile(file.path) ||
        (file.path.starts_with("additional_chat_templates/") && file.path.ends_with(".jinja"))) {
      files.push_back(file);
    }
  }
  const RepositoryFile* tokenizer = Find(listing, "tokenizer.json");
  if (tokenizer != nullptr) files.push_back(*tokenizer);
  if (need == Need::kText && !files.empty()) return {files, ""};

  if (Find(listing, "config.json") == nullptr) {
    throw Failure(name.repository + " is not a model that Lodger reads: it has no GGUF file and no config.json.");
  }
  const RepositoryFile* weights = Find(listing, "model.safetensors");
  const RepositoryFile* index = Find(listing, "model.safetensors.index.json");
  if ((weights == nullptr && index == nullptr) || tokenizer == nullptr) {
    throw Failure(name.repository + " has no " + (tokenizer != nullptr ? "model.safetensors" : "tokenizer.json") +
                  ". Look for a GGUF repository of the same model.");
  }
  for (const RepositoryFile& file :
       weights != nullptr ? Listing{*weights} : SelectShards(listing, name, *index, read)) {
    files.push_back(file);
  }
  return {files, ""};
}

}  // namespace

std::optional<Name> ParseName(std::string_view text) {
  const size_t colon = text.find(':');
  Name name = {std::string(text.substr(0, colon)), ""};
  if (colon != std::string_view::npos) {
    name.quant = text.substr(colon + 1);
    if (name.quant.empty()) return std::nullopt;
  }
  const std::vector<std::string> parts = Split(name.repository, '/');
  if (parts.size() != 2 || !IsNamePart(parts[0]) || !IsNamePart(parts[1])) return std::nullopt;
  return name;
}

bool IsHash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool IsSafePath(std::string_view path) {
  if (std::any_of(path.begin(), path.end(), [](uint8_t c) { return c < 0x20 || c == '\\' || c == ':'; })) return false;
  const std::vector<std::string> parts = Split(path, '/');
  // Windows drops dots and spaces from the end of a name.
  return std::none_of(parts.begin(), parts.end(),
                      [](const std::string& part) { return part.find_first_not_of(". ") == std::string::npos; });
}

bool IsTaskFile(std::string_view path) {
  return path == "modules.json" || path == "sentence_bert_config.json" || path == "config_sentence_transformers.json" ||
         (path.ends_with("_Pooling/config.json") && path.find('/') == path.rfind('/'));
}

bool IsTokenizerFile(std::string_view path) {
  return path == "tokenizer.json" || path == "tokenizer_config.json" || path == "special_tokens_map.json";
}

std::vector<GgufModel> GgufModels(const Listing& listing) {
  constexpr std::string_view kEnding = ".gguf";
  std::map<std::pair<std::string, size_t>, std::map<std::string, RepositoryFile>> groups;
  for (const RepositoryFile& file : listing) {
    const std::string lower = Lowercase(file.path);
    // Vision projectors and calibration data are GGUF files too.
    if (!lower.ends_with(kEnding) || lower.find("mmproj") != std::string::npos || lower.starts_with("imatrix")) {
      continue;
    }
    std::string stem = file.path.substr(0, file.path.size() - kEnding.size());
    const size_t count = TakePartNumber(stem);
    groups[{stem, count}][file.path] = file;
  }
  std::vector<GgufModel> models;
  for (const auto& [key, parts] : groups) {
    // Some repositories have a model both in one file and in parts.
    if (!models.empty() && models.back().stem == key.first) {
      if (models.back().whole) continue;
      models.pop_back();
    }
    GgufModel& model = models.emplace_back();
    model.stem = key.first;
    model.whole = parts.size() == key.second;
    for (const auto& [path, file] : parts) model.parts.push_back(file);
  }
  for (GgufModel& model : models) model.quant = ShortestQuant(models, model.stem);
  return models;
}

std::vector<GgufModel> MatchingModels(const std::vector<GgufModel>& models, std::string_view quant) {
  const std::string word = Lowercase(quant);
  std::vector<GgufModel> matches;
  for (const GgufModel& model : models) {
    const std::string stem = Lowercase(model.stem);
    if (stem == word || stem + ".gguf" == word) return {model};
    if (HasWord(stem, word)) matches.push_back(model);
  }
  return matches;
}

Selection Select(const Listing& listing, bool partial, const Name& name, Need need, const FileReader& read) {
  const std::vector<GgufModel> models = GgufModels(listing);
  const bool has_folder = Find(listing, "tokenizer.json") != nullptr && Find(listing, "config.json") != nullptr &&
                          (need == Need::kText || Find(listing, "model.safetensors") != nullptr ||
                           Find(listing, "model.safetensors.index.json") != nullptr);
  const bool names_gguf = !name.quant.empty() && !MatchingModels(models, name.quant).empty();
  if (models.empty() || (has_folder && !names_gguf)) return SelectFolder(listing, name, need, read);
  return SelectGguf(models, partial, name, need);
}

}  // namespace lodger::app::hub
