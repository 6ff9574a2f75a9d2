// Models that are a part of a file which the host has open.
#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "capi/client.h"

namespace lodger::testing {
namespace {

class Descriptor : public ::testing::Test {
 protected:
  int OpenFile(const std::string& bytes, int flags = O_RDONLY) {
    return opened.emplace_back(open(folder.Write(Concat("archive", opened.size()), bytes).c_str(), flags));
  }
  std::string Bytes(const TinyModelOptions& shape = {}) const {
    std::ifstream file(WriteTinyModel(folder, shape), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  void TearDown() override {
    for (const int descriptor : opened) close(descriptor);
  }

  ScratchFolder folder;
  std::vector<int> opened;
  std::string options = Json(Json::Object{{"cache_dir", folder / "cache"}}).Dump();
};

TEST_F(Descriptor, GivesThePathsReplyAtAnyAlignmentAndIsNeitherKeptNorMoved) {
  for (const bool half : {false, true}) {
    const std::string bytes = Bytes({.half = half});
    const Reply expected = Complete(Open(WriteTinyModel(folder, {.half = half})), R"("logprobs": true)");
    for (const size_t offset : {0, 1, 2, 4095, 4096, 16387, 65537}) {
      const int descriptor = OpenFile(std::string(offset, 'x') + bytes + "the next asset");
      lseek(descriptor, 3, SEEK_SET);
      const Model model(descriptor, offset, bytes.size(), R"({"no_cache": true})");
      EXPECT_EQ(lseek(descriptor, 0, SEEK_CUR), 3);
      close(descriptor);
      opened.pop_back();
      EXPECT_TRUE(Complete(model, R"("logprobs": true)").SameAs(expected)) << offset;
    }
  }
}

TEST_F(Descriptor, TwoModelsInOneFileKeepTheirOwnPackedWeights) {
  const std::string first = Bytes({.seed = 1});
  const int descriptor = OpenFile(first + Bytes({.seed = 2}));
  std::this_thread::sleep_for(std::chrono::milliseconds(50));  // a file that has only just changed is never recognised
  for (const char* cache : {"written", "hit"}) {
    for (const uint32_t seed : {1, 2}) {
      const Model model(descriptor, seed == 1 ? 0 : first.size(), seed == 1 ? first.size() : 0, options);
      EXPECT_TRUE(Complete(model).SameAs(Complete(Open(WriteTinyModel(folder, {.seed = seed})))));
      EXPECT_EQ(*Parsed(model.Describe()).Find("backend")->Find("weight_cache"), cache);
    }
  }
}

TEST_F(Descriptor, SaysWhatIsWrongWithIt) {
  const std::string bytes = Bytes();
  const int good = OpenFile(bytes);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  opened.insert(opened.end(), {ends[0], ends[1], open(folder.path().c_str(), O_RDONLY)});
  EXPECT_REFUSED(Model(ends[0], 0, 0), INVALID_ARGUMENT, "is a pipe");
  EXPECT_REFUSED(Model(opened.back(), 0, 0), INVALID_ARGUMENT, "is a folder");
  EXPECT_REFUSED(Model(-1, 0, 0), INVALID_ARGUMENT, "is not open");
  EXPECT_REFUSED(Model(999, 0, 0), INVALID_ARGUMENT, "Descriptor 999 is not open");
  EXPECT_REFUSED(Model(OpenFile(bytes, O_WRONLY), 0, 0), INVALID_ARGUMENT, "only for writing");
  EXPECT_REFUSED(Model(good, 1, bytes.size()), INVALID_ARGUMENT, "too few");
  EXPECT_REFUSED(Model(good, UINT64_MAX, 2), INVALID_ARGUMENT, "too few");
  EXPECT_REFUSED(Model(good, 1, UINT64_MAX), INVALID_ARGUMENT, "too few");
  EXPECT_REFUSED(Model(good, bytes.size(), 0), BAD_MODEL, "empty");
  EXPECT_REFUSED(Model(good, 1, 0), BAD_MODEL, "<descriptor");
  EXPECT_REFUSED(Model(good, 0, bytes.size() - 100), BAD_MODEL, "cut short");
  EXPECT_NO_THROW(Model(good, 0, 0, options).Load());
}

}  // namespace
}  // namespace lodger::testing
