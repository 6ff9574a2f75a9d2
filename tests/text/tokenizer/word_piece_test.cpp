// WordPiece and the framing of texts. ../test_word_piece.py compares the ids with those of `tokenizers`.
#include "text/tokenizer/tokenizer_support.h"

namespace lodger {
namespace {

Strings WordPieces() {
  return {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "##a", "##b", "ab", "[", "]", "sep", "é", "."};
}

// `changes` and `model_changes` replace members of BERT's tokenizer.json and of its model.
std::unique_ptr<Tokenizer> Bert(std::string_view changes = "{}", std::string_view model_changes = "{}") {
  Json::Object vocabulary;
  for (const std::string& token : WordPieces()) vocabulary.emplace_back(token, vocabulary.size());
  const Json model = Json::Object{{"vocab", vocabulary},
                                  {"unk_token", "[UNK]"},
                                  {"continuing_subword_prefix", "##"},
                                  {"max_input_chars_per_word", 100}};
  Json file = Json::Parse(R"({"normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
      "decoder": {"type": "WordPiece", "prefix": "##"},
      "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
      "added_tokens": [{"id": 1, "content": "[UNK]", "special": true}, {"id": 2, "content": "[CLS]", "special": true},
                       {"id": 3, "content": "[SEP]", "special": true}, {"id": 13, "content": "b b"}]})",
                          "file");
  file.Set("model", Merged(model, Json::Parse(model_changes, "model")));
  return Tokenizer::FromJson(Merged(file, Json::Parse(changes, "changes")), Json(), Json());
}

// Each item of `pair` is a text's letter, or C or S for [CLS] or [SEP], and then its token type.
std::optional<Framing> PairOfTemplate(const Strings& pair) {
  Json::Array items;
  for (const std::string& item : pair) {
    const Json part = Json::Object{{"id", item.substr(0, 1)}, {"type_id", item[1] - '0'}};
    items.emplace_back(Json::Object{{item[0] <= 'B' ? "Sequence" : "SpecialToken", part}});
  }
  return Bert(Concat(R"({"post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}],
      "special_tokens": {"C": {"ids": [2]}, "S": {"ids": [3]}}, "pair": )",
                     Json(items).Dump(), "}}"))
      ->special()
      .pair;
}

TEST(WordPiece, ATypedSeparatorStaysText) {
  EXPECT_EQ(Encode(*Bert(), "a[SEP][SEP]", {{6, 11}}), (Ids{4, 8, 10, 9, 3}));
  EXPECT_EQ(Encode(*Bert(R"({"normalizer": null, "pre_tokenizer": null})"), "[SEP]"), Ids{1}) << "as one word";
}

TEST(WordPiece, RefusesBrokenUtf8) { EXPECT_ERROR(Encode(*Bert(), "ab\xff"), kInvalidArgument, "at byte 2"); }

// In quadratic time, each of these would take minutes.
TEST(WordPiece, LongRunsTakeLinearTime) {
  constexpr size_t kCount = 1 << 18;
  const auto any_length = Bert("{}", R"({"max_input_chars_per_word": 1000000000})");
  const std::pair<std::string_view, size_t> runs[] = {{"a", kCount}, {" ", 0},      {"\u0301\u0323", 0},
                                                      {"\x01", 0},   {"[", kCount}, {"中", kCount}};
  for (const auto& [unit, tokens] : runs) {
    std::string text;
    for (size_t i = 0; i < kCount; ++i) text += unit;
    EXPECT_EQ(Encode(*any_length, text).size(), tokens) << unit;
  }
  EXPECT_EQ(Encode(*Bert(), std::string(100, 'a')).size(), 100U);
  EXPECT_EQ(Encode(*Bert(), std::string(101, 'a')), Ids{1});
}

TEST(WordPiece, GoesThroughGgufUnchanged) {
  std::mt19937 random(3);
  for (const std::string_view options : {"", R"(, "lowercase": false)", R"(, "strip_accents": false)"}) {
    const auto original = Bert(Concat(R"({"normalizer": {"type": "BertNormalizer")", options, "}}"));
    const auto copy = ThroughGguf(*original, "bert");
    EXPECT_EQ(copy->special().single, original->special().single);
    EXPECT_EQ(copy->special().pair, original->special().pair);
    for (int round = 0; round < 300; ++round) {
      const std::string text = RandomText(random, {"a", "A", "b", "B", " ", " ", "é", "É", "[SEP]", ".", "中"});
      const Ids ids = Encode(*original, text, {{0, text.size()}});
      ASSERT_EQ(Encode(*copy, text, {{0, text.size()}}), ids) << text;
      ASSERT_EQ(Decode(*copy, ids), Decode(*original, ids));
    }
  }
}

TEST(WordPiece, RefusesByNameWhatIsDamagedOrGgufCannotSay) {
  EXPECT_ERROR(Bert("{}", R"({"unk_token": "<unk>"})"), kBadModel, "unknown words");
  EXPECT_ERROR(Bert("{}", R"({"max_input_chars_per_word": -1})"), kBadModel, "max_input_chars_per_word is -1");
  EXPECT_ERROR(Bert("{}", R"({"max_input_chars_per_word": 5})")->ToGgufMetadata(), kUnsupported, "max_input_chars");
  EXPECT_ERROR(Bert(R"({"normalizer": null})")->ToGgufMetadata(), kUnsupported, "normaliser");
  EXPECT_ERROR(Bert(R"({"post_processor": null})")->ToGgufMetadata(), kUnsupported, "post-processor");
}

TEST(WordPiece, AnOldGgufFileIsFramedWithClsAndSepWhateverItsBos) {
  GgufBuilder file;
  file.Set("tokenizer.ggml.model", "bert").Set("tokenizer.ggml.token_type", Ids{3, 3, 3, 3, 1});
  file.Set("tokenizer.ggml.bos_token_id", 0U).Set("tokenizer.ggml.eos_token_id", 2U);
  file.Set("tokenizer.ggml.tokens", Strings{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "▁a"});
  EXPECT_EQ(Load(file)->special().single.Apply(Encode(*Load(file), "A")).ids, (Ids{2, 4, 3}));
  EXPECT_ERROR(Load(file.Remove("tokenizer.ggml.token_type")), kBadModel, "lacks tokenizer.ggml.token_type");
}

TEST(Framing, APairHasTheLayoutAndTheTokenTypesOfThePostProcessor) {
  const auto expect = [](const std::optional<Framing>& pair, const Ids& ids, size_t second_segment) {
    const FramedText text = pair.value_or(Framing()).Apply(Ids{4, 5}, Ids{7});
    EXPECT_EQ(text.ids, ids);
    EXPECT_EQ(text.second_segment, second_segment);
  };
  expect(Bert()->special().pair, {2, 4, 5, 3, 7, 3}, 4);
  expect(PairOfTemplate({"C0", "A0", "S0", "B1", "S1"}), {2, 4, 5, 3, 7, 3}, 4);
  expect(PairOfTemplate({"C0", "A0", "C1", "B1"}), {2, 4, 5, 2, 7}, 3);
  expect(PairOfTemplate({"A0", "B0", "S0"}), {4, 5, 7, 3}, 4);
  expect(Bert(R"({"post_processor": null})")->special().pair, {4, 5, 7}, 2);
  const auto roberta = Bert(R"({"post_processor": {"type": "RobertaProcessing", "cls": ["", 2], "sep": ["", 3]}})");
  expect(roberta->special().pair, {2, 4, 5, 3, 3, 7, 3}, 7);
}

TEST(Framing, APairThatCannotBeFollowedHasNone) {
  for (const Strings& pair : {Strings{"B0", "A1"}, Strings{"A0"}, Strings{"A0", "B1", "S0"}, Strings{"A0", "B2"},
                              Strings{"A1", "B1"}, Strings{"A0", "B0", "S1"}, Strings{"A0", "B1", "A1"}}) {
    EXPECT_FALSE(PairOfTemplate(pair).has_value()) << pair.front() << " " << pair.back();
  }
}

}  // namespace
}  // namespace lodger
