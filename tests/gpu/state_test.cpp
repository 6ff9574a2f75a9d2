// Blocks of state: copied, read and written, grown, and left whole by a stop or a failure.
#include "backend/reference/reference.h"
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

constexpr std::array kKinds = {StateKind::kFull, StateKind::kWindow, StateKind::kRecurrent};

// Two layers of each kind of block, so that a wrong place within a block shows.
Sketch Remembering() {
  return Sketch([](Sketch& s) {
    Value x = s.Input(32);
    for (const int window : {0, 70, 0, 20}) {
      x += s.Input(32).Attend(s.Input(32).Remember(s.Input(32), {1, 32, window}), {1, 0.5F});
    }
    x += s.top().Convolve(x, s.Matrix("conv", 32, 4), 4);
    return x + s.top().DeltaScan(s.Input(48), s.Input(1), s.Input(1), s.Holding("rates", 1, {-0.01F}) + ".weight",
                                 s.Vector("step", 1), {1, 1, 8, 32});
  });
}

class State : public OnDeviceWith<KvType> {
 protected:
  Plan PlanOn(const Backend& backend) const {
    return PlanFor(model_, backend, {.kv = GetParam(), .context = 256, .max_tokens = 96, .max_outputs = 16});
  }
  // How the sequence goes on when nothing befalls it.
  Floats Undisturbed() {
    Runner runner(PlanOn(*Gpu()), *Gpu());
    Begin(runner);
    return Play(runner, rest_);
  }
  static void Begin(Runner& runner, unsigned seed = 1) { Play(runner, {{{{0, 75, 0}}}}, seed); }

  const Sketch model_ = Remembering();
  const Trial rest_ = {Chunks({1, 3})};
};

TEST_P(State, ForksAndLeavesItsSourceAsItWas) {
  const Trial after = {{{{1, 2}}, {{0, 1}, {2, 12}}, {{1, 1}}, {{0, 1}}}};
  const auto play = [&](const Backend& backend) {
    Runner runner(PlanOn(backend), backend);
    Begin(runner);
    runner.Fork(0, 1, 75);
    runner.Fork(0, 2, 75);
    return Play(runner, after);
  };
  EXPECT_TRUE(EachRowIsWithin(kFloatsOnly, play(*Gpu()), play(*MakeReferenceBackend()), after));
}

TEST_P(State, MovesToAnotherExecutable) {
  Runner from(PlanOn(*Gpu()), *Gpu());
  Runner to(PlanOn(*Gpu()), *Gpu());
  Begin(from);
  Begin(to, 2);
  ASSERT_EQ(from.executable().StateLayout(), to.executable().StateLayout());
  EXPECT_NE(from.executable().StateLayout(), Runner(PlanOn(*Cpu()), *Cpu()).executable().StateLayout());
  for (const StateKind kind : kKinds) {
    std::vector<std::byte> bytes(from.executable().BlockBytes(kind));
    for (int32_t block = 0; block < from.blocks(kind); ++block) {
      from.executable().ReadBlock(kind, block, bytes);
      to.executable().WriteBlock(kind, block, bytes);
    }
  }
  EXPECT_TRUE(SameBits(Play(to, rest_), Undisturbed()));
}

// What is saved must hold nothing of another sequence, or of the memory's earlier life.
TEST_P(State, HoldsOnlyItsOwnTokensOnceLaterPositionsAreErased) {
  const auto saved = [&](std::byte earlier) {
    Runner runner(PlanOn(*Gpu()), *Gpu());
    Executable& executable = runner.executable();
    const Tokens tokens = RandomTokens(11);
    const std::vector<lodger::Run> runs = runner.Prepare({{0, tokens, 1}});
    for (const StateKind kind : kKinds)
      executable.WriteBlock(kind, 0, std::vector(executable.BlockBytes(kind), earlier));
    EXPECT_TRUE(executable.Execute(runs, {}));
    std::vector<std::vector<std::byte>> blocks;
    for (const StateKind kind : kKinds) {
      executable.ReadBlock(kind, 0, blocks.emplace_back(executable.BlockBytes(kind)));
      if (kind != StateKind::kRecurrent) executable.ErasePositions(kind, 11, blocks.back());
      EXPECT_NE(blocks.back(), std::vector<std::byte>(blocks.back().size()));
    }
    return blocks;
  };
  EXPECT_TRUE(saved(std::byte{0x11}) == saved(std::byte{0x22}));
}

TEST_P(State, SurvivesGrowthAndTheFreeingOfOthers) {
  Runner runner(PlanOn(*Gpu()), *Gpu());
  Begin(runner);
  Floats got = Play(runner, {Chunks({1})});
  const uint64_t before = watch_.device_bytes;
  for (const StateKind kind : kKinds) {
    for (int32_t block = runner.blocks(kind); block < 150; ++block) runner.executable().AllocateBlock(kind, block);
    for (int32_t block = runner.blocks(kind); block < 150; block += 2) runner.executable().FreeBlock(kind, block);
  }
  EXPECT_GT(watch_.device_bytes, before);
  runner.executable().Trim();
  const Floats later = Play(runner, {Chunks({3})}, 2);
  got.insert(got.end(), later.begin(), later.end());
  EXPECT_TRUE(SameBits(got, Undisturbed()));
}

TEST_P(State, IsRefusedPastTheSizeOfABufferAndStaysWhole) {
  const Floats wanted = Undisturbed();
  info_.max_buffer_bytes = 1 << 21;
  Runner runner(PlanOn(*Gpu()), *Gpu());
  Begin(runner);
  const int32_t most = gpu::FootprintOf(runner.plan(), info_).max_blocks[static_cast<size_t>(StateKind::kFull)];
  for (int32_t block = runner.blocks(StateKind::kFull); block < most; ++block) {
    runner.executable().AllocateBlock(StateKind::kFull, block);
  }
  EXPECT_ERROR(runner.executable().AllocateBlock(StateKind::kFull, most), kOutOfMemory, "");
  EXPECT_TRUE(SameBits(Play(runner, rest_), wanted));
}

TEST_P(State, IsLeftWholeByAStop) {
  const Tokens tokens = RandomTokens(12);
  const auto output_after = [&](bool stopped) {
    Runner runner(PlanOn(*Gpu()), *Gpu());
    Begin(runner);
    runner.Fork(0, 1, 75);
    const std::vector<lodger::Run> runs = runner.Prepare({{1, tokens, 1}});
    const std::atomic<bool> stop = true;
    EXPECT_TRUE(!stopped || !runner.executable().Execute(runs, {.stop = &stop}));
    EXPECT_TRUE(runner.executable().Execute(runs, {}));
    return runner.Outputs(0, 1);
  };
  EXPECT_TRUE(SameBits(output_after(true), output_after(false)));
}

INSTANTIATE_TEST_SUITE_P(, State, ::testing::Values(KvType::kF16, KvType::kQ8_0),
                         [](const auto& test) { return std::string(FormatOf(StorageOf(test.param)).name); });

class Failures : public OnDevice {
 protected:
  // Everything that an executable can be asked. `attempt` runs each request.
  Floats Life(const std::function<void(const std::function<void()>&)>& attempt) {
    const std::unique_ptr<Backend> backend = Gpu();
    const Plan plan = PlanFor(model_, *backend, {.context = 256, .max_tokens = 16, .max_outputs = 4});
    Progress progress;
    std::unique_ptr<Executable> executable;
    attempt([&] { executable = backend->Compile(plan, progress); });
    const Tokens tokens = {1, 2};
    const Tokens pages = {0};
    const auto execute = [&](int32_t position) {
      const lodger::Run run = {std::span(tokens).subspan(position, 1), position, pages, 1};
      attempt([&] { executable->Execute({&run, 1}, {.best = position}); });
    };
    attempt([&] { executable->AllocateBlock(StateKind::kFull, 0); });
    execute(0);
    for (int32_t block = 1; block < 20; ++block) attempt([&] { executable->AllocateBlock(StateKind::kFull, block); });
    std::vector<std::byte> bytes(executable->BlockBytes(StateKind::kFull));
    attempt([&] { executable->CopyBlock(StateKind::kFull, 0, 19); });
    attempt([&] { executable->ReadBlock(StateKind::kFull, 19, bytes); });
    attempt([&] { executable->WriteBlock(StateKind::kFull, 0, bytes); });
    executable->Trim();
    execute(1);
    Floats output;
    attempt([&] { output.assign(executable->Output(0).begin(), executable->Output(0).end()); });
    return output;
  }
  static void Once(const std::function<void()>& request) { request(); }

  // Makes the hook throw at its `nth` call, from 0, and if `sticky` at all later ones.
  static void FailAt(std::function<void()>& hook, uint64_t nth, ErrorCode code, bool sticky) {
    hook = [=, calls = uint64_t{0}]() mutable {
      if (const uint64_t call = calls++; call == nth || (sticky && call > nth)) Fail(code, "Injected.");
    };
  }

  const Sketch model_{[](Sketch& s) {
    return s.Linear(s.Input(32).Attend(s.Input(32).Remember(s.Input(32), {1, 32}), {1, 1}), "w", 100);
  }};
};

TEST_F(Failures, RunningOutOfMemoryAnywhereLeavesTheRequestFitToRepeat) {
  const Floats wanted = Life(Once);
  for (uint64_t nth = 0, count = watch_.counts.allocations; nth < count; ++nth) {
    FailAt(watch_.before_making, nth, ErrorCode::kOutOfMemory, false);
    const auto twice = [](const std::function<void()>& request) {
      try {
        request();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kOutOfMemory) throw;
        request();
      }
    };
    EXPECT_TRUE(SameBits(Life(twice), wanted)) << "allocation " << nth;
    ASSERT_EQ(watch_.live_objects, 0) << "allocation " << nth;
  }
}

TEST_F(Failures, LosingTheDeviceAnywhereIsAnErrorAndLeavesNothing) {
  Life(Once);
  for (uint64_t nth = 0, count = watch_.counts.submissions; nth < count; ++nth) {
    FailAt(watch_.before_submitting, nth, ErrorCode::kDevice, true);
    EXPECT_ERROR(Life(Once), kDevice, "Injected") << "submission " << nth;
    ASSERT_EQ(watch_.live_objects, 0) << "submission " << nth;
  }
}

}  // namespace
}  // namespace lodger::testing
