#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/utf8.h"
#include "chat/reply_text.h"
#include "platform/file.h"
#include "runtime/sampler.h"
#include "support/testing.h"

namespace lodger {
namespace {

// ---- Sampling ----

Json Fixture() { return Json::Parse(ReadFile(testing::FixturePath("runtime/sampling.json"), 1 << 20), "fixture"); }

template <class T>
std::vector<T> Numbers(const Json& object, std::string_view key) {
  std::vector<T> values;
  for (const Json& item : object.Find(key)->AsArray(key)) values.push_back(static_cast<T>(item.AsNumber(key)));
  return values;
}

SamplingOptions OptionsOf(Json request, std::string_view generation_config = R"({"do_sample": true})") {
  request.Set("prompt", "");
  return ParseRequest(request, SamplingDefaults::Of(Json::Parse(generation_config, "config")), 0).sampling;
}

// Evenly spaced draws give each token its share to within one draw, with no chance involved.
std::vector<double> Shares(std::span<const float> logits, const SamplingOptions& options, const TokenCounts& counts,
                           int draws) {
  Sampler sampler;
  std::vector<double> shares(logits.size());
  for (int i = 0; i < draws; ++i) shares[sampler.Sample(logits, options, counts, (i + 0.5) / draws)] += 1.0 / draws;
  return shares;
}

TEST(Sampler, DrawsFromTheDistributionThatTransformersMakes) {
  constexpr int kDraws = 4000;
  const Json fixture = Fixture();
  TokenCounts counts;
  for (const int32_t id : Numbers<int32_t>(fixture, "prompt")) counts[id] = 0;
  for (const int32_t id : Numbers<int32_t>(fixture, "reply")) ++counts[id];
  for (const Json& example : fixture.Find("cases")->AsArray("cases")) {
    SCOPED_TRACE(example.Find("options")->Dump());
    const auto shares = Shares(Numbers<float>(fixture, "logits"), OptionsOf(*example.Find("options")), counts, kDraws);
    const auto expected = Numbers<double>(example, "probabilities");
    for (size_t id = 0; id < shares.size(); ++id) {
      // The fixture has four digits.
      EXPECT_NEAR(shares[id], expected[id], expected[id] == 0 ? 0 : 1.0 / kDraws + 5e-5) << "token " << id;
    }
  }
}

TEST(Sampler, GivesTheLogProbabilitiesThatTorchDoes) {
  const Json fixture = Fixture();
  const auto logits = Numbers<float>(fixture, "logits");
  const auto expected = Numbers<double>(fixture, "log_probabilities");
  const auto rank = Numbers<int32_t>(fixture, "rank");
  Sampler sampler;
  for (const int32_t top : {0, 3, 50, 1000}) {
    const auto result = sampler.LogProbabilities(logits, 17, top);
    ASSERT_EQ(result.size(), 1 + std::min<size_t>(top, logits.size()));
    for (size_t i = 0; i < result.size(); ++i) {
      EXPECT_EQ(result[i].id, i == 0 ? 17 : rank[i - 1]);
      EXPECT_NEAR(result[i].value, expected[result[i].id], 2e-6);
    }
  }
}

TEST(Sampler, KeepsWhatAFullSortWouldOnALargeVocabulary) {
  std::mt19937 random(1);
  for (const double top_p : {0.1, 0.5, 0.9}) {
    std::vector<float> logits(5003);
    for (float& logit : logits) logit = static_cast<float>(random() % 4000) / 500;  // with many ties
    std::vector<int32_t> order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) { return logits[a] > logits[b]; });
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    size_t count = 0;
    for (double mass = 0; mass < top_p * total;) mass += std::exp(double{logits[order[count++]]});

    // The last draw picks the last of those that are kept.
    Sampler sampler;
    EXPECT_EQ(sampler.Sample(logits, {.top_p = top_p}, {}, 1 - 1e-12), order[count - 1]);
    EXPECT_EQ(sampler.Sample(logits, {.top_k = static_cast<int32_t>(count)}, {}, 1 - 1e-12), order[count - 1]);
  }
}

TEST(Sampler, GivesATieToTheLowerId) {
  std::vector<float> logits(200, -INFINITY);
  logits[70] = logits[71] = logits[199] = 3;
  Sampler sampler;
  for (const SamplingOptions& options : {SamplingOptions{.temperature = 0}, {.top_k = 1}, {.top_p = 0}}) {
    EXPECT_EQ(sampler.Sample(logits, options, {}, 0.99), 70);
  }
  EXPECT_EQ(sampler.Sample(logits, {.temperature = 1e-300}, {}, 0.99), 199);
}

TEST(Sampler, RefusesNanAndInfinityWhereverTheyAre) {
  Sampler sampler;
  for (size_t at = 0; at < 131; ++at) {
    for (const float bad : {NAN, INFINITY}) {
      std::vector<float> logits(131, 1);
      logits[at] = bad;
      EXPECT_ERROR(sampler.Sample(logits, {.temperature = 0}, {}, 0), kBadModel, "NaN");
    }
  }
  EXPECT_ERROR(sampler.Sample(std::vector<float>(5, -INFINITY), {}, {}, 0), kBadModel, "NaN");
}

TEST(Sampler, DrawsEvenlyAndIndependentlyAcrossSeedsAndPositions) {
  constexpr int kSide = 160;
  for (const auto& [seed_step, position_step] : {std::pair(1, 0), {0, 1}, {1, -1}}) {
    std::array<int, 64> cells{};
    for (int seed = 0; seed < 2 * kSide; seed += 2) {
      for (int position = 1; position < 2 * kSide; position += 2) {
        ++cells[static_cast<int>(UniformDraw(seed, position) * 8) * 8 +
                static_cast<int>(UniformDraw(seed + seed_step, position + position_step) * 8)];
      }
    }
    constexpr double kExpected = kSide * kSide / 64.0;
    double chi_square = 0;
    for (const int cell : cells) chi_square += (cell - kExpected) * (cell - kExpected) / kExpected;
    EXPECT_LT(chi_square, 103.4);  // the 99.9th percentile for 63 degrees of freedom
  }
}

TEST(Request, TakesTheModelsDefaultsUnlessItOverridesThem) {
  const auto temperature = [](std::string_view request, std::string_view config) {
    return OptionsOf(Json::Parse(request, "request"), config).temperature;
  };
  EXPECT_EQ(temperature("{}", "{}"), SamplingDefaults::kTemperature);
  EXPECT_EQ(temperature("{}", R"({"do_sample": true})"), 1);
  EXPECT_EQ(temperature("{}", R"({"temperature": 0.6})"), 0.6);
  EXPECT_EQ(temperature("{}", R"({"do_sample": false, "temperature": 0.6})"), 0);
  EXPECT_EQ(temperature(R"({"top_k": 5})", R"({"do_sample": false, "temperature": 0.6})"), 0.6);
  EXPECT_EQ(temperature(R"({"temperature": 2})", R"({"do_sample": false})"), 2);

  const auto defaults = SamplingDefaults::Of(Json::Parse(R"({"top_p": 7, "repetition_penalty": 1.5})", "config"));
  EXPECT_EQ(defaults.options.top_p, 1);
  EXPECT_EQ(defaults.options.repeat_penalty, 1.5);
  ASSERT_EQ(defaults.warnings.size(), 1U);
  EXPECT_NE(defaults.warnings[0].find("top_p"), std::string::npos);
}

// ---- Text ----

size_t EarliestStop(const std::string& text, const std::vector<std::string>& stops) {
  size_t earliest = std::string::npos;
  for (const std::string& stop : stops) earliest = std::min(earliest, text.find(stop));
  return earliest;
}

TEST(ReplyText, EndsBeforeTheEarliestStopHoweverTheBytesAreCut) {
  const std::array<std::string, 7> parts = {"a", "a", "b", "é", "🙂", "\xf0\x9f", "\x80"};  // the first five are valid
  std::mt19937 random(1);
  const auto random_text = [&](size_t length, size_t choices) {
    std::string text;
    for (size_t i = 0; i < length; ++i) text += parts[random() % choices];
    return text;
  };
  int stopped = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::string> stops(random() % 4);
    for (std::string& stop : stops) stop = random_text(1 + random() % 5, 3 + round % 3);
    const std::string bytes = random_text(random() % 30, 3 + round % 5);

    ReplyText text(stops, false);
    std::string shown;
    size_t fed = 0;
    while (fed < bytes.size() && EarliestStop(RepairUtf8(bytes.substr(0, fed)), stops) == std::string::npos) {
      ASSERT_FALSE(text.stopped());
      const std::string piece = bytes.substr(fed, random() % 5);
      fed += piece.size();
      text.Append(piece);
      ASSERT_EQ(FindBrokenUtf8(text.ready()), std::string::npos);
      shown += text.ready();
      text.DropReady();
    }
    text.Flush();
    const std::string whole = RepairUtf8(bytes.substr(0, fed));
    ASSERT_EQ(shown + std::string(text.ready()), whole.substr(0, EarliestStop(whole, stops))) << round;
    ASSERT_EQ(text.stopped(), EarliestStop(whole, stops) != std::string::npos);
    stopped += text.stopped() ? 1 : 0;
  }
  EXPECT_GT(stopped, 500);
}

TEST(ReplyText, HoldsBackOnlyWhatMayBeginAStopAndStripsOnlyOneSpace) {
  ReplyText text({"aab"}, true);
  text.Append("");
  text.Append("  xaaa");
  EXPECT_EQ(text.ready(), " xa");
  text.Append(" y");
  EXPECT_EQ(text.ready(), " xaaa y");
}

}  // namespace
}  // namespace lodger
