// The engine's steps, and how they end.
#include "runtime/bench.h"
#include "runtime/fake_executable.h"

namespace lodger::testing {
namespace {

using Batches = std::vector<std::vector<size_t>>;

class EngineTest : public ::testing::Test, protected FakeEngine {
 protected:
  EngineTest() : FakeEngine(FakePlan(kDense, {.context = 1000, .max_tokens = 16, .max_outputs = 3})) {}

  void WaitForAStep() {
    while (record.entered == 0) Nap();
  }
};

TEST_F(EngineTest, PutsDecodingFirstAndFillsTheStepWithPrompts) {
  record.logs = true;
  CheckingJobs jobs;
  Between([&] { jobs = {Submit(Counting(0, 4), 2), Submit(Counting(100, 40), 1), Submit({7}, 1), Submit({8}, 0)}; });
  for (const auto& job : jobs) EXPECT_EQ(job->Wait(), 0);
  // The fourth job waits until one of the three places is free.
  EXPECT_EQ(record.batches, (Batches{{1, 4, 7}, {1, 1, 10}, {1, 1, 10}, {13}, {1}}));
}

TEST_F(EngineTest, GivesLogitsAtMoreRowsThanAStepHoldsAndFreesItsBlocksOnceIdle) {
  std::vector<float> logits(50);
  engine.ComputeLogits(Counting(0, 70), 20, logits);
  for (size_t i = 0; i < logits.size(); ++i) EXPECT_EQ(logits[i], Digest(Counting(0, 21 + i)));
  for (int naps = 0; record.frees < 2 && naps < 200'000; ++naps) Nap();
  Between([&] { EXPECT_EQ(record.Blocks(), 0U); });
}

TEST_F(EngineTest, FailsOnlyTheJobThatRunsOutOfMemory) {
  record.block_limit = 3;
  CheckingJobs jobs;
  Between([&] { jobs = {Submit({1}, 50), Submit(Counting(100, 300), 1)}; });
  EXPECT_EQ(jobs[0]->Wait(), 0);
  EXPECT_EQ(jobs[1]->Wait(), static_cast<int>(ErrorCode::kOutOfMemory));
  // This one needs the page that the cache holds.
  Finish(Counting(500, size_t{3} * kPageTokens), 0);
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
  EXPECT_EQ(BlocksInUse(StateKind::kFull), 0U);
  EXPECT_EQ(record.entered, 1);
}

TEST_F(EngineTest, StopsInTheMiddleOfAStepOfSeveralJobs) {
  record.held = true;
  CheckingJobs jobs;
  Between([&] { jobs = {Submit({1}, 1), Submit({2}, 1), Submit({3}, 1), Submit({4}, 1)}; });
  WaitForAStep();
  engine.Stop();
  for (const auto& job : jobs) EXPECT_EQ(job->Wait(), static_cast<int>(ErrorCode::kCancelled));
  EXPECT_ERROR(Submit({1}, 1), kCancelled, "cancelled");
}

class OutputsJob final : public AwaitedJob {
 public:
  void Accept(std::span<const float> output, Sampler& /*sampler*/) override { outputs.push_back(output[0]); }

  std::vector<float> outputs;
};

// Texts of odd lengths want only their first output, and the others all.
void Encode(Engine& engine, const std::vector<size_t>& lengths) {
  std::vector<std::shared_ptr<OutputsJob>> jobs;
  for (const size_t length : lengths) {
    OutputsJob& job = *jobs.emplace_back(std::make_shared<OutputsJob>());
    job.tokens = Counting(static_cast<int32_t>(jobs.size()), length);
    job.only_first = length % 2 == 1;
    job.second_segment = static_cast<int32_t>(length / 2);
  }
  engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
  for (const auto& job : jobs) {
    ASSERT_EQ(job->Wait(), 0);
    ASSERT_EQ(job->outputs.size(), job->only_first ? 1 : job->tokens.size());
    for (size_t i = 0; i < job->outputs.size(); ++i) {
      ASSERT_EQ(job->outputs[i], Digest(std::span(job->tokens).first(i + 1)));
    }
  }
}

TEST(Encoder, GivesEachOutputOnceThoughTextsAreSetAsideAndNeverFillsTheQueue) {
  FakeEngine fake(FakePlan(kDense), {.max_waiting = 0});
  fake.record.block_limit = 3;
  Encode(fake.engine, {100, 191, 65, 190, 7, 8, 129});
}

TEST_F(EngineTest, GivesTheOutputsThatEachJobWantsAcrossSteps) { Encode(engine, {37, 20, 1, 2, 3, 5}); }

TEST(Encoder, RunsEachTextWholeInFullBatchesOnBlocksThatItUsesAgain) {
  Plan plan = FakePlan(kDense, {.context = 300, .max_tokens = 300, .max_outputs = 300});
  plan.states[0].causal = false;
  FakeEngine fake(plan);
  fake.record.logs = true;
  Encode(fake.engine, {200, 151, 60, 300, 41, 40});
  EXPECT_EQ(fake.record.batches, (Batches{{200, 60, 40}, {151, 41}, {300}}));
  EXPECT_EQ(fake.record.second_segments, (std::vector{100, 30, 20, 75, 20, 150}));

  fake.record.batches.clear();
  Encode(fake.engine, std::vector<size_t>(500, 3));
  EXPECT_EQ(fake.record.batches, Batches(5, std::vector<size_t>(100, 3)));
  EXPECT_LT(fake.record.allocations, 110);  // for the 506 texts

  EXPECT_ERROR(Encode(fake.engine, {3, 301}), kInternal, "301 tokens");
  Progress progress;
  EXPECT_ERROR(RunBench({}, fake.plan, fake.engine, progress), kInvalidArgument, "generates nothing");
}

TEST(Bench, StartsEachRepeatAtItsDepthOnEveryKindOfState) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakeEngine fake(FakePlan(mix));
    fake.record.logs = true;
    Progress progress;
    const BenchOptions options = {.prompt = 288, .generate = 200, .depth = 240, .parallel = 3, .repeat = 1};
    const Json result = RunBench(options, fake.plan, fake.engine, progress);
    Batches expected(5 + 2 * 6, {48});
    expected.resize(expected.size() + 4 + 200, {1, 1, 1});
    EXPECT_EQ(fake.record.batches, expected);

    // A position takes 128 bytes, and the steps see 340.5 on average. The fake checks that they are the right ones.
    const double bytes = (mix.full ? 340.5 * 128 : 0) + mix.window * 128 + (mix.recurrent ? 4000 : 0);
    const auto figure = [&](std::string_view key) { return result.Find(key)->AsNumber(key); };
    EXPECT_NEAR(figure("generate_gigabytes_per_second") * 1e9 / figure("generate_tokens_per_second"), bytes, 0.01);
    EXPECT_EQ(fake.record.in_place, mix.recurrent ? 3 * (3 + 199) : 0);
  }
}

}  // namespace
}  // namespace lodger::testing
