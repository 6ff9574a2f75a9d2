// Whether a model fits, and giving memory back.
#include <thread>

#include "capi/client.h"

namespace lodger::testing {
namespace {

class Memory : public ::testing::Test {
 protected:
  Model Given(int64_t bytes, int context = 256) const {
    return Open(path, Concat(R"("available_memory": )", bytes, R"(, "context": )", context));
  }
  static Json Of(const Model& model, std::string_view key) {
    return *Parsed(model.Describe()).Find("memory")->Find(key);
  }

  ScratchFolder folder;
  std::string path = WriteTinyModel(folder);
};

TEST_F(Memory, TheVerdictChangesAtTheBytesThatTheDescriptionGives) {
  const int64_t total = Of(Open(path), "total_bytes").AsInteger("");
  EXPECT_EQ(Of(Given(total), "verdict"), "fits");
  EXPECT_EQ(Of(Given(total - 1), "verdict"), "tight");
  EXPECT_NE(Of(Given(total - 1), "advice").AsString("").find("A context of 192 tokens fits."), std::string::npos);
  EXPECT_EQ(Of(Given(total - 1, 192), "verdict"), "fits");
  EXPECT_NO_THROW(Given(total - 1).Load());

  const Model cramped = Given(Of(Open(path), "weight_bytes").AsInteger(""));
  EXPECT_EQ(Of(cramped, "verdict"), "too_large");
  EXPECT_REFUSED(cramped.Load(), OUT_OF_MEMORY, "The model needs at least");
  EXPECT_REFUSED(Complete(cramped), OUT_OF_MEMORY, "smaller model");
  EXPECT_FALSE(cramped.Tokenize("the").empty());
  EXPECT_REFUSED(Given(-1), INVALID_ARGUMENT, "available_memory");
}

TEST_F(Memory, TheSystemsFigureIsTheDefault) {
  EXPECT_EQ(Of(Open(path), "verdict"), "fits");
  EXPECT_GT(Of(Open(path), "available_bytes").AsInteger(""), 10'000'000);
}

TEST_F(Memory, ASmallBudgetForStateEndsAReplyAsAFullContextDoesAndIsNamed) {
  const int64_t page = 64 * Of(Open(path), "state_bytes_per_token").AsInteger("");
  EXPECT_EQ(Of(Given(0), "state_limit_bytes"), Json(4 * page));
  const Model model = Open(path, Concat(R"("state_memory": )", page + 1));
  const auto activity = [&](std::string_view key) {
    return *Parsed(model.Describe(R"({"activity": true})")).Find(key);
  };
  EXPECT_EQ(activity("state_limit_bytes"), Json(0));
  EXPECT_NE(model.Describe().find("holds 64 of the context's 256 tokens"), std::string::npos);
  const Reply reply = Complete(model, R"("prompt": [5], "max_tokens": 100, "ignore_eos": true)");
  EXPECT_EQ(reply["context_full"], Json(true));
  EXPECT_EQ(reply.tokens.size(), 63U);
  EXPECT_EQ(activity("state_bytes"), Json(page));
  EXPECT_EQ(activity("state_limit_bytes"), Json(page + 1));
  const std::string too_long = Json(Json::Array(64, Json(5))).Dump();
  EXPECT_REFUSED(Complete(model, Concat(R"("prompt": )", too_long)), CONTEXT_FULL, "state_memory");
  EXPECT_REFUSED(model.Logits(std::vector<int32_t>(65), 0), CONTEXT_FULL, "state_memory");
  EXPECT_REFUSED(Open(path, R"("state_memory": 512)").Load(), INVALID_ARGUMENT, "is in bytes");
  EXPECT_REFUSED(Open(path, R"("max_waiting": -1)"), INVALID_ARGUMENT, "max_waiting");
}

// Of the mappings whose path has `name`.
int64_t ResidentKilobytes(std::string_view name) {
  std::ifstream maps("/proc/self/smaps");
  int64_t total = 0;
  bool named = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.find('-') < line.find(' ')) named = line.find(name) != std::string::npos;
    if (named && line.starts_with("Rss:")) total += std::stoll(line.substr(4));
  }
  return total;
}

TEST_F(Memory, TrimmingDropsWeightsAndKeptPrefixesAndChangesNoReply) {
  const Model model(path, Json(Json::Object{{"cache_dir", folder / "cache"}}).Dump());
  model.Trim();  // before the load there is nothing to give
  constexpr std::string_view kRequest = R"("prompt": "the rain in the plain", "logprobs": true)";
  const Reply first = Complete(model, kRequest);
  EXPECT_GT(Complete(model, kRequest).cached(), 0);
  EXPECT_GT(ResidentKilobytes(".pack"), 0);
  model.Trim();
  EXPECT_EQ(ResidentKilobytes(".pack"), 0);
  const Reply again = Complete(model, kRequest);
  EXPECT_EQ(again.cached(), 0);
  EXPECT_TRUE(again.SameAs(first));

  std::atomic<bool> done = false;
  std::thread trimmer([&] {
    while (!done) model.Trim();
  });
  for (int round = 0; round < 3; ++round) EXPECT_TRUE(Complete(model, kRequest).SameAs(first));
  done = true;
  trimmer.join();
  model.Close();
  EXPECT_REFUSED(model.Trim(), CLOSED, "closed");
}

}  // namespace
}  // namespace lodger::testing
