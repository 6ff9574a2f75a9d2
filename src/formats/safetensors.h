// One safetensors file: the length of a JSON header, the header, then the tensors' bytes.
#pragma once

#include <string>
#include <vector>

#include "formats/stored_tensor.h"

namespace lodger {

// Maps the file, and checks that every tensor lies inside it. Reads no weights.
std::vector<StoredTensor> ReadSafetensors(const std::string& path);

}  // namespace lodger
