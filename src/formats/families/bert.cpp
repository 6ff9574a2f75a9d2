// BERT.
#include "formats/checkpoint_config.h"
#include "formats/gguf_keys.h"

namespace lodger {
namespace {

constexpr std::array kBertTypes = {ModelType{"bert"}};
constexpr std::array kBertSettings = {Setting{"type_vocab_size"}};
constexpr std::array<ModuleName, 14> kBertModules = {{
    {"embeddings.word_embeddings", "token_embd"},
    {"embeddings.token_type_embeddings", "token_types"},
    {"embeddings.position_embeddings", "position_embd"},
    {"embeddings.LayerNorm", "token_embd_norm"},
    {"encoder.layer.#.attention.self.query", "blk.#.attn_q"},
    {"encoder.layer.#.attention.self.key", "blk.#.attn_k"},
    {"encoder.layer.#.attention.self.value", "blk.#.attn_v"},
    {"encoder.layer.#.attention.output.dense", "blk.#.attn_output"},
    {"encoder.layer.#.attention.output.LayerNorm", "blk.#.attn_output_norm"},
    {"encoder.layer.#.intermediate.dense", "blk.#.ffn_up"},
    {"encoder.layer.#.output.dense", "blk.#.ffn_down"},
    {"encoder.layer.#.output.LayerNorm", "blk.#.layer_output_norm"},
    {"pooler.dense", "cls"},
    {"classifier", "cls.output"},
}};
constexpr std::array<std::string_view, 4> kBertUnused = {"embeddings.position_ids", "embeddings.token_type_ids",
                                                         "cls.predictions.", "cls.seq_relationship."};
constexpr std::array<std::string_view, 11> kBertBiased = {
    "token_embd_norm", "attn_q",           "attn_k", "attn_v",     "attn_output",      "ffn_up",
    "ffn_down",        "attn_output_norm", "cls",    "cls.output", "layer_output_norm"};

void BertFromFolder(Settings& settings, TensorSet& /*tensors*/) {
  settings.RefuseUnless(
      R"({"position_embedding_type": "absolute", "is_decoder": false, "add_cross_attention": false})");
}

void BertFromGguf(const Settings& keys, const TensorSet& tensors, Json& config) {
  if (tensors.contains("cls.output.weight") && !tensors.contains("cls.weight")) {
    Fail(ErrorCode::kBadModel, keys.source(), " lacks the tensor cls.weight, the pooler that its classifier needs; ",
         "llama.cpp's converter drops it. Use the model's folder, or a file that `lodger quantize` makes of it.");
  }
  const auto types = tensors.find("token_types.weight");
  config.Set("type_vocab_size", types != tensors.end() ? types->second.rows : 1);
}

void BertToGguf(Settings& config, Json& keys) {
  RefuseOwnHeadSize(config, keys);
  keys.Set("tokenizer.ggml.token_type_count", config.Count("type_vocab_size"));
}

}  // namespace

constexpr Architecture kBertFiles = {
    .gguf_name = "bert",
    .model_types = kBertTypes,
    .defaults = R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "vocab_size": 30522,
                    "num_attention_heads": 12, "max_position_embeddings": 512, "layer_norm_eps": 1e-12,
                    "hidden_act": "gelu", "type_vocab_size": 2})",
    .gguf_defaults = R"({"hidden_act": "gelu"})",
    .settings = kBertSettings,
    .modules = kBertModules,
    .unused = kBertUnused,
    .biased = kBertBiased,
    .encoder = true,
    .gguf_has_any_bias = true,
    .from_folder = BertFromFolder,
    .from_gguf = BertFromGguf,
    .to_gguf = BertToGguf,
};

}  // namespace lodger
