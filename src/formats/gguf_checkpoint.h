// Translates a GGUF file's keys and conventions into a Checkpoint's.
#pragma once

#include "formats/architectures.h"
#include "formats/gguf_file.h"
#include "formats/model_files.h"
#include "formats/model_task.h"

namespace lodger {

Checkpoint ReadGgufCheckpoint(const GgufFile& file, Task task);

// The keys that begin with the architecture's name and a dot.
Settings FamilyKeysOf(const GgufMetadata& metadata);

// A file may count, as its last layers, some that only predict further tokens. Gives the keys that change when those
// are left out.
Json ChangesWithoutPredictionLayers(const Settings& keys);

// Takes the tensors that are settings out of `tensors`.
Json ConfigOfKeys(const Architecture& architecture, const Settings& keys, TensorSet& tensors);

}  // namespace lodger
