// Saves a model as one standard GGUF file.
#pragma once

#include <cstdint>
#include <string>

#include "base/json.h"
#include "base/progress.h"
#include "formats/model_files.h"

namespace lodger {

// Writes each tensor of `checkpoint`, which came from `files`, in its `type`, and vectors as F32. `file_type` is
// GGUF's "general.file_type". The file appears whole or not at all, with the same bytes for any number of threads.
//
// A GGUF source keeps its metadata, and `tokenizer_metadata` is ignored. For a folder it is an object of
// "tokenizer.ggml.*" keys, and a setting that GGUF cannot express is refused by name with kUnsupported.
void SaveGguf(const ModelFiles& files, const Checkpoint& checkpoint, const Json& tokenizer_metadata, uint32_t file_type,
              const std::string& path, int threads, Progress& progress);

}  // namespace lodger
