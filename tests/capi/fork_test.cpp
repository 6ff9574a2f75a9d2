// What a forked child can do.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "capi/client.h"

namespace lodger::testing {
namespace {

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr bool kRuntimeSurvivesFork = false;  // a sanitizer's own locks may be held at the fork
#else
constexpr bool kRuntimeSurvivesFork = true;
#endif

TEST(Fork, TheParentsHandlesAreRefusedAndNewModelsWork) {
  if (!kRuntimeSurvivesFork) GTEST_SKIP();
  const ScratchFolder folder;
  const std::string path = WriteTinyModel(folder, {.context = 200000});
  const Model model = Open(path, R"("context": 200000)");
  const Reply expected = Complete(model);
  const Stream stream = model.Generate(RequestWith(R"("max_tokens": null)"));
  std::atomic<bool> done = false;
  std::thread holding_the_table([&] {
    while (!done) model.Progress();
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const Model own = Open(path);
      EXPECT_REFUSED(model.Close(), INVALID_HANDLE, "forked");
      EXPECT_REFUSED(stream.Next(), INVALID_HANDLE, "forked");
      EXPECT_TRUE(Complete(own).SameAs(expected));
      _exit(::testing::Test::HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << round;
    if (status != 0) break;
  }
  done = true;
  holding_the_table.join();
  EXPECT_TRUE(Complete(model).SameAs(expected));
}

}  // namespace
}  // namespace lodger::testing
