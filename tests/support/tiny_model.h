// A Llama model of two layers with seeded random weights, small enough to write and run in milliseconds.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/half.h"
#include "base/utf8.h"
#include "support/gguf_builder.h"
#include "support/testing.h"

namespace lodger::testing {

// Ids 0 to 255 are the bytes of those values. The merges come next, in this order, then the two control tokens.
inline constexpr std::array<std::string_view, 6> kTinyMerges = {"Ġ t", "h e", "Ġt he", "i n", "e r", "Ġ a"};
inline constexpr int32_t kTinyStartToken = 262;  // <|im_start|>
inline constexpr int32_t kTinyEndToken = 263;    // <|im_end|>, the eos
inline constexpr int32_t kTinyVocabulary = 264;

inline constexpr std::string_view kChatMlTemplate =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

struct TinyModelOptions {
  uint32_t seed = 1;
  uint32_t context = 256;
  std::string chat_template{kChatMlTemplate};  // empty for none
  bool half = false;                           // F16 matrices rather than F32
  bool tied = false;                           // no output.weight
  bool add_bos = false;                        // the BOS is <|im_start|>
  std::optional<float> temperature;
  std::optional<int32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::string file_name = "tiny.gguf";
};

inline void AddTinyVocabulary(GgufBuilder& file) {
  std::vector<std::string> tokens(256);
  // Byte-level BPE spells a printable byte as itself, and the others, in order, from U+0100 on.
  char32_t next_stand_in = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    AppendUtf8(tokens[byte], printable ? byte : next_stand_in++);
  }
  for (const std::string_view merge : kTinyMerges) tokens.emplace_back(merge).erase(merge.find(' '), 1);
  std::vector<int32_t> types(tokens.size(), 1);
  tokens.insert(tokens.end(), {"<|im_start|>", "<|im_end|>"});
  types.resize(tokens.size(), 3);
  file.Set("tokenizer.ggml.model", "gpt2")
      .Set("tokenizer.ggml.pre", "gpt-2")
      .Set("tokenizer.ggml.tokens", tokens)
      .Set("tokenizer.ggml.token_type", types)
      .Set("tokenizer.ggml.merges", std::vector<std::string>(kTinyMerges.begin(), kTinyMerges.end()))
      .Set("tokenizer.ggml.bos_token_id", uint32_t{kTinyStartToken})
      .Set("tokenizer.ggml.eos_token_id", uint32_t{kTinyEndToken});
}

inline void AddTinyWeights(const TinyModelOptions& options, GgufBuilder& file) {
  // The standard fixes this generator's output, but not that of its distributions.
  std::mt19937 random(options.seed);
  const auto uniform = [&] { return static_cast<float>(random() >> 8) * 0x1p-23F - 1; };
  const auto norm = [&](const std::string& name) {
    std::vector<float> values(64);
    for (float& value : values) value = 1 + uniform() / 4;
    file.SetFloats(name + ".weight", {64}, values);
  };
  const auto matrix = [&](const std::string& name, uint64_t rows, uint64_t columns, float gain = 2) {
    const float scale = gain / std::sqrt(static_cast<float>(columns));
    std::string bytes;
    for (uint64_t i = 0; i < rows * columns; ++i) {
      const float value = uniform() * scale;
      bytes += options.half ? BytesOf(FloatToHalf(value)) : BytesOf(value);
    }
    file.SetTensor(name + ".weight", {rows, columns}, options.half ? 1 : 0, std::move(bytes));
  };
  matrix("token_embd", kTinyVocabulary, 64, 4);
  for (const std::string layer : {"blk.0.", "blk.1."}) {
    norm(layer + "attn_norm");
    matrix(layer + "attn_q", 64, 64);
    matrix(layer + "attn_k", 32, 64);
    matrix(layer + "attn_v", 32, 64);
    matrix(layer + "attn_output", 64, 64);
    norm(layer + "ffn_norm");
    matrix(layer + "ffn_gate", 96, 64);
    matrix(layer + "ffn_up", 96, 64);
    matrix(layer + "ffn_down", 64, 96);
  }
  norm("output_norm");
  if (!options.tied) matrix("output", kTinyVocabulary, 64, 4);
}

// For tests that change the file before they write it.
inline GgufBuilder BuildTinyModel(const TinyModelOptions& options = {}) {
  GgufBuilder file;
  file.Set("general.architecture", "llama")
      .Set("general.name", "Tiny")
      .Set("llama.block_count", 2U)
      .Set("llama.context_length", options.context)
      .Set("llama.embedding_length", 64U)
      .Set("llama.feed_forward_length", 96U)
      .Set("llama.attention.head_count", 2U)
      .Set("llama.attention.head_count_kv", 1U)
      .Set("llama.attention.layer_norm_rms_epsilon", 1e-5F)
      .Set("llama.rope.freq_base", 10000.0F)
      .Set("tokenizer.ggml.add_bos_token", options.add_bos);
  if (!options.chat_template.empty()) file.Set("tokenizer.chat_template", options.chat_template);
  if (options.temperature) file.Set("general.sampling.temp", *options.temperature);
  if (options.top_k) file.Set("general.sampling.top_k", *options.top_k);
  if (options.top_p) file.Set("general.sampling.top_p", *options.top_p);
  if (options.min_p) file.Set("general.sampling.min_p", *options.min_p);
  if (options.repeat_penalty) file.Set("general.sampling.penalty_repeat", *options.repeat_penalty);
  AddTinyVocabulary(file);
  AddTinyWeights(options, file);
  return file;
}

// Gives the file's path.
inline std::string WriteTinyModel(const ScratchFolder& folder, const TinyModelOptions& options = {}) {
  return folder.Write(options.file_name, BuildTinyModel(options).Bytes());
}

}  // namespace lodger::testing
