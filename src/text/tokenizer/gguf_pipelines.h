// A GGUF file does not describe its pipeline; it names one.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/pipeline_tokenizer.h"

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

// The pipeline of tokenizer.ggml.model "llama", and without the prefix that of "gemma4".
Pipeline SentencePiecePipeline(bool add_space_prefix);

// The pipeline of tokenizer.ggml.model "bert".
Pipeline BertPipeline(bool lowercase, bool strip_accents);

// GGUF's add_space_prefix puts a space before every stretch of text between added tokens. Mistral's Metaspace puts one
// only where none is, and only before the first stretch. This key of Lodger's own keeps its prepend_scheme.
inline constexpr std::string_view kPrependSchemeKey = "tokenizer.lodger.prepend_scheme";
inline constexpr std::string_view kPrependSchemes[] = {"first", "always", "never"};

// A Metaspace that does not split. Throws kUnsupported for a scheme that is not in that list.
Pipeline MetaspacePipeline(std::string_view prepend_scheme);

}  // namespace lodger::tokenizer
