// Translates a Hugging Face folder's config.json and tensor names into a Checkpoint's.
#pragma once

#include <span>
#include <string>

#include "formats/architectures.h"
#include "formats/model_files.h"
#include "formats/model_task.h"
#include "formats/stored_tensor.h"

namespace lodger {

// `config` is the object in the file `source`. Throws kUnsupported for a model that cannot run whatever its weights.
const Architecture& ArchitectureOfConfig(const Json& config, const std::string& source);

Checkpoint ReadFolderCheckpoint(const Architecture& architecture, const Json& config, const std::string& source,
                                std::span<const StoredTensor> tensors, Task task);

}  // namespace lodger
