// Saving and restoring a sequence, beside replies and when memory is short; and what dropping turns costs.
#include "runtime/conversation_file.h"
#include "runtime/drop_oldest.h"
#include "runtime/fake_executable.h"
#include "runtime/state_transfer.h"

namespace lodger::testing {
namespace {

constexpr size_t kOneBlock = 1;

struct SavedSequence {
  SequenceOutline outline;
  std::vector<std::byte> bytes;
  bool whole = false;
};

SavedSequence SaveFrom(
    FakeEngine& fake, const std::vector<int32_t>& text, const std::function<void()>& between = [] {}) {
  StateTransfer transfer(fake.engine, kOneBlock);
  SavedSequence saved = {transfer.Find(fake.plan, {&text, 1}, {})};
  saved.whole = transfer.Read([&](std::span<const std::byte> bytes) {
    saved.bytes.insert(saved.bytes.end(), bytes.begin(), bytes.end());
    between();
  });
  return saved;
}

bool RestoreInto(FakeEngine& fake, const SavedSequence& saved, const std::function<void()>& between = [] {}) {
  StateTransfer transfer(fake.engine, kOneBlock);
  size_t given = 0;
  return transfer.Make(saved.outline, {}) && transfer.Write([&](size_t size) {
    between();
    return std::span(saved.bytes).subspan(std::exchange(given, given + size), size);
  });
}

// The fake checks every block that a run is given.
TEST(StateTransfer, ARestoredSequenceServesWhatTheKeptOneDidWhileOtherRepliesGoOn) {
  for (const StateMix& mix : kMixes) {
    for (const int32_t length : {20, 128, 300}) {
      for (const int32_t rewritten : {0, 30 + CheckingJob::kTail}) {
        FakeEngine first(FakePlan(mix));
        FakeEngine second(FakePlan(mix));
        const std::vector<int32_t> chat = first.Finish(Counting(0, length), 30)->tokens;
        const SavedSequence saved = SaveFrom(first, chat, [&] { first.Finish(Counting(7000, 70), 2); });
        ASSERT_TRUE(saved.whole && RestoreInto(second, saved, [&] { second.Finish(Counting(7000, 70), 2); }));
        const std::vector<int32_t> next = Joined({chat.begin(), chat.end() - rewritten}, Counting(5000, 9));
        EXPECT_EQ(second.Finish(next, 70)->cached, length + 30 - rewritten) << mix.name;
        second.engine.Trim();
        EXPECT_EQ(second.record.Blocks(), 0U);
      }
    }
  }
}

TEST(StateTransfer, GivesItsMemoryUpToAReplyAndTakesNoneFromOne) {
  const EngineLimits limits = {6 * kPageBytes};
  FakeEngine fake(FakePlan(kDense), limits);
  const std::vector<int32_t> chat = fake.Finish(Counting(0, 250), 0)->tokens;
  const SavedSequence saved = SaveFrom(fake, chat);
  const auto crowd_out = [&] { fake.Finish(Counting(7000, 330), 0); };
  EXPECT_FALSE(SaveFrom(fake, chat, crowd_out).whole);
  EXPECT_FALSE(RestoreInto(fake, saved, crowd_out));
  EXPECT_TRUE(RestoreInto(fake, saved));  // kept sequences give way to it
  EXPECT_EQ(fake.Finish(Joined(chat, {1}), 0)->cached, 250);
  EXPECT_EQ(fake.record.peak_bytes, limits.state_bytes);

  std::optional<Sequence> running;
  fake.engine.Trim();
  fake.engine.WithCache(
      [&](Executable&, BlockPool& pool, PrefixCache&) { running.emplace(pool).Assume(saved.outline); });
  EXPECT_FALSE(RestoreInto(fake, saved));
  fake.Between([&] { running.reset(); });
  EXPECT_EQ(fake.BlocksInUse(StateKind::kFull), 0U);
}

TEST(StateTransfer, EndsWhenTheEngineStops) {
  FakeEngine fake(FakePlan(kEveryKind));
  const std::vector<int32_t> chat = fake.Finish(Counting(0, 250), 0)->tokens;
  EXPECT_TRUE(
      Throws<Error>([&] { SaveFrom(fake, chat, [&] { fake.engine.Stop(); }); }, ErrorCode::kCancelled, "cancelled"));
}

TEST(ConversationWriter, WritesNoHeaderThatWouldBeRefused) {
  const ScratchFolder folder;
  EXPECT_ERROR(ConversationWriter(folder / "chat", Json::Array(1 << 21), nullptr, 0), kLimit, "2,097,152 values");
  EXPECT_TRUE(ListFolder(folder.path()).empty());
}

// A template whose newest messages cost the most defeats every estimate.
TEST(DropOldest, RendersOnlyAFewTimesHoweverLongTheChat) {
  const auto tokenizer = Tokenizer::FromJson(
      Json::Parse(R"({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}})", "The tokenizer"), {}, {});
  Json::Array messages;
  for (int i = 0; i < 2001; ++i) {
    messages.emplace_back(Json::Object{{"role", i % 2 == 0 ? "user" : "assistant"}, {"content", "aaaa"}});
  }
  for (const auto& [surcharge, renderings] : {std::pair<size_t, int>(0, 3), {900, 5}}) {
    int count = 0;
    const auto render = [&, extra = surcharge](const Json& body) {
      ++count;
      const size_t size = body.Find("messages")->AsArray("").size();
      return ReadyPrompt{std::vector<int32_t>(size > 1 && extra > 0 ? extra + size / 16 : 8 * size)};
    };
    EXPECT_LE(DropOldest(Json::Object{{"messages", messages}}, {1000}, *tokenizer, render).ids.size(), 750U);
    EXPECT_LE(count, renderings);
  }
}

}  // namespace
}  // namespace lodger::testing
