// What `tokenizers` cannot judge: trust, broken text, damaged files and cost. ../test_tokenizer_ids.py has the rest.
#include "text/tokenizer/tokenizer.h"

#include <cmath>
#include <sstream>

#include "base/utf8.h"
#include "support/small_stack.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/tokenizer_support.h"
#include "text/unicode/unicode.h"

namespace lodger {
namespace {

constexpr int32_t kAb = 256;
constexpr int32_t kControl = 258;
constexpr int32_t kAdded = 259;

// The id of each byte is its value.
Strings ByteLetters() {
  Strings letters(256);
  char32_t unused = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    AppendUtf8(letters[byte], byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad ? unused++ : byte);
  }
  return letters;
}

// Merges spell the control token "<>>", as they might in a real vocabulary.
Strings Tokens() {
  Strings tokens = ByteLetters();
  tokens.insert(tokens.end(), {"ab", "<>", "<>>", "[é]", "aa", "aaaa", "ĠĠ"});
  return tokens;
}

Strings Merges() { return {"a b", "< >", "<> >", "a a", "aa aa", "Ġ Ġ"}; }

GgufBuilder ByteLevelGguf(std::string_view pre = "gpt-2") {
  std::vector<int32_t> types(Tokens().size(), 1);
  types[kControl] = 3;
  types[kAdded] = 4;
  GgufBuilder file;
  file.Set("tokenizer.ggml.model", "gpt2").Set("tokenizer.ggml.pre", pre).Set("tokenizer.ggml.tokens", Tokens());
  return file.Set("tokenizer.ggml.token_type", types).Set("tokenizer.ggml.merges", Merges());
}

// `changes` and `model_changes` replace members of a byte-level tokenizer.json and of its model.
std::unique_ptr<Tokenizer> FromJson(std::string_view changes = "{}", std::string_view model_changes = "{}",
                                    std::string_view config = "null", const Strings& tokens = Tokens()) {
  Json::Object vocabulary;
  for (const std::string& token : tokens) vocabulary.emplace_back(token, vocabulary.size());
  const Strings merges = Merges();
  const Json model = Json::Object{{"vocab", vocabulary}, {"merges", Json::Array(merges.begin(), merges.end())}};
  Json file = Json::Parse(R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
                              "added_tokens": [{"id": 258, "content": "<>>", "special": true}]})",
                          "file");
  file.Set("model", Merged(model, Json::Parse(model_changes, "model")));
  return Tokenizer::FromJson(Merged(file, Json::Parse(changes, "changes")), Json::Parse(config, "config"), Json());
}

constexpr std::string_view kLegacy = R"({"pre_tokenizer": null, "added_tokens": [], "normalizer": {"type": "Sequence",
    "normalizers": [{"type": "Prepend", "prepend": "▁"},
                    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]}})";

std::unique_ptr<Tokenizer> SentencePiece(std::string_view merges, std::string_view changes = kLegacy) {
  Strings tokens;
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  for (const char high : kDigits) {
    for (const char low : kDigits) tokens.push_back(Concat("<0x", high, low, ">"));
  }
  tokens.insert(tokens.end(), {"▁", "a", "b", "ab", "▁a", "▁ab", "aa", "▁▁"});
  return FromJson(changes, Concat(R"({"byte_fallback": true, "merges": )", merges, "}"), "null", tokens);
}

constexpr std::string_view kSentencePieceMerges = R"(["▁ a", "a a", "a b", "▁a b", "▁ ▁"])";

TEST(Tokenizer, GivesTheIdsOfThePublicVectors) {
  for (const std::string_view name : {"gpt-2", "llama-spm", "bert-bge"}) {
    const std::string path = Concat(LODGER_SOURCE_DIR, "/../shared/data/vocab/ggml-vocab-", name, ".gguf");
    if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is absent";
    const auto tokenizer = Tokenizer::FromGguf(*ModelFiles::Open(path)->metadata());
    std::ostringstream input;
    input << std::ifstream(path + ".inp", std::ios::binary).rdbuf();
    const std::string texts = input.str();
    std::ifstream output(path + ".out");
    constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
    size_t at = 0;
    for (std::string line; std::getline(output, line);) {
      const std::string text = texts.substr(at, texts.find(kSeparator, at) - at);
      at += text.size() + kSeparator.size();
      Ids ids;
      std::istringstream numbers(line);
      for (int32_t id = 0; numbers >> id;) ids.push_back(id);
      EXPECT_EQ(Encode(*tokenizer, text), ids) << name << ": " << text;
      EXPECT_TRUE(name == "bert-bge" || Decode(*tokenizer, ids) == text) << name << ": " << text;
    }
    EXPECT_EQ(at, texts.size());
  }
}

TEST(Tokenizer, MatchesAControlTokenOnlyWhollyInsideATrustedRange) {
  const auto tokenizer = Load(ByteLevelGguf());
  EXPECT_EQ(Encode(*tokenizer, "<>>ab<>>", {{0, 8}}), (Ids{kControl, kAb, kControl}));
  EXPECT_EQ(Encode(*tokenizer, "<>>ab<>>", {{5, 8}}), (Ids{257, '>', kAb, kControl}));
  EXPECT_EQ(Encode(*tokenizer, "<>>", {{0, 2}}), (Ids{257, '>'}));
  EXPECT_EQ(Encode(*tokenizer, "<>>", {{1, 3}}), (Ids{257, '>'}));
  EXPECT_EQ(Encode(*tokenizer, "<>>", {{0, 1}, {2, 3}}), (Ids{257, '>'}));
  EXPECT_EQ(Encode(*Load(ByteLevelGguf("llama-bpe")), "<>>"), (Ids{257, '>'})) << "taken whole by ignore_merges";
}

TEST(Tokenizer, TrustChangesNothingElse) {
  const auto tokenizer = Load(ByteLevelGguf());
  EXPECT_EQ(Encode(*tokenizer, "ab[é]", {{1, 3}}), (Ids{kAb, kAdded}));
  EXPECT_EQ(tokenizer->Piece(kAdded), "[é]");
}

TEST(Tokenizer, UntrustedTextCannotHideOrLengthenAControlToken) {
  const auto tokenizer = FromJson(R"({"added_tokens": [{"id": 258, "content": "<>>", "special": true},
      {"id": 263, "content": "x<", "special": true}, {"id": 264, "content": "<>>y", "special": true}]})");
  EXPECT_EQ(Encode(*tokenizer, "x<>>y", {{1, 4}}), (Ids{'x', kControl, 'y'}));
}

TEST(Tokenizer, TrustFollowsTextThroughNormalization) {
  const auto tokenizer = FromJson(R"({"normalizer": {"type": "NFKC"},
      "added_tokens": [{"id": 258, "content": "<>>", "special": true, "normalized": true}]})");
  EXPECT_EQ(Encode(*tokenizer, "ａ<>>ｂ", {{3, 6}}), (Ids{'a', kControl, 'b'}));
  EXPECT_EQ(Encode(*tokenizer, "＜＞＞", {{0, 9}}), Ids{kControl});
  EXPECT_EQ(Encode(*tokenizer, "＜＞＞"), (Ids{257, '>'}));
  EXPECT_EQ(Encode(*tokenizer, "<>＞", {{0, 2}}), (Ids{257, '>'}));
}

TEST(Tokenizer, ScoresNeverMergeTextIntoAControlToken) {
  GgufBuilder file;
  file.Set("tokenizer.ggml.model", "llama").Set("tokenizer.ggml.add_space_prefix", false);
  file.Set("tokenizer.ggml.tokens", Strings{"<unk>", "<s>", "</s>", "<", "s", ">", "<s"});
  file.Set("tokenizer.ggml.token_type", Ids{2, 3, 3, 1, 1, 1, 1}).Set("tokenizer.ggml.scores", std::vector<float>(7));
  EXPECT_EQ(Encode(*Load(file), "<s><s>", {{3, 6}}), (Ids{6, 5, 1}));
  EXPECT_ERROR(Encode(*Load(file), "s\xff"), kInvalidArgument, "not valid UTF-8 at byte 1");
  EXPECT_ERROR(Load(file.Set("tokenizer.ggml.scores", std::vector<float>(7, NAN))), kBadModel, "not a number");
  EXPECT_ERROR(Load(file.Set("tokenizer.ggml.scores", std::vector<float>(6))), kBadModel, "has 6 values");
}

TEST(Tokenizer, BrokenUtf8RoundTripsThroughByteTokens) {
  const Strings parts = {"a", "b", " ", "\n", "7", "é", "\xc3", "\x80", "\xff", "\xed\xa0", "\xf0\x9f\x99", "\xc0"};
  std::mt19937 random(1);
  for (const auto& tokenizer :
       {Load(ByteLevelGguf("qwen2")), Load(ByteLevelGguf("falcon")), SentencePiece(kSentencePieceMerges)}) {
    for (int round = 0; round < 500; ++round) {
      const std::string text = RandomText(random, parts);
      ASSERT_EQ(Decode(*tokenizer, Encode(*tokenizer, text)), text);
    }
  }
}

TEST(Tokenizer, RefusesABrokenByteThatHasNoToken) {
  Strings tokens = Tokens();
  tokens[0xff] = "unrelated";
  EXPECT_ERROR(Encode(*FromJson("{}", "{}", "null", tokens), "ab\xff"), kInvalidArgument, "at byte 2");
}

// In quadratic time, even the shorter runs would take minutes.
TEST(Tokenizer, LongRunsRoundTripOnASmallStack) {
  const auto round_trips = [] {
    const auto check = [](const Tokenizer& tokenizer, std::string_view unit, size_t bytes) {
      std::string text;
      while (text.size() < bytes) text += unit;
      text += 'x';
      EXPECT_TRUE(Decode(tokenizer, Encode(tokenizer, text)) == text) << unit;
    };
    check(*Load(ByteLevelGguf("llama-bpe")), "a", 2 << 20);
    for (const std::string_view unit : {"a", "A", " ", "\n", "7", "<", "\u0301", "中", "\x80"}) {
      for (const std::string_view pre : {"qwen2", "gpt-4o", "deepseek-llm"}) {
        check(*Load(ByteLevelGguf(pre)), unit, 1 << 17);
      }
      check(*SentencePiece(kSentencePieceMerges), unit, 1 << 17);
    }
  };
  testing::OnSmallStack(round_trips, testing::kSmallStackBytes / 2);
}

TEST(Tokenizer, IdsOutsideTheVocabularyStandForNothing) {
  const auto tokenizer = Load(ByteLevelGguf());
  for (const int32_t id : {-1, tokenizer->size(), INT32_MAX}) {
    EXPECT_TRUE(tokenizer->Piece(id).empty() && tokenizer->Spelling(id).empty() && !tokenizer->IsControl(id)) << id;
  }
}

TEST(Tokenizer, ReadsSpecialTokens) {
  const SpecialTokens folder =
      FromJson("{}", "{}", R"({"bos_token": "ab", "eos_token": {"content": "<>>"}, "add_bos_token": true})")->special();
  EXPECT_TRUE(folder.add_bos && folder.bos == kAb && folder.eos == kControl && folder.end == Ids{kControl});
  GgufBuilder file = ByteLevelGguf("llama-bpe").Set("tokenizer.ggml.bos_token_id", 1U);
  file.Set("tokenizer.ggml.eos_token_id", 2U).Set("tokenizer.ggml.eot_token_id", 3U);
  EXPECT_TRUE(Load(file)->special().add_bos);
  EXPECT_EQ(ThroughGguf(*Load(file))->special().end, (Ids{2, 3}));
  EXPECT_FALSE(Load(file.Set("tokenizer.ggml.add_bos_token", false))->special().add_bos);
}

struct Refusal {
  std::string_view changes;
  std::string_view model_changes;
  ErrorCode code;
  std::string_view words;
};

TEST(Tokenizer, RefusesUnknownAndDamagedJsonByName) {
  constexpr ErrorCode kUnsupported = ErrorCode::kUnsupported;
  constexpr ErrorCode kBad = ErrorCode::kBadModel;
  const Refusal refusals[] = {
      {"{}", R"({"type": "WordLevel"})", kUnsupported, "WordLevel"},
      {"{}", R"({"merges": null, "vocab": []})", kUnsupported, "Unigram"},
      {"{}", R"({"dropout": 0.1})", kUnsupported, "dropout"},
      {"{}", R"({"end_of_word_suffix": "</w>"})", kUnsupported, "end_of_word_suffix"},
      {R"({"normalizer": {"type": "Precompiled"}})", "{}", kUnsupported, "Precompiled"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "{}", kUnsupported, "UnicodeScripts"},
      {R"({"decoder": {"type": "CTC"}})", "{}", kUnsupported, "CTC"},
      {R"({"post_processor": {"type": "Novel"}})", "{}", kUnsupported, "Novel"},
      {R"({"model": null})", "{}", kBad, "\"model\" is missing"},
      {R"({"added_tokens": [{"id": 4000000000, "content": "x"}]})", "{}", kBad, "4000000000"},
      {R"({"post_processor": {"type": "BertProcessing", "cls": ["x", 263]}})", "{}", kBad, "adds token 263"},
      {"{}", R"({"vocab": {"a": -1}})", kBad, "has the id -1"},
      {"{}", R"({"vocab": {"a": 2000000000}})", kBad, "has the id 2000000000"},
      {"{}", R"({"vocab": {"a": 0, "b": 0}})", kBad, "share the id 0"},
      {"{}", R"({"vocab": {"a": "0"}})", kBad, "id must be"},
      {R"({"added_tokens": []})", R"({"vocab": {}})", kBad, "is empty"},
      {"{}", R"({"merges": ["ab"]})", kBad, "not two tokens"},
      {"{}", R"({"merges": [["a"]]})", kBad, "not a pair"},
      {"{}", R"({"merges": [["b", "a"]]})", kBad, "lacks \"ba\""},
      {"{}", R"({"merges": [["a", "aaa"]]})", kBad, "lacks \"aaa\""},
      {"{}", R"({"merges": [["", "a"]]})", kBad, "lacks \"\""},
  };
  for (const Refusal& refusal : refusals) {
    EXPECT_TRUE(testing::Throws([&] { FromJson(refusal.changes, refusal.model_changes); }, refusal.code, refusal.words))
        << refusal.words;
  }
  EXPECT_ERROR(FromJson("{}", "{}", R"({"eos_token": "</s>"})"), kBadModel, "eos_token");
}

TEST(Tokenizer, RefusesUnknownAndDamagedGgufByName) {
  EXPECT_ERROR(Load(ByteLevelGguf("novel")), kUnsupported, "\"novel\"");
  EXPECT_ERROR(Load(ByteLevelGguf("default")), kUnsupported, "tokenizer.ggml.pre is \"default\"");
  EXPECT_ERROR(Load(ByteLevelGguf().Remove("tokenizer.ggml.pre")), kUnsupported, "tokenizer.ggml.pre is missing");
  EXPECT_ERROR(Load(ByteLevelGguf().Set("tokenizer.ggml.model", "t5")), kUnsupported, "Unigram");
  EXPECT_ERROR(Load(ByteLevelGguf().Remove("tokenizer.ggml.merges")), kBadModel, "lacks tokenizer.ggml.merges");
  EXPECT_ERROR(Load(ByteLevelGguf().Set("tokenizer.ggml.bos_token_id", 263U)), kBadModel, "bos_token_id is 263");
  EXPECT_ERROR(Load(ByteLevelGguf().Set("tokenizer.ggml.token_type", Ids(3, 1))), kBadModel, "has 3 values");
  EXPECT_ERROR(Load(ByteLevelGguf().Set("tokenizer.ggml.token_type", Ids(263, 9))), kBadModel, "unknown type 9");
  EXPECT_ERROR(Load(ByteLevelGguf().Set("tokenizer.ggml.tokens", Strings{std::string(4097, 'a')})), kLimit, "4,096");
}

TEST(Tokenizer, WritesGgufMetadataThatGivesTheSameIds) {
  EXPECT_EQ(*FromJson()->ToGgufMetadata().Find("tokenizer.ggml.pre"), Json("gpt-2"));
  EXPECT_EQ(*Load(ByteLevelGguf("llama3"))->ToGgufMetadata().Find("tokenizer.ggml.pre"), Json("llama-bpe"));
  std::mt19937 random(2);
  const auto metaspace = [](std::string_view scheme) {
    return SentencePiece(kSentencePieceMerges, Concat(R"({"normalizer": null, "pre_tokenizer": {"type": "Metaspace",
        "replacement": "▁", "split": false, "prepend_scheme": ")",
                                                      scheme, "\"}}"));
  };
  constexpr std::string_view kStripping = R"({"added_tokens": [{"id": 258, "content": "<>>", "rstrip": true},
      {"id": 263, "content": "7", "lstrip": true}, {"id": 256, "content": "ab", "single_word": true}]})";
  for (const auto& original :
       {FromJson(), FromJson(kStripping), FromJson("{}", R"({"ignore_merges": true, "merges": ["a a"]})"),
        FromJson(R"({"normalizer": {"type": "NFC"}})"), SentencePiece(kSentencePieceMerges), metaspace("first"),
        metaspace("always")}) {
    const auto copy = ThroughGguf(*original);
    for (int round = 0; round < 500; ++round) {
      const std::string text = RandomText(random, {"a", "b", " ", "<>>", "e\u0301", "7"});
      const Ids ids = Encode(*original, text, {{0, text.size()}});
      ASSERT_EQ(Encode(*copy, text, {{0, text.size()}}), ids) << text;
      ASSERT_EQ(Decode(*copy, ids), Decode(*original, ids));
    }
  }
}

TEST(Tokenizer, FramesATextWithTheTokenThatItsPostProcessorAppends) {
  const auto folder = FromJson(R"({"post_processor": {"type": "Sequence", "processors": [{"type": "ByteLevel"},
      {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "end"}}],
       "special_tokens": {"end": {"ids": [258]}}}]}})",
                               "{}", R"({"eos_token": "ab"})");
  const auto file = ThroughGguf(*folder);
  for (const SpecialTokens& special : {folder->special(), file->special()}) {
    EXPECT_EQ(special.single.Apply(Ids{7}).ids, (Ids{7, kControl}));
    EXPECT_EQ(std::ranges::count(special.end, kAb), 1);
  }
  EXPECT_EQ(FromJson()->special().single.size(), 0U);
  const auto by_config = FromJson("{}", "{}", R"({"bos_token": "ab", "eos_token": "<>>", "add_bos_token": true,
      "add_eos_token": true})");
  EXPECT_EQ(by_config->special().single.Apply(Ids{7}).ids, (Ids{kAb, 7, kControl}));
}

TEST(Tokenizer, RefusesToWriteWhatGgufCannotSay) {
  EXPECT_ERROR(FromJson(R"({"normalizer": {"type": "Lowercase"}})")->ToGgufMetadata(), kUnsupported, "has no name");
  EXPECT_ERROR(SentencePiece(R"(["▁ a"])")->ToGgufMetadata(), kUnsupported, "the token \"ab\"");
  EXPECT_ERROR(SentencePiece(kSentencePieceMerges, R"({"normalizer": null, "pre_tokenizer": {"type": "Metaspace",
      "replacement": "▁", "prepend_scheme": "first", "split": true}})")
                   ->ToGgufMetadata(),
               kUnsupported, "spaces");
}

TEST(Regex, RefusesWhatItDoesNotSupportByName) {
  const std::pair<std::string, std::string_view> refusals[] = {{R"(\p{Han})", "Han"},
                                                               {"(?<=a)b", "(?<="},
                                                               {R"((a)\1)", R"(escape \1)"},
                                                               {"[a&&b]", "&&"},
                                                               {"(a*)*", "may be empty"},
                                                               {"(a", "unmatched"},
                                                               {"a)", "unmatched"},
                                                               {"[a", "unfinished"},
                                                               {"a\\", "unfinished"},
                                                               {"[b-a]", "backwards"},
                                                               {"a{3,1}", "malformed"},
                                                               {"(a{99}){99}", "4,096 steps"},
                                                               {"(?i:é)", "beyond ASCII"},
                                                               {"*", "repeat of nothing"},
                                                               {std::string(100000, '('), "32 deep"},
                                                               {std::string(100000, '['), "32 deep"}};
  for (const auto& refusal : refusals) EXPECT_ERROR(tokenizer::Regex{refusal.first}, kUnsupported, refusal.second);
}

TEST(Regex, TakesLinearTimeOrSaysThatItCannot) {
  const std::string text(100000, 'a');
  std::vector<ByteRange> matches;
  tokenizer::Regex("(a+|aa)+b").FindAll(text, matches);
  EXPECT_TRUE(matches.empty());
  EXPECT_ERROR(tokenizer::Regex("a++b").FindAll(text, matches), kLimit, "takes too long");
}

TEST(Unicode, CaseMappingsMayGiveSeveralCharacters) {
  std::string text;
  for (const char32_t code : std::u32string_view(U"aßﬁǆ7")) unicode::AppendUpper(text, code);
  for (const char32_t code : std::u32string_view(U"AİΣ")) unicode::AppendLower(text, code);
  EXPECT_EQ(text, "ASSFIǄ7ai\u0307σ");
}

}  // namespace
}  // namespace lodger
