#include "formats/model_files.h"

#include "formats/folder_model.h"
#include "formats/gguf_model.h"

namespace lodger {

std::unique_ptr<ModelFiles> ModelFiles::Open(const ModelSource& source) {
  if (const auto* region = std::get_if<FileRegion>(&source)) return std::make_unique<GgufModel>(*region);
  const auto& path = std::get<std::string>(source);
  const std::optional<FileStatus> status = StatusOf(path);
  if (!status) Fail(ErrorCode::kNotFound, "There is no file or folder at ", path, ". Check the model's path.");
  if (status->kind == FileStatus::Kind::kFolder) return std::make_unique<FolderModel>(path);
  return std::make_unique<GgufModel>(path);
}

}  // namespace lodger
