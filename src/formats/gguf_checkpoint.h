// Translates a GGUF file's keys and conventions into a Checkpoint's.
#pragma once

#include <string_view>

#include "formats/gguf_file.h"
#include "formats/model_files.h"

namespace lodger {

inline constexpr std::string_view kRopeDivisorsTensor = "rope_freqs.weight";

Checkpoint ReadGgufCheckpoint(const GgufFile& file);

// What YaRN multiplies queries and keys by when it stretches the context by `factor`. GGUF's attn_factor comes on top.
double YarnAttentionFactor(double factor, double strength = 1);

}  // namespace lodger
