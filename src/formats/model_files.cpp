#include "formats/model_files.h"

#include "formats/folder_model.h"
#include "formats/gguf_model.h"

namespace lodger {

std::unique_ptr<ModelFiles> ModelFiles::Open(const std::string& path) {
  const std::optional<FileStatus> status = StatusOf(path);
  if (!status) Fail(ErrorCode::kNotFound, "There is no file or folder at ", path, ". Check the model's path.");
  if (status->kind == FileStatus::Kind::kFolder) return std::make_unique<FolderModel>(path);
  return std::make_unique<GgufModel>(path);
}

}  // namespace lodger
