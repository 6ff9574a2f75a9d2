// Translates a GGUF file's keys and conventions into a Checkpoint's.
#pragma once

#include <string_view>

#include "formats/gguf_file.h"
#include "formats/model_files.h"

namespace lodger {

inline constexpr std::string_view kRopeDivisorsTensor = "rope_freqs.weight";

Checkpoint ReadGgufCheckpoint(const GgufFile& file);

}  // namespace lodger
