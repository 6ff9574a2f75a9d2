// What the engine rereads, and what it holds, on each kind of state.
#include "runtime/fake_executable.h"
#include "runtime/landmarks.h"
#include "runtime/memory_verdict.h"

namespace lodger::testing {
namespace {

constexpr int32_t kTail = CheckingJob::kTail;

int32_t Reread(const CheckingJob& job) { return job.first_output + 1 - job.cached; }

// A history as Qwen3.5's template writes it: a prompt ends by opening the reasoning, which a past reply has lost.
struct FakeChat {
  static constexpr int32_t kQuestion = 30;
  static constexpr int32_t kReasoning = 70;
  static constexpr int32_t kAnswer = 20;

  std::vector<int32_t> Ask() {
    history = Joined(history, Counting(static_cast<int32_t>(history.size()) + history[0], kQuestion));
    return Joined(history, {1, 2, 3, 4});
  }
  void Record(const CheckingJob& job) { history.insert(history.end(), job.tokens.end() - kAnswer, job.tokens.end()); }

  std::vector<int32_t> history;
};

TEST(Reuse, InEightChatsOfTenTurnsEachRereadsAtMostTheLastExchangeThoughRepliesAreRewritten) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakeEngine fake(FakePlan(mix, {.context = 1000, .max_tokens = 256}));
    std::vector<FakeChat> chats;
    for (int32_t i = 1; i <= 8; ++i) chats.push_back({Counting(i * 5000, 80)});
    for (int turn = 0; turn < 80; ++turn) {
      FakeChat& chat = chats[turn % 8];
      constexpr int32_t kReply = FakeChat::kReasoning + FakeChat::kAnswer;
      fake.record.entered = 0;
      const auto job = fake.Finish(chat.Ask(), kReply);
      EXPECT_EQ(fake.record.entered, kReply + (mix.recurrent ? 2 : 1));
      EXPECT_LE(Reread(*job), turn < 8 ? 114 : kTail + FakeChat::kAnswer + FakeChat::kQuestion) << turn;
      chat.Record(*job);
    }
    // Replies that were rewritten have left no recurrent blocks.
    EXPECT_LE(fake.BlocksInUse(StateKind::kRecurrent), size_t{8} * (Sequence::kMaxCheckpoints + 1));
  }
}

TEST(Reuse, APromptIsRepeatedForNextToNothingAndAReplyIsContinuedForNothing) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakeEngine fake(FakePlan(mix));
    for (const int32_t length : {5, 64, 65, 261}) {
      const std::vector<int32_t> prompt = Counting(length * 1000, length);
      fake.Finish(prompt, 250);
      const auto again = fake.Finish(prompt, 260);
      EXPECT_EQ(Reread(*again), mix.recurrent ? std::min(length, kTail) : 1);
      EXPECT_EQ(Reread(*fake.Finish(Joined(again->tokens, {1, 2, 3}), 1)), 3);
    }
  }
}

TEST(Reuse, WorkDoesNotGrowWhenATemplateRewritesTheReplyBeforeTheLast) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakeEngine fake(FakePlan(mix));
    std::vector<int32_t> settled;
    std::vector<int32_t> last_reply;
    for (int32_t turn = 0; turn < 12; ++turn) {
      const std::vector<int32_t> question = Counting(turn * 100, 50);
      const auto job = fake.Finish(Joined(Joined(settled, last_reply), question), 40);
      EXPECT_LE(Reread(*job), 3 * 90 + kTail) << turn;
      if (turn > 0) settled.insert(settled.end(), last_reply.begin() + 10, last_reply.end());
      settled = Joined(settled, question);
      last_reply.assign(job->tokens.end() - 40, job->tokens.end());
    }
  }
}

TEST(Reuse, OneChatHoldsAboutOneContextWhetherItsRepliesAreRewrittenOrItsOldestTurnsLeftOut) {
  for (const StateMix& mix : kMixes) {
    FakeEngine fake(FakePlan(mix, {.context = 640, .max_tokens = 256}));
    FakeChat chat{Counting(100, 20)};
    for (int32_t turn = 0; turn < 16; ++turn) {
      if (turn > 6) chat.history.erase(chat.history.begin() + 20, chat.history.begin() + 70);
      chat.history = Joined(chat.history, Counting(1000 * (turn + 1), FakeChat::kQuestion));
      chat.Record(*fake.Finish(chat.history, 100));
      for (const StateKind kind : {StateKind::kFull, StateKind::kWindow}) {
        ASSERT_LE(fake.BlocksInUse(kind), 640 / kPageTokens + PrefixCache::kMaxOutdated) << mix.name << turn;
      }
    }
  }
}

TEST(Reuse, RepliesToOnePromptReadItOnceAndEachCanBeContinuedTheInstantItEnds) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakeEngine fake(FakePlan(mix, {.context = 1000, .max_tokens = 48, .max_outputs = 8}));
    CheckingJobs replies;
    CheckingJobs next_turns(6);
    for (int32_t i = 0; i < 6; ++i) {
      CheckingJob& job = *replies.emplace_back(fake.MakeJob(Counting(0, 300), 10));
      job.seed = i;
      job.on_output = [&, i] {
        if (job.tokens.size() == 310) next_turns[i] = fake.Submit(Joined(job.tokens, {1, 2, 3}), 0);
      };
    }
    fake.FinishTogether(replies);
    for (const auto& job : next_turns) EXPECT_EQ(job->Wait(), 0);
    for (const auto& job : next_turns) EXPECT_EQ(job->cached, 310);
    EXPECT_EQ(fake.record.tokens, 300U + 5 * (mix.recurrent ? kTail : 1) + 6 * (10 + 3));
  }
}

TEST(Reuse, ASystemPromptIsReadOnceByChatsThatBeginTogetherThoughTheReaderLeaves) {
  for (const StateMix& mix : kMixes) {
    FakeEngine fake(FakePlan(mix));
    CheckingJobs jobs;
    for (int32_t i = 1; i <= 4; ++i) jobs.push_back(fake.MakeJob(Joined(Counting(0, 300), Counting(1000 * i, 90)), 0));
    fake.record.stops = [&] {
      if (fake.record.entered == 3) jobs[0]->abandoned = true;
      return false;
    };
    fake.engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
    for (const auto& job : jobs) EXPECT_EQ(job->Wait() != 0, job == jobs[0]);
    EXPECT_EQ(fake.record.tokens, 300U + 3 * 90) << mix.name;
  }
}

TEST(Reuse, TheSystemPromptAndTheLastQuestionOutlastALongToolLoop) {
  constexpr int32_t kEnd = 9999;
  const std::vector<int32_t> system = Joined(Counting(0, 99), {kEnd});
  for (const StateMix& mix : kMixes) {
    FakeEngine fake(FakePlan(mix));
    const auto send = [&](const std::vector<int32_t>& prompt, std::string_view role) {
      const Json messages = Json::Array{Json::Object{{"role", "system"}}, Json::Object{{"role", role}}};
      const auto job = fake.MakeJob(prompt, 5);
      MarkLandmarks(Json::Object{{"messages", messages}}, std::array{kEnd}, *job);
      fake.FinishTogether({job});
      return job;
    };
    const std::vector<int32_t> question = Joined(system, Counting(200, 300));
    std::vector<int32_t> loop = send(question, "user")->tokens;
    for (int32_t call = 1; call <= 12; ++call) {
      const auto job = send(Joined(loop, Counting(1000 * call, 200)), "tool");
      EXPECT_EQ(Reread(*job), 200);
      loop = job->tokens;
    }
    EXPECT_GE(send(Joined(question, Counting(600, 50)), "user")->cached, 400 - kTail) << mix.name;
    EXPECT_EQ(send(Joined(system, Counting(700, 50)), "user")->cached, 100) << mix.name;
  }
}

TEST(Reuse, AnUnmarkedStartThatTextsShareIsReadTwiceAtMost) {
  for (const StateMix& mix : kMixes) {
    FakeEngine fake(FakePlan(mix));
    for (int32_t i = 0; i < 8; ++i) {
      const auto job = fake.Finish(Joined(Counting(0, 300), Counting(1000 * (i + 1), 250)), 2);
      EXPECT_GE(job->cached, i < 2 ? 0 : 300) << mix.name;
    }
  }
}

TEST(Reuse, AStoppedStepLosesOnlyItsChunkOfAPromptOrTheReplyThatItWasUpdating) {
  for (const auto& [stop_at, kept] : {std::pair(3, 96), {9, 200 - kTail}}) {
    FakeEngine fake(FakePlan(kEveryKind));
    const auto job = fake.MakeJob(Counting(0, 200), 20);
    fake.record.stops = [&, step = stop_at] { return fake.record.entered == step && !job->abandoned.exchange(true); };
    fake.engine.Submit(job);
    EXPECT_EQ(job->Wait(), static_cast<int>(ErrorCode::kCancelled));
    // Without its last token, this is just what the spoiled block would be taken for.
    EXPECT_EQ(fake.Finish(job->tokens, 1)->cached, kept);
  }
}

TEST(Reuse, AStepThatThrowsSpoilsNothingThatIsKept) {
  for (const StateMix& mix : kMixes) {
    FakeEngine fake(FakePlan(mix));
    const std::vector<int32_t> kept = fake.Finish(Counting(0, 20), 5)->tokens;
    EXPECT_EQ(fake.Submit(Joined(kept, {FakeExecutable::kPoison}), 5)->Wait(), static_cast<int>(ErrorCode::kInternal));
    EXPECT_EQ(fake.Finish(Joined(kept, {1}), 5)->cached, 25) << mix.name;
  }
}

TEST(Reuse, LongAndShortRopeNeverShareState) {
  Plan plan = FakePlan(kDense);
  plan.long_after = 100;
  FakeEngine fake(plan);
  fake.Finish(Counting(0, 100), 0);
  EXPECT_EQ(fake.Finish(Counting(0, 101), 0)->cached, 0);
  EXPECT_EQ(fake.Finish(Counting(0, 100), 0)->cached, 99);
  // The job checks its outputs on both sides of the change.
  const auto crossing = fake.Finish(Counting(500, 95), 10);
  EXPECT_EQ(fake.Finish(Joined(crossing->tokens, {1}), 0)->cached, 105);
  EXPECT_EQ(fake.Finish(Counting(500, 95), 10)->cached, 94);
  for (const size_t length : {100, 101}) {
    std::vector<float> logits(length);
    fake.engine.ComputeLogits(Counting(0, length), 0, logits);
    EXPECT_EQ(logits[3], Digest(Counting(0, 4), length > 100));
  }
}

TEST(MemoryVerdict, CountsWhatAFullContextReallyTakesAndNamesTheLongestThatFits) {
  const auto describe = [](const StateMix& mix, int32_t context, std::optional<uint64_t> available, const char* key) {
    return *DescribeMemory(FakePlan(mix, {.context = context}), available).Find(key);
  };
  // A position takes 128 bytes in a layer. A window of 100 has 7 pages for a run, and 4 for each checkpoint.
  EXPECT_EQ(describe(kWindowOnly, 1000, {}, "state_bytes"), Json(1000 * 128));
  EXPECT_EQ(describe(kWindowOnly, 100'000, {}, "state_bytes"), Json((7 + 3 * 4) * 64 * 128));
  EXPECT_EQ(describe(kWindowOnly, 100'000, {}, "state_bytes_per_token"), Json(128));
  EXPECT_EQ(describe(kWindowOnly, 100'000, 200'000, "verdict"), Json("fits"));
  EXPECT_EQ(describe(kHybrid, 1000, {}, "state_bytes"), Json(1000 * 128 + 5 * 4000));
  EXPECT_EQ(describe(kHybrid, 1000, 64 * 128 + 5 * 4000 - 1, "verdict"), Json("too_large"));
  for (const StateMix& mix : kMixes) {
    const int64_t bytes = describe(mix, 704, {}, "state_bytes").AsInteger("");
    const std::string advice = describe(mix, 5000, bytes, "advice").AsString("");
    EXPECT_NE(advice.find("A context of 704 tokens fits."), std::string::npos) << advice;
  }
}

}  // namespace
}  // namespace lodger::testing
