#include <thread>

#include "capi/client.h"

namespace lodger::testing {
namespace {

constexpr size_t kVectorSize = 64;

// The tiny decoder, with the mean of its tokens as a text's vector.
std::string WriteTinyEmbedder(const ScratchFolder& folder) {
  return folder.Write("embedder.gguf", BuildTinyModel({.tied = true}).Set("llama.pooling_type", 1U).Bytes());
}

// Its texts repeat after five.
std::string ManyTexts(size_t count, size_t letters = 1) {
  Json::Array texts;
  for (size_t i = 0; i < count; ++i) texts.emplace_back(std::string(letters + i % 5, 'x'));
  return Json(Json::Object{{"input", std::move(texts)}}).Dump();
}

struct Vectors {
  std::vector<float> values;
  Json last;
};

Vectors ReadVectors(const Stream& stream, bool as_they_come = true) {
  Vectors result;
  for (bool finished = false; !finished;) {
    const Stream::Update update = stream.Next();
    finished = update.finished;
    result.last = Parsed(update.event.value_or("null"));
    EXPECT_EQ(result.last.Find("finish_reason") != nullptr, finished);
    if (!as_they_come && !finished) continue;
    const std::vector<float> rows = stream.Values();
    result.values.insert(result.values.end(), rows.begin(), rows.end());
    EXPECT_GE(result.values.size(), result.last.Find("done")->AsInteger("") * kVectorSize);
  }
  return result;
}

TEST(EmbedTest, RowsComeOnceAndInOrderHoweverTheyAreTaken) {
  const ScratchFolder folder;
  const Model model = Open(WriteTinyEmbedder(folder));
  const std::vector<float> five = ReadVectors(model.Embed(ManyTexts(5))).values;
  ASSERT_EQ(five.size(), 5 * kVectorSize);
  std::vector<float> expected;
  for (int i = 0; i < 120; ++i) expected.insert(expected.end(), five.begin(), five.end());

  const Stream eager = model.Embed(ManyTexts(600));
  const Stream lazy = model.Embed(ManyTexts(600));
  std::thread other([&] { EXPECT_EQ(ReadVectors(lazy, /*as_they_come=*/false).values, expected); });
  const Vectors result = ReadVectors(eager);
  other.join();
  EXPECT_EQ(result.values, expected);
  EXPECT_EQ(*result.last.Find("finish_reason"), "stop");
  EXPECT_EQ(*result.last.Find("prompt_tokens"), 1800);
  EXPECT_TRUE(eager.Values().empty() && eager.Next().finished && !eager.Next().event);
}

TEST(EmbedTest, TheInputHasEachOfOpenAisForms) {
  const ScratchFolder folder;
  const Model model = Open(WriteTinyEmbedder(folder));
  const std::vector<float> expected = ReadVectors(model.Embed(R"({"input": "xy"})")).values;
  for (const char* input : {R"(["xy"])", "[120, 121]", "[[120, 121]]"}) {
    EXPECT_EQ(ReadVectors(model.Embed(Concat(R"({"input": )", input, "}"))).values, expected);
  }
}

TEST(EmbedTest, BadRequestsAndOtherTasksAreRefused) {
  const ScratchFolder folder;
  const Model model = Open(WriteTinyEmbedder(folder));
  EXPECT_REFUSED(model.Embed(""), INVALID_ARGUMENT, R"(needs "input")");
  EXPECT_REFUSED(model.Embed(R"({"input": 3})"), INVALID_ARGUMENT, "a string or an array");
  EXPECT_REFUSED(model.Embed(R"({"input": ["a", 3]})"), INVALID_ARGUMENT, "index 1 must be a string");
  EXPECT_REFUSED(model.Embed(R"({"input": ["a", ""]})"), INVALID_ARGUMENT, "index 1 is empty");
  EXPECT_REFUSED(model.Embed(R"({"input": [[1.5]]})"), INVALID_ARGUMENT, "token id of the text at index 0");
  EXPECT_REFUSED(model.Embed(R"({"input": "a", "dimensions": 8})"), INVALID_ARGUMENT, "dimensions");
  EXPECT_REFUSED(model.Bench(), INVALID_ARGUMENT, "task is to embed");

  const Model chat = Open(WriteTinyModel(folder));
  EXPECT_REFUSED(chat.Rerank(R"({"query": "a", "documents": []})"), INVALID_ARGUMENT, "cannot rerank");
  EXPECT_REFUSED(chat.Generate(RequestWith("")).Values(), INVALID_ARGUMENT, "A reply has no values");
}

TEST(EmbedTest, CancellingKeepsWhatIsDoneAndTheModel) {
  const ScratchFolder folder;
  const Model model = Open(WriteTinyEmbedder(folder), R"("device": "reference", "threads": null)");
  const Stream stream = model.Embed(ManyTexts(5000, 50));
  stream.Next();
  stream.Cancel();
  const Vectors result = ReadVectors(stream);
  EXPECT_EQ(*result.last.Find("finish_reason"), "cancelled");
  const size_t done = result.last.Find("token_counts")->AsArray("").size();
  ASSERT_TRUE(done > 0 && done < 5000);
  EXPECT_EQ(result.values, ReadVectors(model.Embed(ManyTexts(done, 50))).values);
}

TEST(EmbedTest, ReleasingOrClosingInTheMiddleIsSafe) {
  const ScratchFolder folder;
  const Model model = Open(WriteTinyEmbedder(folder));
  for (int round = 0; round < 5; ++round) model.Embed(ManyTexts(500, 20)).Next(round);
  const Stream stream = model.Embed(ManyTexts(5000, 200));
  stream.Next();
  std::thread reader([&] { EXPECT_REFUSED(ReadVectors(stream), CLOSED, "closed"); });
  model.Close();
  reader.join();
}

}  // namespace
}  // namespace lodger::testing
