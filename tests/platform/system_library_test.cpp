#include "platform/system_library.h"

#include <dlfcn.h>

#include "support/testing.h"

namespace lodger {
namespace {

TEST(SystemLibrary, FindsAFunctionOrGivesNull) {
  std::string reason;
  const auto library = SystemLibrary::Open({.posix = "libm.so.6"}, reason);
  ASSERT_TRUE(library) << reason;
  EXPECT_EQ(library->Find<double (*)(double)>("floor")(2.5), 2);
  EXPECT_EQ(library->Find<void (*)()>("no_such_function"), nullptr);
  EXPECT_EQ(dlerror(), nullptr);
}

TEST(SystemLibrary, SaysWhyItCannotBeOpened) {
  std::string reason;
  EXPECT_FALSE(SystemLibrary::Open({.posix = "libabsent.so.1"}, reason));
  EXPECT_EQ(reason, "libabsent.so.1: cannot open shared object file: No such file or directory");
  EXPECT_FALSE(SystemLibrary::Open({.windows = "kernel32.dll"}, reason));
  EXPECT_EQ(reason, "this system has no such library");
}

}  // namespace
}  // namespace lodger
