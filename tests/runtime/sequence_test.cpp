// Sequences and the prefix cache, with no engine.
#include "runtime/sequence.h"

#include "runtime/fake_executable.h"
#include "runtime/prefix_cache.h"

namespace lodger::testing {
namespace {

struct FakePool {
  explicit FakePool(const StateMix& mix) : plan(FakePlan(mix)) {}

  // False if a step was stopped.
  bool Extend(Sequence& sequence, const std::vector<int32_t>& tokens, size_t chunk = 48) {
    for (std::span rest(tokens); !rest.empty();) {
      const size_t count = std::min({rest.size(), chunk, static_cast<size_t>(sequence.LongestRun())});
      const Run run = sequence.Prepare(rest.first(count), 1);
      if (!executable.Execute({&run, 1}, {})) return false;
      sequence.Commit(run);
      rest = rest.subspan(count);
    }
    EXPECT_EQ(executable.Output(0)[0], Digest(sequence.tokens()));
    return true;
  }
  size_t InUse(StateKind kind) {
    pool.FreeSpares();
    return record.Blocks(kind);
  }

  const Plan plan;
  FakeExecutable::Record record;
  FakeExecutable executable{plan, record};
  BlockPool pool{plan, executable};
};

TEST(Sequence, KeepsItsOwnStateThroughForksRollBacksStopsAndFailures) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakePool fake(mix);
    std::mt19937 random(1);
    fake.record.stops = [&] { return random() % 40 == 0; };
    std::vector<Sequence> sequences;
    sequences.reserve(4);
    for (int i = 0; i < 4; ++i) sequences.emplace_back(fake.pool);
    int resumed_midway = 0;
    for (int32_t round = 0; round < 1500; ++round) {
      Sequence& sequence = sequences[random() % sequences.size()];
      const int32_t cut = std::max(0, sequence.size() - static_cast<int32_t>(random() % (round % 4 == 0 ? 300 : 30)));
      const int32_t reach = sequence.Resumable(cut);
      ASSERT_LE(reach, cut);
      const uint32_t act = random() % 10;
      if (act < 2 && reach > 0 && reach < sequence.size()) ++resumed_midway;
      fake.record.block_limit = random() % 10 == 0 ? fake.record.Blocks() : 1000;
      try {
        if (act == 0) sequences[random() % sequences.size()] = sequence.Fork(cut);
        if (act == 1) sequence.RollBack(cut);
        if (act == 2) sequence.Unshare();
        if (act == 3 || act == 4) sequence.Checkpoint(cut + 30);
        const size_t chunk = act == 5 ? 1 : 1 + random() % 48;
        if (act > 4 && !fake.Extend(sequence, Counting(round * 100, 1 + random() % (3 * chunk)), chunk)) {
          sequence.RollBack(sequence.size());
        }
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), ErrorCode::kOutOfMemory);
      }
      ASSERT_FALSE(HasFailure()) << round;
    }
    EXPECT_GT(resumed_midway, 30);
    sequences.clear();
    fake.pool.FreeSpares();
    EXPECT_EQ(fake.record.Blocks(), 0U);
  }
}

TEST(Sequence, GoesBackToItsLastTwoCheckpointsAndStaysWithinItsBoundHoweverLong) {
  for (const StateMix& mix : kMixes) {
    SCOPED_TRACE(mix.name);
    FakePool fake(mix);
    std::mt19937 random(2);
    Sequence sequence(fake.pool);
    int32_t earlier = 0;
    for (int round = 0; round < 30; ++round) {
      const int32_t position = sequence.size() + static_cast<int32_t>(random() % 100);
      sequence.Checkpoint(position);
      fake.Extend(sequence, Counting(round, 100 + random() % 200), 24 + random() % 25);
      ASSERT_EQ(sequence.Resumable(position), position);
      ASSERT_EQ(sequence.Resumable(earlier), earlier);
      earlier = position;
    }
    // With the spares, this is the peak. The bound is not loose.
    const int64_t pages = mix.window > 0 ? Sequence::MaxWindowPages(mix.window, fake.plan.options.max_tokens) : 0;
    EXPECT_LE(fake.record.Blocks(StateKind::kWindow), static_cast<size_t>(pages));
    EXPECT_GE(fake.record.Blocks(StateKind::kWindow), static_cast<size_t>(pages * 2 / 3));
    EXPECT_EQ(fake.record.Blocks(StateKind::kRecurrent), mix.recurrent ? size_t{Sequence::kMaxRecurrentBlocks} : 0);
    sequence.RollBack(earlier);
    ASSERT_EQ(sequence.size(), earlier);
    fake.Extend(sequence, {7});
  }
}

TEST(Sequence, KeepsAnOldCheckpointThroughManyCloseOnes) {
  FakePool fake(kHybrid);
  Sequence sequence(fake.pool);
  fake.Extend(sequence, Counting(0, 1000));
  for (int i = 0; i < 10; ++i) {
    sequence.Checkpoint(sequence.size());
    fake.Extend(sequence, Counting(0, 30));
  }
  EXPECT_EQ(sequence.Resumable(1010), 1000);
}

TEST(Sequence, DecodesInPlaceAndOnTheSameFewWindowPages) {
  FakePool fake({"", false, 100, true});
  Sequence sequence(fake.pool);
  sequence.Checkpoint(200);
  fake.Extend(sequence, Counting(0, 200));
  fake.Extend(sequence, Counting(0, 400), 1);
  EXPECT_EQ(fake.record.in_place, 399);  // the first step leaves the checkpoint behind
  const int allocations = fake.record.allocations;
  fake.Extend(sequence, Counting(0, 1000), 1);
  EXPECT_EQ(fake.record.allocations, allocations);
  EXPECT_EQ(fake.record.frees, 0);
  EXPECT_EQ(fake.record.copies, 0);
}

TEST(Sequence, TakesPagesAsItFillsAndCopiesOnlyAPartlyFilledOneThatIsWritten) {
  FakePool fake(kDense);
  Sequence sequence(fake.pool);
  fake.Extend(sequence, Counting(0, size_t{2} * kPageTokens));
  EXPECT_EQ(fake.InUse(StateKind::kFull), 2U);
  Sequence fork = sequence.Fork(kPageTokens + 1);
  EXPECT_EQ(fake.InUse(StateKind::kFull), 2U);
  fake.Extend(fork, {7});
  EXPECT_EQ(fake.InUse(StateKind::kFull), 3U);
  fork.Unshare();
  EXPECT_EQ(fake.InUse(StateKind::kFull), 4U);
  sequence.RollBack(1);
  EXPECT_EQ(fake.InUse(StateKind::kFull), 3U);
}

TEST(PrefixCache, DropsTheOldestPastItsCountAndGivesWayFromItsEnd) {
  FakePool fake(kDense);
  PrefixCache cache(fake.pool, 100);
  const auto keep = [&](int32_t first, int32_t count) {
    Sequence sequence(fake.pool);
    fake.Extend(sequence, Counting(first, count));
    cache.Keep(std::move(sequence), count, cache.time());
  };
  const auto found = [&](int32_t first) { return cache.Find(Counting(first, 500), false).size(); };
  for (int32_t i = 1; i <= 64; ++i) keep(1000 * i, i == 3 ? 150 : 10);
  keep(1000, 5);   // counts as a use of the first
  keep(4000, 20);  // replaces the fourth
  keep(500, 10);
  EXPECT_EQ(fake.InUse(StateKind::kFull), PrefixCache::kMaxSequences + 2);
  EXPECT_EQ((std::array{found(1000), found(2000), found(3000), found(4000)}), (std::array{10, 0, 150, 20}));
  EXPECT_TRUE(cache.GiveWay());
  EXPECT_EQ(found(3000), 128);
  while (cache.GiveWay()) continue;
  EXPECT_EQ(fake.InUse(StateKind::kFull), 0U);
}

}  // namespace
}  // namespace lodger::testing
