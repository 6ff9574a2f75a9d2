// Memory runs out at one allocation after another, on whichever thread makes it. tests/faults is far more thorough, but
// cannot run under a sanitizer.
#include <atomic>
#include <cstdlib>
#include <new>

#include "runtime/fake_executable.h"
#include "runtime/model.h"
#include "runtime/model_parts.h"
#include "support/tiny_model.h"

namespace {

// Allocations fail while this is from 1 - failures_in_a_row to 0.
std::atomic<int64_t> allocations_left{-1};
std::atomic<int64_t> failures_in_a_row{0};
std::atomic<int64_t> live_allocations{0};

void* Allocate(size_t size) noexcept {
  const int64_t left = allocations_left--;
  if (left <= 0 && left > -failures_in_a_row) return nullptr;
  ++live_allocations;
  return std::malloc(size == 0 ? 1 : size);
}

}  // namespace

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return Allocate(size); }
void* operator new(size_t size) {
  if (void* memory = Allocate(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept {
  if (memory != nullptr) --live_allocations;
  std::free(memory);
}
void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }

namespace lodger {
namespace {

std::string LoadAndChat(const std::string& path, const Json& options, const Json& request) {
  const auto model = std::make_shared<Model>(path, options);
  Model::Call(*model)->Load();
  std::string text;
  for (int turn = 0; turn < 2; ++turn) {
    Stream stream(model, Task::kGenerate, request);
    for (bool finished = false; !finished;) {
      finished = stream.Next(-1, [&](const Json& event) { text += event.Find("text")->AsString(""); });
    }
  }
  return text;
}

TEST(OutOfMemory, AtAnyStepIsThatErrorOrTheRightReplyAndLeaksNothing) {
  constexpr int64_t kPlenty = int64_t{1} << 40;
  constexpr int64_t kRounds = 150;
  const testing::ScratchFolder folder;
  const std::string path = testing::WriteTinyModel(folder);
  const Json options = Json::Object{{"cache_dir", folder / "cache"}, {"threads", 2}};
  const Json request = Json::Parse(R"({"messages": [{"role": "user", "content": "Where is the rain?"}], "seed": 1,
      "max_tokens": 6, "stop": "never", "top_logprobs": 2, "top_p": 0.9, "repeat_penalty": 1.1})",
                                   "The request");
  const std::string expected = LoadAndChat(path, options, request);
  allocations_left = kPlenty;
  LoadAndChat(path, options, request);
  const int64_t allocations = kPlenty - allocations_left;

  int failed = 0;
  for (int64_t round = 0; round < kRounds; ++round) {
    if (round % 3 == 0) std::filesystem::remove_all(folder / "cache");
    const int64_t live = live_allocations;
    bool right = false;
    allocations_left = allocations * round / kRounds;
    failures_in_a_row = round % 2 == 0 ? 1 : kPlenty;
    try {
      right = LoadAndChat(path, options, request) == expected;
    } catch (...) {
      right = Failure::Current().code == ErrorCode::kOutOfMemory;
      ++failed;
    }
    failures_in_a_row = 0;
    ASSERT_EQ(live_allocations, live) << round;
    ASSERT_TRUE(right) << round;
  }
  EXPECT_GT(failed, kRounds / 2);
}

TEST(OutOfMemory, AtEachAllocationLeavesEveryKindOfStateFitForUse) {
  Plan plan = testing::FakePlan(testing::kEveryKind);
  plan.long_after = 170;
  // The second parts from the first where that has no checkpoint, and crosses the length at which RoPE changes.
  const std::vector<int32_t> first = testing::Counting(0, 160);
  const std::vector<int32_t> second = testing::Joined(testing::Counting(0, 90), testing::Counting(500, 79));
  int failed = 0;
  for (int64_t fail_at = 0, left = -1; left < 0; ++fail_at) {
    testing::FakeEngine fake(plan);
    const std::array jobs = {fake.MakeJob(first, 3), fake.MakeJob(first, 3), fake.MakeJob(second, 4)};
    allocations_left = fail_at;
    failures_in_a_row = 2;  // the engine tries once more
    for (const auto& job : jobs) {
      try {
        fake.engine.Submit(job);
      } catch (const std::bad_alloc&) {
        continue;
      }
      failed += job->Wait() != 0 ? 1 : 0;
    }
    failures_in_a_row = 0;
    left = allocations_left;
    ASSERT_EQ(fake.Submit(second, 4)->Wait(), 0) << fail_at;
    ASSERT_EQ(fake.Submit(first, 3)->Wait(), 0) << fail_at;
    fake.engine.Trim();
    ASSERT_EQ(fake.record.Blocks(), 0U) << fail_at;
  }
  EXPECT_GT(failed, 20);
}

}  // namespace
}  // namespace lodger
