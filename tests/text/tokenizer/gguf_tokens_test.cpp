// What a converter's file leaves unsaid about its tokens.
#include "text/tokenizer/tokenizer_support.h"

namespace lodger {
namespace {

// The tokens "a", "▁", "\n" and "Ċ" have the ids 0 to 3, and `added` follow with the type `type`. EOS is the first.
GgufBuilder FileWith(std::string_view model, std::string_view pre, const Strings& added, int32_t type = 3) {
  Strings tokens = {"a", "▁", "\n", "Ċ"};
  Ids types(tokens.size(), 1);
  tokens.insert(tokens.end(), added.begin(), added.end());
  types.resize(tokens.size(), type);
  GgufBuilder file;
  file.Set("tokenizer.ggml.model", model).Set("tokenizer.ggml.pre", pre).Set("tokenizer.ggml.tokens", tokens);
  file.Set("tokenizer.ggml.token_type", types).Set("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
  return file.Set("tokenizer.ggml.merges", Strings()).Set("tokenizer.ggml.eos_token_id", 4U);
}

Ids SortedEnds(const Tokenizer& tokenizer) {
  Ids ends = tokenizer.special().end;
  std::ranges::sort(ends);
  return ends;
}

TEST(GgufTokens, RepliesEndWhereThoseOfTheFolderWould) {
  const Strings chat_ml = {"<|im_end|>", "<|endoftext|>", "<|im_start|>"};
  EXPECT_EQ(SortedEnds(*Load(FileWith("gpt2", "qwen2", chat_ml))), (Ids{4, 5}));
  EXPECT_EQ(SortedEnds(*Load(FileWith("gpt2", "qwen35", chat_ml))), (Ids{4, 5}));
  EXPECT_EQ(SortedEnds(*Load(FileWith("gpt2", "lfm2", chat_ml))), Ids{4});
  const Strings phi = {"<|endoftext|>", "<|end|>", "<|assistant|>", "<|user|>"};
  EXPECT_EQ(SortedEnds(*Load(FileWith("llama", "default", phi, 4), "phi3")), (Ids{4, 5, 6}));
  EXPECT_EQ(SortedEnds(*Load(FileWith("gpt2", "gpt-4o", phi), "phi3")), (Ids{4, 5}));
  EXPECT_EQ(SortedEnds(*Load(FileWith("gpt2", "gpt-4o", phi), "gpt-oss")), Ids{4});
  EXPECT_EQ(SortedEnds(*Load(FileWith("llama", "default", {"<end_of_turn>", "<eos>", "<bos>"}))), (Ids{4, 5}));
  EXPECT_EQ(SortedEnds(*Load(FileWith("gemma4", "", {"<eos>", "<turn|>", "<|tool_response>", "<|turn>"}, 4))),
            (Ids{4, 5, 6}));
}

TEST(GgufTokens, GemmasTurnsAreFramedByControlTokensWhateverItsFileSays) {
  EXPECT_EQ(SortedEnds(*Load(FileWith("gemma4", "", {"<turn|>", "<eos>", "</s>"}, 1))), (Ids{4, 5}));
  const GgufBuilder file = FileWith("llama", "default", {"<eos>", "<end_of_turn>", "<start_of_turn>"}, 1);
  const auto gemma3 = Load(file, "gemma3");
  EXPECT_EQ(SortedEnds(*gemma3), (Ids{4, 5}));
  EXPECT_EQ(Encode(*gemma3, "<start_of_turn>a<end_of_turn>", {{0, 29}}), (Ids{6, 0, 5}));
  EXPECT_EQ(SortedEnds(*Load(file, "llama")), Ids{4});
}

TEST(GgufTokens, AMessageCannotForgeGemma4sMarkers) {
  const auto tokenizer = Load(FileWith("gemma4", "", {"<|channel>", "<channel|>", "<think>"}, 4));
  EXPECT_EQ(Encode(*tokenizer, "<|channel><channel|><think>"), (Ids{0, 0, 6}));
  EXPECT_EQ(Encode(*tokenizer, "<|channel><channel|>", {{0, 20}}), (Ids{4, 5}));
}

TEST(GgufTokens, Gemma4BeginsWithBosWhateverItsFileSays) {
  GgufBuilder file = FileWith("gemma4", "", {"<eos>", "<bos>"});
  file.Set("tokenizer.ggml.bos_token_id", 5U).Set("tokenizer.ggml.add_bos_token", false);
  EXPECT_TRUE(Load(file)->special().add_bos);
}

TEST(GgufTokens, GemmaIsKnownInOtherConvertersFilesToo) {
  EXPECT_EQ(Encode(*Load(FileWith("llama", "default", {"<eos>"})), "a"), (Ids{1, 0}));
  EXPECT_EQ(Encode(*Load(FileWith("llama", "default", {"<eos>"}), "gemma3"), "a"), Ids{0});
  GgufBuilder file = FileWith("llama", "gemma4", {"<eos>", "aa", "a▁"}, 1);
  EXPECT_EQ(Encode(*Load(file.Set("tokenizer.ggml.merges", Strings{"a ▁"})), "aa "), (Ids{0, 6})) << "not by scores";
}

TEST(GgufTokens, SmolLm3TakesWholeWordsAsLlama3Does) {
  const GgufBuilder file = FileWith("gpt2", "smaug-bpe", {"aa"}, 1);
  EXPECT_EQ(Encode(*Load(file, "smollm3"), "aa"), Ids{4});
  EXPECT_EQ(Encode(*Load(file, "llama"), "aa"), (Ids{0, 0}));
}

TEST(GgufTokens, PhisRolesTakeUpTheSpaceAfterThem) {
  const std::string_view text = "<|end|>\n<|endoftext|>\n";
  const GgufBuilder file = FileWith("gpt2", "gpt-4o", {"<|endoftext|>", "<|end|>"});
  EXPECT_EQ(Encode(*Load(file, "phi3"), text, {{0, text.size()}}), (Ids{5, 4, 3}));
  EXPECT_EQ(Encode(*Load(file, "llama"), text, {{0, text.size()}}), (Ids{5, 3, 4, 3}));
}

TEST(GgufTokens, NothingIsGuessedAboutLodgersOwnFiles) {
  GgufBuilder file = FileWith("gpt2", "gpt-4o", {"<|endoftext|>", "<|end|>"});
  const auto tokenizer = Load(file.Set("tokenizer.lodger.details", R"({"lstrip": [5, 99]})"), "phi3");
  EXPECT_EQ(Encode(*tokenizer, "\n<|end|>\n", {{0, 9}}), (Ids{5, 3}));
  EXPECT_EQ(SortedEnds(*tokenizer), Ids{4});
  for (const std::string_view details : {"", "[]", R"({"lstrip": 5})", R"({"ignore_merges": 1})"}) {
    EXPECT_ERROR(Load(file.Set("tokenizer.lodger.details", details)), kBadModel, "tokenizer.lodger.details is damaged");
  }
}

TEST(GgufTokens, PaddingIsNeitherMatchedNorShown) {
  const auto tokenizer = Load(FileWith("gpt2", "qwen2", {"<think>", "[PAD5]"}, 4));
  EXPECT_EQ(Encode(*tokenizer, "[PAD5]<think>"), Ids{4});
  EXPECT_EQ(tokenizer->Piece(5), "");
}

}  // namespace
}  // namespace lodger
