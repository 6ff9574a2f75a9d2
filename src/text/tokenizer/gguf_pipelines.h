// A GGUF file does not describe its pipeline; it names one.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/bpe_tokenizer.h"

namespace lodger::tokenizer {

struct NamedPipeline {
  Pipeline pipeline;
  bool ignore_merges = false;
  bool add_bos = false;  // where the file does not say
};

// The values of tokenizer.ggml.pre, in the order in which to try them when writing a file.
std::vector<std::string_view> ByteLevelNames();

// Throws kUnsupported for any other name.
NamedPipeline ByteLevelPipeline(std::string_view name);

// The pipeline of tokenizer.ggml.model "llama".
Pipeline SentencePiecePipeline(bool add_space_prefix);

}  // namespace lodger::tokenizer
