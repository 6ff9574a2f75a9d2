#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>
#include <thread>

#include "base/utf8.h"
#include "platform/file.h"
#include "runtime/engine.h"
#include "runtime/reply_text.h"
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

// ---- State and scheduling ----

// Its pages hold the tokens themselves, and its one logit is a digest of all that a position can see.
class FakeExecutable final : public Executable {
 public:
  static constexpr int32_t kPoison = -1;  // makes Execute throw

  struct Record {
    size_t page_limit = 1000;
    std::map<int32_t, std::array<int32_t, kPageTokens>> pages;
    std::vector<std::vector<size_t>> batches;  // the length of each run
    std::atomic<bool> held{false};             // while set, Execute goes on until it is stopped
    std::atomic<int> entered{0};
  };
  explicit FakeExecutable(Record& record) : record_(record) {}

  static float Digest(std::span<const int32_t> tokens) {
    uint32_t digest = 0;
    for (const int32_t token : tokens) digest = digest * 31 + token + 1;
    return static_cast<float>(digest % 1000003);
  }

  std::vector<int32_t> Stored(const Run& run, size_t length) const {
    std::vector<int32_t> tokens(length);
    for (size_t i = 0; i < length; ++i) tokens[i] = record_.pages.at(run.pages[i / kPageTokens])[i % kPageTokens];
    return tokens;
  }

  void AllocateBlock(StateKind /*kind*/, int32_t page) override {
    if (record_.pages.size() == record_.page_limit) Fail(ErrorCode::kOutOfMemory, "no page");
    EXPECT_TRUE(record_.pages.try_emplace(page).second);
  }
  void FreeBlock(StateKind /*kind*/, int32_t page) noexcept override { EXPECT_EQ(record_.pages.erase(page), 1U); }
  void CopyBlock(StateKind /*kind*/, int32_t from, int32_t to) override {
    record_.pages.at(to) = record_.pages.at(from);
  }

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    ++record_.entered;
    for (; record_.held; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
      if (*options.stop) return false;
    }
    logits_.clear();
    record_.batches.emplace_back();
    for (const Run& run : runs) {
      record_.batches.back().push_back(run.tokens.size());
      for (size_t i = 0, at = run.position; i < run.tokens.size(); ++i, ++at) {
        if (run.tokens[i] == kPoison) throw std::runtime_error("poison");
        record_.pages.at(run.pages[at / kPageTokens])[at % kPageTokens] = run.tokens[i];
        if (i + run.outputs >= run.tokens.size()) logits_.push_back(Digest(Stored(run, at + 1)));
      }
    }
    return true;
  }
  std::span<const float> Output(int32_t output) const override { return {&logits_.at(output), 1}; }
  Json Describe() const override { return {}; }

 private:
  Record& record_;
  std::vector<float> logits_;
};

std::vector<int32_t> Counting(int32_t first, size_t count) {
  std::vector<int32_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

void Extend(FakeExecutable& executable, Sequence& sequence, const std::vector<int32_t>& tokens) {
  const Run run = sequence.Prepare(tokens, 0);
  executable.Execute({&run, 1}, {});
  sequence.Commit(run);
}

TEST(Pages, KeepEachSequencesOwnTokensThroughForksAndRollBacks) {
  FakeExecutable::Record record;
  FakeExecutable executable(record);
  PagePool pool(executable);
  std::mt19937 random(1);
  std::vector<Sequence> sequences;
  sequences.reserve(4);
  for (int i = 0; i < 4; ++i) sequences.emplace_back(pool);
  for (int round = 0; round < 400; ++round) {
    Sequence& sequence = sequences[random() % sequences.size()];
    const auto cut = static_cast<int32_t>(random() % (sequence.size() + 1));
    if (round % 4 == 0) sequences[random() % sequences.size()] = sequence.Fork(cut);
    if (round % 4 == 1) sequence.RollBack(cut);
    if (round % 4 > 1) Extend(executable, sequence, Counting(round * 100, 1 + random() % 100));
    for (const Sequence& each : sequences) {
      Sequence copy = each.Fork(each.size());
      const auto stored = executable.Stored(copy.Prepare({}, 0), each.size());
      ASSERT_TRUE(std::equal(stored.begin(), stored.end(), each.tokens().begin())) << round;
    }
  }
  sequences.clear();
  EXPECT_EQ(record.pages.size(), 0U);
}

TEST(Pages, AreTakenAsASequenceFillsAndCopiedOnlyWhenAPartlyFilledOneIsWritten) {
  FakeExecutable::Record record;
  FakeExecutable executable(record);
  PagePool pool(executable);
  Sequence sequence(pool);
  Extend(executable, sequence, Counting(0, 2 * kPageTokens));
  EXPECT_EQ(record.pages.size(), 2U);
  Sequence fork = sequence.Fork(kPageTokens + 1);
  EXPECT_EQ(record.pages.size(), 2U);
  Extend(executable, fork, {7});
  EXPECT_EQ(record.pages.size(), 3U);
  fork.Unshare();
  EXPECT_EQ(record.pages.size(), 4U);
  sequence.RollBack(1);
  sequence.ShrinkToFit();
  EXPECT_EQ(record.pages.size(), 3U);
}

TEST(PrefixCache, DropsTheOldestPastItsCountOrItsSize) {
  FakeExecutable::Record record;
  FakeExecutable executable(record);
  PagePool pool(executable);
  PrefixCache cache(100);
  const auto keep = [&](int32_t first, size_t count) {
    Sequence sequence(pool);
    Extend(executable, sequence, Counting(first, count));
    cache.Keep(std::move(sequence));
  };
  for (const int32_t first : {100, 200, 300, 400}) keep(first, 10);
  keep(100, 5);   // counts as a use of the first
  keep(400, 20);  // replaces the last
  keep(500, 10);
  EXPECT_EQ(record.pages.size(), PrefixCache::kMaxSequences);
  EXPECT_FALSE(cache.Find(Counting(200, 50)));
  EXPECT_EQ(cache.Find(Counting(100, 50))->size(), 10);
  EXPECT_EQ(cache.Find(Counting(400, 15))->size(), 15);
  keep(600, 95);
  EXPECT_EQ(record.pages.size(), 2U);
}

// Adds `length` tokens, and checks each row of logits against its own tokens.
class CheckingJob final : public Job {
 public:
  CheckingJob(std::vector<int32_t> prompt, size_t length) : total_(prompt.size() + length) {
    tokens = std::move(prompt);
    first_output = static_cast<int32_t>(tokens.size()) - 1;
    uses_cache = true;
  }
  void Start(int32_t cached_tokens) override { cached = cached_tokens; }
  void Accept(std::span<const float> logits, Sampler& /*sampler*/) override {
    EXPECT_EQ(logits[0], FakeExecutable::Digest(tokens));
    if (tokens.size() < total_) tokens.push_back(static_cast<int32_t>(logits[0]));
  }
  void End(std::optional<Failure> failure) noexcept override {
    outcome_ = failure ? static_cast<int>(failure->code) : 0;
  }
  // Gives the error's code, or 0.
  int Wait() const {
    while (outcome_ < 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
    return outcome_;
  }

  int32_t cached = -1;

 private:
  size_t total_;
  std::atomic<int> outcome_{-1};
};

class EngineTest : public ::testing::Test {
 protected:
  std::shared_ptr<CheckingJob> Submit(std::vector<int32_t> prompt, size_t length) {
    auto job = std::make_shared<CheckingJob>(std::move(prompt), length);
    engine.Submit(job);
    return job;
  }
  // Submits while the engine cannot look, so that it finds the jobs all at once.
  void Together(const std::function<void()>& submit) {
    engine.RunAlone([&](Executable&, PagePool&, const std::atomic<bool>&) { submit(); });
  }
  void WaitForAStep() {
    while (record.entered == 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  Plan plan{{.context = 1000, .max_tokens = 16, .max_outputs = 3}};
  FakeExecutable::Record record;
  Engine engine{plan, std::make_unique<FakeExecutable>(record)};
};

TEST_F(EngineTest, PutsDecodingFirstAndFillsTheStepWithPrompts) {
  std::vector<std::shared_ptr<CheckingJob>> jobs;
  Together([&] { jobs = {Submit(Counting(0, 4), 2), Submit(Counting(100, 40), 1), Submit({7}, 1), Submit({8}, 0)}; });
  for (const auto& job : jobs) EXPECT_EQ(job->Wait(), 0);
  // The fourth job waits until one of the three places is free.
  const std::vector<std::vector<size_t>> expected = {{1, 4, 11}, {1, 1, 14}, {1, 1, 14}, {1}, {1}};
  EXPECT_EQ(record.batches, expected);
}

TEST_F(EngineTest, GivesLogitsAtMoreRowsThanAStepHolds) {
  const auto tokens = Counting(0, 70);
  std::vector<float> logits(50);
  engine.ComputeLogits(tokens, 20, logits);
  for (size_t i = 0; i < logits.size(); ++i) EXPECT_EQ(logits[i], FakeExecutable::Digest(Counting(0, 21 + i)));
  Together([&] { EXPECT_EQ(record.pages.size(), 0U); });
}

TEST_F(EngineTest, FailsOnlyTheJobThatRunsOutOfMemory) {
  record.page_limit = 3;
  std::vector<std::shared_ptr<CheckingJob>> jobs;
  Together([&] { jobs = {Submit({1}, 50), Submit(Counting(100, 300), 1)}; });
  EXPECT_EQ(jobs[0]->Wait(), 0);
  EXPECT_EQ(jobs[1]->Wait(), static_cast<int>(ErrorCode::kOutOfMemory));
  // This one needs the page that the cache holds.
  EXPECT_EQ(Submit(Counting(500, 3 * kPageTokens), 0)->Wait(), 0);
}

TEST_F(EngineTest, GoesOnAfterAStepThrows) {
  EXPECT_EQ(Submit({1, FakeExecutable::kPoison}, 5)->Wait(), static_cast<int>(ErrorCode::kInternal));
  EXPECT_EQ(Submit({1, 2}, 5)->Wait(), 0);
}

TEST_F(EngineTest, DropsAbandonedJobsInTheQueueAndInTheMiddleOfAStep) {
  record.held = true;
  const auto running = Submit(Counting(0, 500), 1);
  WaitForAStep();
  const auto queued = Submit({1}, 1);
  queued->abandoned = true;
  running->abandoned = true;
  EXPECT_EQ(running->Wait(), static_cast<int>(ErrorCode::kCancelled));
  EXPECT_EQ(queued->Wait(), static_cast<int>(ErrorCode::kCancelled));
  EXPECT_EQ(queued->cached, -1);
  Together([&] { EXPECT_EQ(record.pages.size(), 0U); });
  EXPECT_EQ(record.entered, 1);
}

TEST_F(EngineTest, StopsInTheMiddleOfAStepOfSeveralJobs) {
  record.held = true;
  std::vector<std::shared_ptr<CheckingJob>> jobs;
  Together([&] { jobs = {Submit({1}, 1), Submit({2}, 1), Submit({3}, 1), Submit({4}, 1)}; });
  WaitForAStep();
  engine.Stop();
  for (const auto& job : jobs) EXPECT_EQ(job->Wait(), static_cast<int>(ErrorCode::kCancelled));
  EXPECT_ERROR(Submit({1}, 1), kCancelled, "cancelled");
}

}  // namespace
}  // namespace lodger
