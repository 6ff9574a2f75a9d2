// Who runs when: the pace of prompts, the queue, and what happens when memory is short.
#include "runtime/fake_executable.h"

namespace lodger::testing {
namespace {

TEST(Scheduler, ALongPromptTakesSmallChunksOnlyWhileAnotherStreamDecodes) {
  FakeEngine fake(FakePlan(kDense, {.context = 1000}));
  fake.record.logs = true;
  fake.FinishTogether({fake.MakeJob(Counting(0, 500), 0), fake.MakeJob(Counting(900, 30), 2)});
  EXPECT_EQ(fake.record.batches, (std::vector<std::vector<size_t>>{{30}, {1, 11}, {1, 11}, {256}, {222}}));
}

TEST(Scheduler, ShortPromptsPassALongOneButCannotStarveIt) {
  FakeEngine fake(FakePlan(kDense, {.context = 1000, .max_tokens = 48}));
  CheckingJobs jobs = {fake.MakeJob(Counting(0, 240), 0)};
  for (int32_t i = 1; i <= 30; ++i) jobs.push_back(fake.MakeJob(Counting(1000 * i, 40), 0));
  std::vector<int> steps(jobs.size());
  for (size_t i = 0; i < jobs.size(); ++i) jobs[i]->on_output = [&, i] { steps[i] = fake.record.entered; };
  fake.FinishTogether(jobs);
  EXPECT_EQ(steps[1], 1);
  EXPECT_LE(steps[0], 4 * 240 / 48);
}

TEST(Pace, GivesFewerTokensDeepInAPromptAndMoreToManyStreamsOrExperts) {
  const Tensor weight = {"", 512, 256, WeightType::kQ8_0, WeightType::kQ8_0};
  Plan plan = FakePlan(kDense, {.context = 8000});
  plan.steps = {{LinearStep{.projections = {{&weight}}}}, {AttentionStep{.state = 0, .spec = {1}}}};
  const auto chunk = [&](int32_t streams, int32_t depth, int32_t position) {
    const Pace pace(plan);
    return pace.Chunk(pace.Allowance(streams, streams * pace.StateWork(depth)), position, streams);
  };
  EXPECT_EQ(chunk(1, 0, 0), 11);
  EXPECT_EQ(chunk(1, 1088, 0), 23);     // the stream's state is as large as the weights
  EXPECT_EQ(chunk(1, 1088, 1024), 11);  // attention doubles a token's work
  EXPECT_EQ(chunk(1, 0, 7000), 4);
  EXPECT_EQ(chunk(24, 0, 0), 36);
  ExpertsStep experts;
  experts.spec.used = 1;
  experts.weights.gate = experts.weights.up = experts.weights.down = std::vector(16, &weight);
  plan.steps.push_back({experts});
  EXPECT_EQ(chunk(1, 0, 0), 95);
}

TEST(Scheduler, AFullQueueRefusesRepliesUntilOneEndsWhetherPlacesOrMemoryAreShort) {
  for (const auto& [bytes, running] : {std::pair<uint64_t, size_t>(UINT64_MAX, 4), {4 * kPageBytes, 2}}) {
    FakeEngine fake(FakePlan(kDense), {bytes, 2});
    CheckingJobs jobs;
    for (int32_t i = 0; jobs.size() < running + 2; ++i) jobs.push_back(fake.MakeJob({i}, 3));
    fake.record.stops = [&, places = running] {
      if (fake.record.entered > 1) return false;
      EXPECT_ERROR(fake.Submit({9}, 1), kBusy, "max_waiting");
      const Activity activity = fake.engine.activity();
      EXPECT_EQ(activity.running, places);
      EXPECT_EQ(activity.waiting, 2U);
      EXPECT_EQ(activity.state_bytes, places * kPageBytes);
      return false;
    };
    fake.FinishTogether(jobs);
    fake.Finish({9}, 1);
    EXPECT_EQ(fake.engine.activity().running + fake.engine.activity().waiting, 0U);
  }
}

TEST(Scheduler, KeptStateGoesFirstAndThenTheYoungestIsSetAsideAndLosesOnlyWhatIsNeeded) {
  for (const bool by_the_system : {false, true}) {
    FakeEngine fake(FakePlan(kDense), {by_the_system ? UINT64_MAX : 8 * kPageBytes});
    fake.record.block_limit = by_the_system ? 8 : 1000;
    fake.Finish(Counting(0, 500), 0);
    fake.FinishTogether({fake.MakeJob({1}, 250), fake.MakeJob({2}, 250)});
    EXPECT_EQ(fake.engine.activity().recomputed_tokens, 0U);
    fake.record.tokens = 0;
    fake.FinishTogether({fake.MakeJob({3}, 300), fake.MakeJob({4}, 300)});
    EXPECT_EQ(fake.engine.activity().recomputed_tokens, uint64_t{kPageTokens});
    EXPECT_EQ(fake.record.tokens, 2U * 301 + kPageTokens);
    EXPECT_EQ(fake.record.peak_bytes, 8 * kPageBytes);
    if (!by_the_system) {
      EXPECT_ERROR(fake.Submit(Counting(0, 513), 0), kContextFull, "\"state_memory\" hold 512");
    }
  }
}

TEST(Scheduler, CountsASharedPromptOnceWhenItAdmitsReplies) {
  FakeEngine fake(FakePlan(kDense), {18 * kPageBytes});
  CheckingJobs jobs(4);
  for (auto& job : jobs) job = fake.MakeJob(Counting(0, 650), 5);
  jobs[0]->on_output = [&] { EXPECT_EQ(fake.engine.activity().running, 4U); };
  fake.FinishTogether(jobs);
}

void RunMixedLoad(FakeEngine& fake) {
  std::mt19937 random(3);
  std::mt19937 stops(4);
  CheckingJobs jobs;
  fake.record.stops = [&] {
    if (stops() % (jobs[0]->first_output < 50 ? 600 : 40) != 0) return false;
    jobs[stops() % jobs.size()]->abandoned = true;
    return stops() % 2 == 0;
  };
  std::vector<std::vector<int32_t>> texts(4);
  int reused = 0;
  for (int round = 0; round < 24; ++round) {
    const bool outgrows = round % 6 == 0;
    jobs.resize(outgrows ? 3 : 1 + random() % 6);
    for (auto& job : jobs) {
      std::vector<int32_t> prompt = texts[random() % texts.size()];
      if (prompt.size() > 250 || random() % 3 == 0) prompt.resize(random() % std::min<size_t>(prompt.size() + 1, 250));
      if (outgrows) prompt.resize(prompt.size() / 8);
      prompt = Joined(prompt, Counting(round, 1 + random() % (outgrows ? 20 : 90)));
      job = fake.MakeJob(prompt, outgrows ? 512 - prompt.size() - random() % 2 * 200 : random() % 20);
      job->seed = static_cast<int32_t>(random() % 2);
      job->asks = random() % 2 == 0;
      if (prompt.size() > 80 && prompt[0] % 2 == 0) job->opening = 70;
    }
    fake.engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
    for (const auto& job : jobs) {
      const int outcome = job->Wait();
      EXPECT_TRUE(outcome == 0 || outcome == static_cast<int>(ErrorCode::kCancelled)) << outcome;
    }
    for (const auto& job : jobs) {
      texts[random() % texts.size()] = job->tokens;
      reused += job->cached > 0 ? 1 : 0;
    }
  }
  EXPECT_GT(reused, 15);
}

TEST(Scheduler, RandomJobsThatBranchAndAreCancelledGetTheRightOutputsInLittleMemory) {
  for (const StateMix& mix : kMixes) {
    for (const bool by_the_system : {false, true}) {
      SCOPED_TRACE(Concat(mix.name, by_the_system ? ", by the system" : ""));
      Plan plan = FakePlan(mix, {.context = 512, .max_tokens = 48, .max_outputs = 4});
      plan.long_after = 300;
      // A reply is admitted as if it had every recurrent block, so two need more than one context does.
      const uint64_t bytes = StateBudget(plan).BytesFor(512) + (mix.recurrent ? kPageBytes : 0);
      FakeEngine fake(plan, {by_the_system ? UINT64_MAX : bytes});
      if (by_the_system) fake.record.block_limit = bytes / kPageBytes + (mix.recurrent ? 3 : 0);
      RunMixedLoad(fake);
      EXPECT_GT(fake.engine.activity().recomputed_tokens, 0U);
      EXPECT_TRUE(by_the_system || fake.record.peak_bytes <= bytes);
      fake.engine.Trim();
      EXPECT_EQ(fake.record.Blocks() + fake.engine.activity().state_bytes, 0U);
    }
  }
}

TEST(StateBudget, IsAQuarterOfTheFreeMemoryByDefaultButAtLeastOneContextAndAtMost32) {
  const Plan plan = FakePlan(kDense, {.context = 1 << 20});
  constexpr uint64_t kOne = 128 << 20;
  EXPECT_EQ(StateBudget::Default(plan, 0).limit_bytes(), kOne);
  EXPECT_EQ(StateBudget::Default(plan, 0).longest(), 1 << 20);
  EXPECT_EQ(StateBudget::Default(plan, 12 * kOne).limit_bytes(), 3 * kOne);
  EXPECT_EQ(StateBudget::Default(plan, 1000 * kOne).limit_bytes(), 32 * kOne);
  EXPECT_EQ(StateBudget::Default(plan, {}).limit_bytes(), 4 * kOne);
}

}  // namespace
}  // namespace lodger::testing
