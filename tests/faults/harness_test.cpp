// The sweeps prove something only if no call escapes them, and if they notice what they look for.
#include <fnmatch.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "faults/scenarios.h"

namespace lodger::faults {
namespace {

bool NeedsNoFault(const char* import) {
  constexpr auto kPatterns = std::to_array<const char*>({
      // They cannot fail.
      "mem[cmrs]*",
      "bcmp",
      "str*",
      "*printf*",
      "sqrt*",
      "fmod",
      "round",
      "ceil*",
      "floor*",
      "trunc*",
      "fe[gs]etenv",
      "clock_gettime",
      "time",
      "localtime_r",
      "localeconv",
      "gettext",
      "getenv",
      "getpid",
      "getauxval",
      "uname",
      "sysconf",
      "get_nprocs",
      "gnu_get_libc_version",
      "pthread_cond_*",
      "pthread_mutex_*",
      "pthread_once",
      // They are advice to the scheduler.
      "sched_*",
      // The compiler and its runtime use them, some on the way to an abort.
      "_ITM_*",
      "__cxa_*",
      "__gmon_start__",
      "__errno_location",
      "__libc_single_threaded",
      "__pthread_key_create",
      "__tls_get_addr",
      "__mem*_chk",
      "__stack_chk_*",
      "__isoc23_str*",
      "__assert_fail",
      "_dl_find_object",
      "dl_iterate_phdr",
      "secure_getenv",
      "abort",
      "fputc",
      "fputs",
      "fwrite",
      "stderr",
      // They open GPU drivers, whose failures tests/vulkan and tests/cuda bring about.
      "dlopen",
      "dlsym",
      "dlclose",
      "dlerror",
  });
  return std::ranges::any_of(kPatterns, [&](const char* pattern) { return fnmatch(pattern, import, 0) == 0; });
}

const void* FileDefining(const void* symbol) {
  Dl_info place{};
  dladdr(symbol, &place);
  return place.dli_fbase;
}

TEST(Harness, InterposesEveryImportOfTheLibraryThatCanFail) {
  // NOLINTNEXTLINE(bugprone-command-processor)
  FILE* imports = popen(Concat("nm -D --undefined-only -P '", LibraryPath(), "'").c_str(), "r");
  ASSERT_NE(imports, nullptr);
  int interposed = 0;
  for (std::array<char, 500> line{}; std::fgets(line.data(), line.size(), imports) != nullptr;) {
    const std::string name(line.data(), std::strcspn(line.data(), "@ "));
    const bool is_ours = FileDefining(dlsym(RTLD_DEFAULT, name.c_str())) == FileDefining(reinterpret_cast<void*>(&Arm));
    interposed += is_ours ? 1 : 0;
    EXPECT_TRUE(is_ours || NeedsNoFault(name.c_str())) << "Add " << name << " to interposer.cpp, or to the list above.";
  }
  EXPECT_EQ(pclose(imports), 0);
  EXPECT_GT(interposed, 20);
}

TEST(Harness, NoticesALeakACrashAWrongResultAndALeftover) {
  const auto complaint = [](const std::function<std::string(const std::string& folder)>& misbehave) {
    constexpr std::string_view kRequest =
        R"({"messages": [{"role": "user", "content": ""}], "chat_template": "{{ messages | length }}"})";
    return std::string(SurvivesFaults({}, [&](Trial& trial, const std::string& folder) {
                         trial.Exposed([&] {
                           trial.Fetch([&](lodger_buffer** out) {
                             return LODGER(render_prompt)(0, kRequest.data(), kRequest.size(), out);
                           });
                         });
                         return trial.refused() ? misbehave(folder) : "";
                       }).message());
  };
  const auto leak = [](const std::string& /*folder*/) { return LODGER(model_load)(0) != nullptr ? "" : "no error"; };
  const auto litter = [](const std::string& folder) { return std::ofstream(folder + "/a.partial") ? "" : "no file"; };
  const auto die = [](const std::string& /*folder*/) { return std::to_string(raise(SIGKILL)); };
  EXPECT_NE(complaint(leak).find("allocations"), std::string::npos);
  EXPECT_NE(complaint(litter).find("temporary file"), std::string::npos);
  EXPECT_NE(complaint(die).find("Killed"), std::string::npos);
  EXPECT_NE(complaint([](const std::string& folder) { return folder; }).find("same result"), std::string::npos);
}

}  // namespace
}  // namespace lodger::faults
