// A Qwen3 model of one layer in each form that the library reads, so small that a load takes about a millisecond.
#pragma once

#include <string>

namespace lodger::faults {

struct TinyFiles {
  std::string folder;
  std::string gguf;
  std::string embedder;  // a folder
  std::string adapter;   // a PEFT folder
};

// Writes them at its first call.
const TinyFiles& Tiny();

}  // namespace lodger::faults
