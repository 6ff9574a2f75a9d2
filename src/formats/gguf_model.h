// A model in one GGUF file, or split over several.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_file.h"
#include "formats/model_files.h"

namespace lodger {

inline constexpr std::string_view kChatTemplateKey = "tokenizer.chat_template";  // others add "." and their name

class GgufModel final : public ModelFiles {
 public:
  explicit GgufModel(const std::string& path);
  explicit GgufModel(const FileRegion& region);

  const GgufMetadata* metadata() const override { return &whole_.metadata; }
  Json ReadJson(const std::string& /*name*/) const override { return {}; }
  std::map<std::string, std::string, std::less<>> ChatTemplates() const override;
  Json GenerationDefaults() const override;
  Json Describe() const override;
  Checkpoint ReadCheckpoint() const override;

 private:
  GgufModel(const std::shared_ptr<const MappedFile>& first, bool has_neighbours);
  void AddOtherParts(bool has_neighbours);

  GgufFile whole_;  // the first part's metadata, and every part's tensors
  std::vector<std::string> paths_;
};

}  // namespace lodger
