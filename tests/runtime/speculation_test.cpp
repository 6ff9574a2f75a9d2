// Drafts on the fake back end, which checks all the state that a step is given, and the parts of their policy.
#include "runtime/fake_executable.h"

namespace lodger::testing {
namespace {

constexpr PlanOptions kRoomForDrafts = {.context = 512, .max_tokens = 48, .max_outputs = 24};

// Goes round a cycle of tokens, and leaves it for one token whenever its output divides by `rarity`.
class CyclingJob final : public AwaitedJob {
 public:
  static constexpr int32_t kCycle = 11;

  CyclingJob(std::vector<int32_t> prompt, size_t length, int32_t rarity, int32_t long_after = 0)
      : total_(prompt.size() + length), rarity_(rarity), long_after_(long_after) {
    Continue(std::move(prompt), 8);
    speculates_to = static_cast<int32_t>(total_);
  }
  void Accept(std::span<const float> output, Sampler& /*sampler*/) override {
    EXPECT_EQ(output[0], Digest(tokens, long_after_ > 0 && std::ssize(tokens) > long_after_));
    ++outputs;
    if (tokens.size() < total_) tokens.push_back(TokenFor(output[0], static_cast<int32_t>(tokens.size())));
  }
  // Right only if the draft model has read the right tokens.
  int32_t Foresee(std::span<const Candidate> best, int32_t position, Sampler& /*sampler*/) override {
    return static_cast<int32_t>(best[0].value) % misses_one_in == 0 ? 999 : TokenFor(best[0].value, position);
  }

  size_t outputs = 0;
  int32_t misses_one_in = 7;

 private:
  int32_t TokenFor(float output, int32_t position) const {
    const auto digest = static_cast<int32_t>(output);
    return digest % rarity_ == 0 ? kCycle + digest / rarity_ % 900 : position % kCycle;
  }

  size_t total_;
  int32_t rarity_;
  int32_t long_after_;
};

std::shared_ptr<CyclingJob> FinishCycling(FakeEngine& fake, std::vector<int32_t> prompt, size_t length,
                                          int32_t rarity) {
  auto job = std::make_shared<CyclingJob>(std::move(prompt), length, rarity);
  fake.engine.Submit(job);
  EXPECT_EQ(job->Wait(), 0);
  EXPECT_EQ(job->outputs, length + 1);
  return job;
}

TEST(Speculation, SavesStepsOnEveryKindOfStateAndLeavesAllOfTheReplyInTheCache) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakeEngine fake(FakePlan(mix, kRoomForDrafts));
    const auto job = FinishCycling(fake, Counting(0, 22), 300, 25);
    EXPECT_LT(fake.record.entered, 150);
    EXPECT_EQ(fake.record.entered + job->accepted_tokens, mix.recurrent ? 302 : 301);  // a checkpoint ends a step
    EXPECT_GT(job->drafted_tokens, job->accepted_tokens);
    const size_t without_rereads = 22 + 300 + job->drafted_tokens - job->accepted_tokens;
    EXPECT_EQ(fake.record.tokens > without_rereads, mix.recurrent);
    EXPECT_EQ(fake.Finish(Joined(job->tokens, {1, 2}), 1)->cached, 322);
  }
}

TEST(Speculation, BacksOffWhenGuessesFailOrOtherRepliesFillTheStep) {
  // Every token has come before, and is never followed as it was then. Here a second row costs only 2% more.
  FakeEngine fake(FakePlan(kDense, {.context = 2000}));
  EXPECT_LT(FinishCycling(fake, Counting(0, 911), 400, 1)->drafted_tokens, 400 / 5);

  const auto drafted_by_one_of = [&](int32_t count) {
    std::vector<std::shared_ptr<Job>> jobs(count);
    for (int32_t i = 0; i < count; ++i) jobs[i] = std::make_shared<CyclingJob>(Counting(i, 2), 100, 4);
    fake.engine.Submit(jobs);
    for (const auto& job : jobs) EXPECT_EQ(static_cast<CyclingJob&>(*job).Wait(), 0);
    return jobs[0]->drafted_tokens.load();
  };
  EXPECT_GT(drafted_by_one_of(1), 2 * drafted_by_one_of(32));
}

TEST(Speculation, ADraftModelOfAnyKindFollowsTheReplyAndKeepsItsStateForTheNextTurn) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakeEngine fake(FakePlan(kDense, kRoomForDrafts), {}, FakePlan(mix, kRoomForDrafts));
    const auto job = FinishCycling(fake, Counting(0, 100), 200, 1);
    EXPECT_GT(job->accepted_tokens, 100);
    EXPECT_GT(job->drafted_tokens, job->accepted_tokens);
    EXPECT_LT(fake.draft_record.tokens, 700U);

    fake.draft_record.tokens = 0;
    EXPECT_GT(FinishCycling(fake, Joined(job->tokens, {1, 2}), 10, 1)->accepted_tokens, 0);
    EXPECT_LT(fake.draft_record.tokens, 50U);
    fake.engine.Trim();
    EXPECT_EQ(fake.draft_record.Blocks(), 0U);
  }
}

TEST(Speculation, ADraftModelRestsIfItIsWrongOrHasNoMemoryAndItsFailureIsReported) {
  FakeEngine fake(FakePlan(kDense, kRoomForDrafts), {}, FakePlan(kDense, kRoomForDrafts));
  const auto misled = std::make_shared<CyclingJob>(Counting(0, 5), 400, 1);
  misled->misses_one_in = 1;
  fake.engine.Submit(misled);
  EXPECT_EQ(misled->Wait(), 0);
  EXPECT_LT(fake.draft_record.entered, 120);

  fake.engine.Trim();
  fake.draft_record.block_limit = 1;
  EXPECT_GT(FinishCycling(fake, Counting(1, 5), 200, 1)->accepted_tokens, 20);

  fake.draft_record.stops = []() -> bool { Fail(ErrorCode::kDevice, "lost"); };
  const auto failed = std::make_shared<CyclingJob>(Counting(2, 5), 10, 1);
  fake.engine.Submit(failed);
  EXPECT_EQ(failed->Wait(), static_cast<int>(ErrorCode::kDevice));
}

TEST(Speculation, RandomRepliesThatBranchAreSetAsideAndAreCancelledGetTheRightOutputs) {
  for (size_t trial = 0; trial < 2 * kMixes.size(); ++trial) {
    const StateMix& mix = kMixes[trial / 2];
    SCOPED_TRACE(Concat(mix.name, trial % 2 == 0 ? "" : ", with a draft model"));
    Plan plan = FakePlan(mix, {.context = 320, .max_tokens = 24, .max_outputs = 12});
    plan.long_after = 200;
    std::optional<Plan> draft;
    if (trial % 2 == 1) draft = FakePlan(kMixes[trial % kMixes.size()], {.context = 256, .max_outputs = 2});
    const uint64_t bytes = StateBudget(plan).BytesFor(320) + (mix.recurrent ? 2 * kPageBytes : 0);
    FakeEngine fake(plan, {bytes}, draft);
    std::mt19937 random(static_cast<uint32_t>(trial));
    std::mt19937 stops(4);
    std::vector<std::shared_ptr<CyclingJob>> jobs;
    fake.record.stops = [&] {
      if (stops() % 150 != 0) return false;
      jobs[stops() % jobs.size()]->abandoned = true;
      return stops() % 2 == 0;
    };
    std::vector<int32_t> text;
    int32_t accepted = 0;
    int32_t rejected = 0;
    for (int round = 0; round < 8; ++round) {
      const bool fills_context = round % 4 == 0;
      jobs.resize(fills_context ? 3 : 1 + random() % 4);
      for (auto& job : jobs) {
        text.resize(random() % std::min<size_t>(text.size() + 1, fills_context ? 10 : 250));
        const std::vector<int32_t> prompt = Joined(text, Counting(round, 1 + random() % 30));
        const size_t length = fills_context ? 320 - prompt.size() : random() % 40;
        job = std::make_shared<CyclingJob>(prompt, length, 2 + random() % 20, plan.long_after);
      }
      fake.engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
      for (const auto& job : jobs) {
        const int outcome = job->Wait();
        EXPECT_TRUE(outcome == 0 || outcome == static_cast<int>(ErrorCode::kCancelled)) << outcome;
        EXPECT_TRUE(outcome != 0 || std::ssize(job->tokens) == job->speculates_to);
        accepted += job->accepted_tokens;
        rejected += job->drafted_tokens - job->accepted_tokens;
      }
      text = jobs[0]->tokens;
    }
    EXPECT_GT(std::min(accepted, rejected), 100);
    EXPECT_GT(fake.engine.activity().recomputed_tokens, 0U);
    EXPECT_LE(fake.record.peak_bytes, bytes);
    fake.engine.Trim();
    EXPECT_EQ(fake.record.Blocks() + fake.draft_record.Blocks(), 0U);
  }
}

std::vector<int32_t> LookedUp(const std::vector<int32_t>& prompt, const std::vector<int32_t>& reply) {
  const std::vector<int32_t> tokens = Joined(prompt, reply);
  Lookup lookup;
  for (size_t size = prompt.size(); size <= tokens.size(); ++size) {
    lookup.Read(std::span(tokens).first(size), static_cast<int32_t>(prompt.size()));
  }
  std::vector<Guess> guesses;
  lookup.Continue(tokens, 3, guesses);
  std::vector<int32_t> found(guesses.size());
  std::ranges::transform(guesses, found.begin(), &Guess::token);
  return found;
}

TEST(Lookup, PrefersTheLongestMatchResumesAfterAnEditAndFollowsARepeat) {
  EXPECT_EQ(LookedUp({1, 2, 3, 4, 5, 6, 9, 2, 3, 7}, {1, 2, 3}), (std::vector{4, 5, 6}));
  EXPECT_EQ(LookedUp({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 7, 20}, {1, 2, 3, 4, 5, 50, 7}), (std::vector{8, 9, 10}));
  EXPECT_EQ(LookedUp({1}, {4, 5, 4, 5}), (std::vector{4, 5, 4}));
  EXPECT_TRUE(LookedUp({1, 2}, {3}).empty());
  // Its index grows during this reply. A search of every earlier 0 would not end in time.
  const std::vector<int32_t> prompt = Joined(Counting(1, 9), std::vector<int32_t>((1 << 18) - 500));
  EXPECT_EQ(LookedUp(prompt, Joined(std::vector<int32_t>(1000), {2, 3})), (std::vector{4, 5, 6}));
}

class StepCostTest : public ::testing::Test {
 protected:
  StepCostTest() { plan.steps = {{LinearStep{.projections = {{&weight}}}}}; }

  static double Relative(const StepCost& cost, int32_t rows) { return cost.Of({rows, rows}) / cost.Of({1, 1}); }

  const Tensor weight = {"", 8192, 8192, WeightType::kQ8_0, WeightType::kQ8_0};
  Plan plan = FakePlan(kDense);
};

TEST_F(StepCostTest, IsLearntFromNoisyTimesOnTheHostAlone) {
  // Milliseconds for 1, 2, 4 and 8 rows. The first are SmolLM2-360M Q8_0 on one core of a Zen 1.
  for (const std::array<double, 4>& times : {std::array<double, 4>{30, 51, 98, 177}, {10, 10.2, 10.6, 12}}) {
    StepCost cost(plan, /*on_host=*/true);
    StepCost on_device(plan, /*on_host=*/false);
    const double fixed = Relative(on_device, 8);
    std::mt19937 random(1);
    for (int step = 0; step < 60; ++step) {
      const size_t width = random() % 2 * (random() % 4);
      const double noise = step % 10 == 0 ? 5 : 0.9 + static_cast<double>(random() % 20) / 100;
      const double drift = 1 + step / 40.0;
      for (StepCost* each : {&cost, &on_device}) each->Observe({1 << width, 1 << width}, times[width] * noise * drift);
    }
    for (size_t width = 1; width < times.size(); ++width) {
      EXPECT_NEAR(Relative(cost, 1 << width) / (times[width] / times[0]), 1, 0.2) << width;
    }
    EXPECT_EQ(Relative(on_device, 8), fixed);
  }
}

TEST_F(StepCostTest, ForeseesWholeTilesFromFewerRows) {
  // Microseconds for a matrix of Q4_0 on two cores of a Zen 5: 84 for one row, 111 for eight and 172 for sixteen.
  StepCost cost(plan, /*on_host=*/true);
  for (int step = 0; step < 20; ++step) {
    cost.Observe({1, 1}, 84);
    cost.Observe({8, 8}, 111);
  }
  EXPECT_NEAR(Relative(cost, 16) / (172.0 / 84), 1, 0.15);
}

TEST_F(StepCostTest, KnowsPaddingTheLimitOfStreamingAndExperts) {
  const StepCost dense(plan, false);
  EXPECT_EQ(Relative(dense, 5), Relative(dense, 8));
  EXPECT_GT(Relative(dense, 9) / 9, Relative(dense, 8) / 8);
  ExpertsStep experts;
  experts.spec.used = 2;
  experts.weights.gate = experts.weights.up = experts.weights.down = std::vector(64, &weight);
  plan.steps.push_back({experts});
  EXPECT_GT(Relative(StepCost(plan, false), 4), 3 * Relative(dense, 4));
}

}  // namespace
}  // namespace lodger::testing
