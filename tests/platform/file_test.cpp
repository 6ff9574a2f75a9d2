#include "platform/file.h"

#include <sys/stat.h>

#include "support/testing.h"

namespace lodger {
namespace {

using testing::ScratchFolder;

TEST(AtomicFile, AppearsWholeOrNotAtAll) {
  const ScratchFolder folder;
  const std::string path = folder.Write("file", "old");
  for (const bool commit : {false, true}) {
    {
      AtomicFile file(path);
      file.Append(std::as_bytes(std::span(std::string_view("new"))));
      EXPECT_EQ(ReadFile(path, 3), "old");
      if (commit) file.Commit();
    }
    EXPECT_EQ(ReadFile(path, 3), commit ? "new" : "old");
    EXPECT_EQ(ListFolder(folder.path()), std::vector<std::string>{"file"});
  }
}

TEST(AtomicFile, LeavesAReadOnlyFileAsItIs) {
  const ScratchFolder folder;
  const std::string path = folder.Write("file", "old");
  ASSERT_EQ(chmod(path.c_str(), 0444), 0);
  for (const auto kind : {AtomicFile::Kind::kOrdinary, AtomicFile::Kind::kPersonal}) {
    EXPECT_ERROR(AtomicFile(path, kind).Commit(), kIo, "read-only");
  }
  EXPECT_EQ(ReadFile(path, 3), "old");
  EXPECT_EQ(ListFolder(folder.path()), std::vector<std::string>{"file"});
}

TEST(Files, NameThePathAndTheCause) {
  const ScratchFolder folder;
  EXPECT_ERROR(MappedFile(folder / "absent"), kNotFound, folder / "absent");
  EXPECT_ERROR(AtomicFile(folder / "absent/file"), kNotFound, folder / "absent/file");
  EXPECT_ERROR(MappedFile(folder.path()), kIo, "not a regular file");
  EXPECT_ERROR(ReadFile(folder.Write("four", "1234"), 3), kLimit, "limit of 3 bytes");
  EXPECT_ERROR(ReadFile(folder / std::string_view("four\0x", 6), 9), kInvalidArgument, "NUL");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_ERROR(MappedFile(folder / "pipe"), kIo, "not a regular file");
}

TEST(MappedFile, StillReadsAfterEvictionAndMayBeEmpty) {
  const ScratchFolder folder;
  const MappedFile file(folder.Write("file", std::string(100'000, 'x')));
  file.Evict(file.bytes().subspan(5000));
  EXPECT_EQ(file.bytes()[99'999], std::byte{'x'});
  EXPECT_TRUE(MappedFile(folder.Write("empty", "")).bytes().empty());
}

}  // namespace
}  // namespace lodger
