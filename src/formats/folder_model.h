// A model in a Hugging Face folder.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_files.h"
#include "formats/stored_tensor.h"

namespace lodger {

// The name of a file or folder, or of the repository that it is a snapshot of.
std::string ModelNameOf(std::string_view path);

class FolderModel final : public ModelFiles {
 public:
  explicit FolderModel(std::string path);
  // For the settings and templates of a folder that need not hold a model.
  struct Unchecked {};
  FolderModel(std::string path, Unchecked /*tag*/) : path_(std::move(path)), names_(ListFolder(path_)) {}

  const Metadata* metadata() const override { return nullptr; }
  Json ReadJson(const std::string& name) const override;
  std::map<std::string, std::string, std::less<>> ChatTemplates() const override;
  Json GenerationDefaults() const override;
  Json Describe() const override;
  Checkpoint ReadCheckpoint() const override;
  Error InOwnNames(const Error& error) const override;

 private:
  struct Weights {
    std::vector<std::string> paths;
    std::vector<StoredTensor> tensors;
    std::optional<Error> problem;  // kept for ReadCheckpoint, since the tokenizer is of use without weights
  };

  bool Has(std::string_view name) const;
  std::string FirstEndingIn(std::string_view suffix) const;  // empty if there is none
  std::optional<std::string> ReadText(std::string_view name, uint64_t max_bytes) const;
  Json ReadSettings(const std::string& name) const;  // an object, or null if the file is absent
  Json TokenizerSettings() const;
  std::vector<std::string> ShardNames() const;
  Weights ReadWeights() const;
  std::shared_ptr<const Weights> weights() const;
  [[noreturn]] void FailWithoutWeights() const;

  std::string path_;
  std::vector<std::string> names_;  // of everything in the folder, sorted
  Json config_;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Weights> weights_;
  mutable std::optional<Json> tokenizer_settings_;
};

}  // namespace lodger
