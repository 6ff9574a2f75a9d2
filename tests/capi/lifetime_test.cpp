// Handles, and the orders in which models and streams can end.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <thread>

#include "capi/client.h"

namespace lodger::testing {
namespace {

using std::chrono::milliseconds;

// Would take far longer than any test.
constexpr std::string_view kEndless = R"("max_tokens": null)";

int32_t CodeOf(lodger_error* error) {
  const int32_t code = lodger_error_code(error);
  lodger_error_free(error);
  return code;
}

// The CPU time that the whole process uses while this thread sleeps for 50 ms, once it has settled.
double BusyMs() {
  double busy = 0;
  // The step that was under way has to end first, and under an emulator one step takes many seconds.
  const int attempts = std::getenv("LODGER_TEST_EMULATED") != nullptr ? 2000 : 20;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(milliseconds(50));
    busy = 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    if (busy < 2) break;
  }
  return busy;
}

class Lifetime : public ::testing::Test {
 protected:
  ScratchFolder folder;
  std::string path = WriteTinyModel(folder, {.context = 200000});
  Model OpenLong() const { return Open(path, R"("context": 200000)"); }
};

#ifdef __linux__
struct Holdings {
  size_t threads = 0;
  size_t descriptors = 0;
  size_t file_mappings = 0;  // of the model and of its cache
  uint64_t mapped_bytes = 0;

  static Holdings Now(const std::string& folder) {
    const auto count = [](const char* name) { return std::distance(std::filesystem::directory_iterator(name), {}); };
    Holdings now;
    now.threads = count("/proc/self/task");
    now.descriptors = count("/proc/self/fd");
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      now.file_mappings += line.find(folder) != std::string::npos ? 1 : 0;
      now.mapped_bytes += std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
    }
    return now;
  }

  // A joined thread stays listed for a moment.
  static Holdings Settled(const std::string& folder, size_t threads) {
    for (int i = 0; i < 1000 && Now(folder).threads > threads; ++i) std::this_thread::sleep_for(milliseconds(1));
    return Now(folder);
  }
};

// Ends a model and two streams in one of the 24 orders of: close, release the model, release each stream.
void RunRound(const std::string& path, const std::string& options, int round, const Reply& expected) {
  std::optional<Model> model(std::in_place, path, options);
  if (round % 5 != 0) model->Load();
  std::optional<Stream> brief = model->Generate(RequestWith(R"("max_tokens": 8)"));
  std::optional<Stream> endless = model->Generate(RequestWith(kEndless));
  if (round / 24 % 2 == 0) endless->Next();

  std::array<int, 4> order = {0, 1, 2, 3};
  for (int i = 0; i < round % 24; ++i) std::next_permutation(order.begin(), order.end());
  const lodger_model handle = model->handle();
  bool closed = false;
  for (const int action : order) {
    if (action == 0) {
      EXPECT_EQ(CodeOf(lodger_model_close(handle)), model ? 0 : LODGER_ERROR_INVALID_HANDLE);
      closed = model.has_value();
    }
    if (action == 1) model.reset();
    if (action == 2 && closed) {
      EXPECT_REFUSED(brief->Next(), CLOSED, "closed");
    } else if (action == 2 && round / 48 % 2 == 0) {
      EXPECT_TRUE(Read(*brief).SameAs(expected)) << round;
    }
    if (action == 2) brief.reset();
    if (action == 3) endless.reset();
  }
}

TEST_F(Lifetime, TwoHundredRoundsInEveryOrderLeaveNothingBehind) {
  const std::string options = Json(Json::Object{{"cache_dir", folder / "cache"}, {"threads", 2}}).Dump();
  std::thread([] {}).join();  // a sanitizer may start a thread of its own with the first one
  std::this_thread::sleep_for(milliseconds(20));
  const Holdings before = Holdings::Now(folder.path());
  const Reply expected = Complete(Model(path, options), R"("max_tokens": 8)");
  std::vector<uint64_t> mapped_bytes;
  for (int round = 0; round < 200; ++round) {
    RunRound(path, options, round, expected);
    const Holdings after = Holdings::Settled(folder.path(), before.threads);
    ASSERT_EQ(after.threads, before.threads) << round;
    ASSERT_EQ(after.descriptors, before.descriptors) << round;
    ASSERT_EQ(after.file_mappings, 0U) << round;
    mapped_bytes.push_back(after.mapped_bytes);
  }
  // The C library keeps some stacks and heaps for later threads, but a leak would grow round after round.
  int grew = 0;
  for (size_t i = 1; i < mapped_bytes.size(); ++i) grew += mapped_bytes[i] > mapped_bytes[i - 1] ? 1 : 0;
  EXPECT_LT(grew, 40);
}

TEST_F(Lifetime, CloseFreesEverythingWhileHandlesRemain) {
  const Holdings before = Holdings::Now(folder.path());
  const Model model = OpenLong();
  const Stream stream = model.Generate(RequestWith(kEndless));
  stream.Next();
  EXPECT_GT(Holdings::Now(folder.path()).threads, before.threads);
  EXPECT_GT(Holdings::Now(folder.path()).file_mappings, 0U);
  model.Close();
  const Holdings after = Holdings::Settled(folder.path(), before.threads);
  EXPECT_LE(after.threads, before.threads);
  EXPECT_EQ(after.file_mappings, 0U);
  EXPECT_REFUSED(stream.Next(), CLOSED, "closed");
  EXPECT_REFUSED(stream.Cancel(), CLOSED, "closed");
  EXPECT_REFUSED(model.Load(), CLOSED, "closed");
  EXPECT_REFUSED(model.Tokenize("x"), CLOSED, "closed");
  EXPECT_NO_THROW(model.Close());
}

TEST_F(Lifetime, AFailedLoadLeavesNothingAndFailsTheSameWayAgain) {
  const Holdings before = Holdings::Now(folder.path());
  {
    GgufBuilder file = BuildTinyModel();
    file.SetFloats("output_norm.weight", {63}, std::vector<float>(63));
    const Model model = Open(folder.Write("bad.gguf", file.Bytes()));
    for (int i = 0; i < 2; ++i) EXPECT_REFUSED(model.Load(), BAD_MODEL, "output_norm");
    EXPECT_LE(Holdings::Settled(folder.path(), before.threads).threads, before.threads);
  }
  EXPECT_EQ(Holdings::Now(folder.path()).file_mappings, 0U);
  EXPECT_EQ(Complete(Open(path)).tokens.size(), 40U);
}
#endif

TEST_F(Lifetime, CloseEndsTheCallsOfOtherThreads) {
  const std::vector<std::function<void(const Model&)>> calls = {
      [](const Model& model) { Complete(model, kEndless); },
      [](const Model& model) { model.Logits(std::vector<int32_t>(200000), 199999); },
      [](const Model& model) { model.Bench(R"({"generate": 100000, "repeat": 1000})"); },
      [](const Model& model) {
        while (true) model.Load(), model.Describe();
      },
  };
  for (int round = 0; round < 12; ++round) {
    const Model model = OpenLong();
    std::vector<std::thread> threads;
    threads.reserve(calls.size() + 1);
    for (size_t i = 0; i < calls.size(); ++i) {
      threads.emplace_back([&, i] {
        try {
          calls[(i + round) % calls.size()](model);
          ADD_FAILURE() << "the call ran to its end";
        } catch (const v1::Error& error) {
          EXPECT_TRUE(error.code() == LODGER_ERROR_CLOSED || error.code() == LODGER_ERROR_CANCELLED) << error.what();
        }
      });
    }
    std::this_thread::sleep_for(std::chrono::microseconds(round * round * 200));
    threads.emplace_back([&] { model.Close(); });
    model.Close();
    for (std::thread& thread : threads) thread.join();
  }
}

TEST_F(Lifetime, CancelKeepsWhatWasGeneratedAndStopsTheWork) {
  const Model model = OpenLong();
  const Stream decoding = model.Generate(RequestWith(kEndless));
  const size_t first = Parsed(*decoding.Next().event).Find("tokens")->AsArray("").size();
  const Stream reading = model.Generate(RequestWith(Concat(R"("prompt": ")", std::string(150000, 'x'), '"')));
  const Stream::Update nothing_yet = reading.Next(5);
  EXPECT_FALSE(nothing_yet.event || nothing_yet.finished);

  decoding.Cancel();
  reading.Cancel();
  const Reply rest = Read(decoding);
  EXPECT_EQ(rest.reason(), "cancelled");
  const Reply unstarted = Read(reading);
  EXPECT_EQ(unstarted.reason(), "cancelled");
  EXPECT_TRUE(unstarted.tokens.empty());
  const Stream::Update after = decoding.Next();
  EXPECT_TRUE(!after.event && after.finished);
  EXPECT_LT(BusyMs(), 2);

  const Reply whole = Complete(model, Concat(R"("max_tokens": )", first + rest.tokens.size()));
  EXPECT_GT(whole.cached(), 0);
  EXPECT_TRUE(std::equal(rest.tokens.rbegin(), rest.tokens.rend(), whole.tokens.rbegin()));
}

TEST_F(Lifetime, ReleasingAStreamStopsItsWorkAndWakesItsReader) {
  const Model model = OpenLong();
  const Stream stream = model.Generate(RequestWith(Concat(R"("prompt": ")", std::string(150000, 'x'), '"')));
  std::thread reader([&] {
    try {
      EXPECT_EQ(Read(stream).reason(), "cancelled");
    } catch (const v1::Error& error) {
      EXPECT_EQ(error.code(), LODGER_ERROR_INVALID_HANDLE);  // the release came first
    }
  });
  std::this_thread::sleep_for(milliseconds(10));
  EXPECT_EQ(CodeOf(lodger_stream_release(stream.handle())), 0);
  reader.join();
  EXPECT_LT(BusyMs(), 2);
}

TEST_F(Lifetime, AStaleMadeUpOrMistakenHandleIsAnError) {
  const lodger_model stale = Open(path).handle();
  const Model model = Open(path);
  const Stream stream = model.Generate(RequestWith(""));
  EXPECT_NE(model.handle(), stale);
  for (const uint64_t handle : {uint64_t{0}, uint64_t{1}, ~uint64_t{0}, stale, stream.handle()}) {
    EXPECT_EQ(CodeOf(lodger_model_load(handle)), LODGER_ERROR_INVALID_HANDLE);
    EXPECT_EQ(CodeOf(lodger_model_release(handle)), LODGER_ERROR_INVALID_HANDLE);
  }
  EXPECT_EQ(CodeOf(lodger_stream_release(model.handle())), LODGER_ERROR_INVALID_HANDLE);
  EXPECT_EQ(Read(stream).tokens.size(), 40U);
}

TEST_F(Lifetime, NullArgumentsAreErrorsAndOutParametersAreZeroed) {
  const Model model = Open(path);
  const Stream stream = model.Generate(RequestWith(""));
  lodger_model opened = 5;
  auto* buffer = reinterpret_cast<lodger_buffer*>(&opened);
  int32_t finished = 1;
  for (lodger_error* error : {
           lodger_model_open(nullptr, 4, nullptr, 0, &opened),
           lodger_model_open(path.data(), path.size(), nullptr, 2, &opened),
           lodger_model_open(path.data(), path.size(), nullptr, 0, nullptr),
           lodger_model_progress(model.handle(), nullptr),
           lodger_model_describe(model.handle(), nullptr, 0, nullptr),
           lodger_tokenize(model.handle(), nullptr, 1, 0, &buffer),
           lodger_tokenize(model.handle(), "x", 1, 4, &buffer),
           lodger_detokenize(model.handle(), nullptr, 1, 0, &buffer),
           lodger_render_prompt(0, nullptr, 0, &buffer),
           lodger_generate(model.handle(), "{}", 2, nullptr),
           lodger_embed(model.handle(), nullptr, 2, &opened),
           lodger_rerank(model.handle(), "{}", 2, nullptr),
           lodger_stream_values(stream.handle(), nullptr),
           lodger_stream_next(stream.handle(), 0, nullptr, &finished),
           lodger_stream_next(stream.handle(), 0, &buffer, nullptr),
           lodger_logits(model.handle(), nullptr, 0, 0, &buffer),
           lodger_bench(model.handle(), nullptr, 0, nullptr),
           lodger_model_save(model.handle(), nullptr, 0),
       }) {
    EXPECT_EQ(CodeOf(error), LODGER_ERROR_INVALID_ARGUMENT);
  }
  EXPECT_TRUE(opened == 0 && buffer == nullptr && finished == 0);
  EXPECT_EQ(CodeOf(lodger_tokenize(model.handle(), "x", ~uint64_t{0}, 0, &buffer)), LODGER_ERROR_LIMIT);
  EXPECT_STREQ(lodger_error_message(nullptr), "");
  EXPECT_EQ(lodger_buffer_size(nullptr), 0U);
  EXPECT_TRUE(model.Tokenize({}).empty());
}

TEST(LifetimeDeathTest, TheProcessExitsCleanlyWhileAModelGenerates) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_generating = [] {
    std::optional<ScratchFolder> folder(std::in_place);
    const Model model = Open(WriteTinyModel(*folder, {.context = 8192}));
    const Stream stream = model.Generate(RequestWith(kEndless));
    stream.Next();
    folder.reset();
    std::exit(0);
  };
  EXPECT_EXIT(exit_while_generating(), ::testing::ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace lodger::testing
