// One GGUF file: a header, key-value pairs, a table of tensors, padding, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/gguf_metadata.h"
#include "formats/stored_tensor.h"

namespace lodger {

inline constexpr uint64_t kGgufDefaultAlignment = 32;

struct GgufFile {
  GgufMetadata metadata;
  std::vector<StoredTensor> tensors;
};

// Checks that every value and tensor lies inside the file. Reads no weights.
GgufFile ReadGgufFile(const std::shared_ptr<const MappedFile>& file);

}  // namespace lodger
