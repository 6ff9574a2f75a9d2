#include "formats/gguf_model.h"

#include <algorithm>
#include <iterator>

#include "formats/diagnosis.h"
#include "formats/generation_settings.h"
#include "formats/gguf_checkpoint.h"

namespace lodger {
namespace {

constexpr int64_t kMaxParts = 99'999;
// Samplers of llama.cpp's that Lodger lacks. 0 turns each off.
constexpr std::string_view kMirostatKey = "general.sampling.mirostat";
constexpr std::string_view kXtcKey = "general.sampling.xtc_probability";

// "-00002-of-00003.gguf", for index 1.
std::string PartSuffix(int64_t index, int64_t count) {
  const auto five_digits = [](int64_t number) { return std::to_string(100'000 + number).substr(1); };
  return Concat("-", five_digits(index + 1), "-of-", five_digits(count), ".gguf");
}

void RefuseCompanionFile(const GgufMetadata& metadata) {
  const std::string_view type = metadata.String("general.type").value_or("");
  std::string_view what;
  if (type == "adapter") what = "a LoRA adapter";
  if (type == "imatrix") what = "an importance matrix";
  if (type == "mmproj" || metadata.String("general.architecture") == "clip") what = "a vision or audio projector";
  if (!what.empty()) {
    Fail(ErrorCode::kBadModel, metadata.path(), " is ", what, ", not a model. Give the model that it was made for",
         type == "adapter" ? ", and this as \"lora\"." : ".");
  }
}

}  // namespace

GgufModel::GgufModel(const std::string& path)
    : GgufModel(std::make_shared<MappedFile>(path), /*has_neighbours=*/true) {}

GgufModel::GgufModel(const FileRegion& region)
    : GgufModel(std::make_shared<MappedFile>(region), /*has_neighbours=*/false) {}

GgufModel::GgufModel(const std::shared_ptr<const MappedFile>& first, bool has_neighbours)
    : whole_(ReadGgufFile(first)), paths_{first->path()} {
  RefuseCompanionFile(whole_.metadata);
  AddOtherParts(has_neighbours);
  CheckDistinct(whole_.tensors);
}

void GgufModel::AddOtherParts(bool has_neighbours) {
  const std::string& first = whole_.metadata.path();
  const int64_t count = whole_.metadata.Integer("split.count").value_or(1);
  if (count == 0 || count == 1) return;  // merging parts leaves a count of 0
  const int64_t index = whole_.metadata.Integer("split.no").value_or(0);
  if (count > kMaxParts)
    FailDamaged(first, Concat("split.count is ", count, ", and the limit is ", Grouped(kMaxParts)));
  if (index < 0 || index >= count) {
    FailDamaged(first, Concat("split.no is ", index, " and split.count is ", count));
  }
  if (!has_neighbours) {
    Fail(ErrorCode::kUnsupported, first, " is one of the ", count,
         " parts of a split model. Open the first part by its path, or use a model in one file.");
  }
  const std::string suffix = PartSuffix(index, count);
  const bool well_named = first.ends_with(suffix);
  const std::string stem = well_named ? first.substr(0, first.size() - suffix.size()) : "NAME";
  if (index != 0) {
    Fail(ErrorCode::kBadModel, first, " is part ", index + 1, " of ", count, " of a split model. Give the first part, ",
         stem, PartSuffix(0, count), ".");
  }
  if (!well_named) {
    Fail(ErrorCode::kBadModel, first, " is the first of ", count,
         " parts, but the others cannot be found from its name. Name them NAME", suffix, " and so on.");
  }

  for (int64_t i = 1; i < count; ++i) {
    const std::string path = stem + PartSuffix(i, count);
    if (!StatusOf(path)) {
      Fail(ErrorCode::kNotFound, "Part ", i + 1, " of ", count, " of the model is missing: ", path,
           ". Download every part into one folder.");
    }
    GgufFile part = ReadGgufFile(std::make_shared<MappedFile>(path));
    if (part.metadata.Integer("split.no") != i || part.metadata.Integer("split.count") != count) {
      FailDamaged(path, Concat("it is not part ", i + 1, " of ", count, ", whatever its name says"));
    }
    std::move(part.tensors.begin(), part.tensors.end(), std::back_inserter(whole_.tensors));
    paths_.push_back(path);
  }
  const auto found = static_cast<int64_t>(whole_.tensors.size());
  if (const int64_t expected = whole_.metadata.Integer("split.tensors.count").value_or(found); expected != found) {
    FailDamaged(first, Concat("its parts hold ", found, " tensors, not the ", expected, " that it lists"));
  }
}

std::map<std::string, std::string, std::less<>> GgufModel::ChatTemplates() const {
  const std::string named = Concat(kChatTemplateKey, ".");
  std::map<std::string, std::string, std::less<>> templates;
  for (const GgufEntry& entry : whole_.metadata.entries()) {
    if (entry.key != kChatTemplateKey && !entry.key.starts_with(named)) continue;
    const std::string_view name = entry.key == kChatTemplateKey ? "default" : entry.key.substr(named.size());
    const std::string_view text = whole_.metadata.String(entry.key).value_or("");
    if (!text.empty()) templates.emplace(name, text);
  }
  return templates;
}

Json GgufModel::GenerationDefaults() const {
  const GgufMetadata& metadata = whole_.metadata;
  Json defaults;
  for (const SamplingSetting& setting : kSamplingSettings) {
    if (setting.whole) {
      // Any count below 1 turns the setting off.
      if (const auto count = metadata.Integer(setting.gguf_key)) {
        defaults.Set(setting.config_key, std::max<int64_t>(*count, 0));
      }
    } else if (const auto value = metadata.Real(setting.gguf_key)) {
      defaults.Set(setting.config_key, *value);
    }
  }
  std::vector<int64_t> ends;
  for (const std::string_view key : kEndTokenKeys) {
    if (const auto id = metadata.Integer(key)) ends.push_back(*id);
  }
  if (const auto ids = metadata.Integers(kEndTokenListKey)) ends.insert(ends.end(), ids->begin(), ids->end());
  defaults.Set("eos_token_id", DistinctTokenIds(ends));
  Json::Array unapplied;
  if (metadata.Integer(kMirostatKey).value_or(0) != 0) unapplied.emplace_back(kMirostatKey);
  if (metadata.Real(kXtcKey).value_or(0) != 0) unapplied.emplace_back(kXtcKey);
  if (!unapplied.empty()) defaults.Set("unapplied", std::move(unapplied));
  return defaults;
}

Json GgufModel::Describe() const {
  const GgufMetadata& metadata = whole_.metadata;
  Json description;
  description.Set("format", "gguf");
  description.Set("architecture", metadata.String("general.architecture").value_or(""));
  description.Set("name", metadata.String("general.name").value_or(FileNameOf(metadata.path())));
  description.Set("files", Json::Array(paths_.begin(), paths_.end()));
  description.Set("metadata", metadata.Describe());
  DescribeTensors(whole_.tensors, description);
  return description;
}

Checkpoint GgufModel::ReadCheckpoint() const { return ReadGgufCheckpoint(whole_, ReadTaskSettings(*this).task); }

}  // namespace lodger
