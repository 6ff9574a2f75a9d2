// Models so small that a load takes about a millisecond. The first four are forms of one Qwen3 layer.
#pragma once

#include <string>

namespace lodger::faults {

struct TinyFiles {
  std::string folder;
  std::string gguf;
  std::string embedder;  // a folder
  std::string adapter;   // a PEFT folder
  std::string hybrid;    // LFM2, which has recurrent state beside its pages, in two shards
  std::string experts;   // Qwen3-MoE with a sliding window
};

// Writes them at its first call.
const TinyFiles& Tiny();

}  // namespace lodger::faults
