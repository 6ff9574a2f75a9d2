// Whatever state the cache is in, a load gives the right weights and says what happened.
#include <sys/resource.h>

#include <thread>

#include "backend/cpu/packed_weights.h"
#include "backend/harness.h"

namespace lodger::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr int kCachedRows = 100;
constexpr int kColumns = 256;

class WeightCache : public ::testing::Test {
 protected:
  // A model of one matrix, in a file that is old enough to be recognised by its times.
  Tensor Save(const std::string& name, unsigned seed, int rows = kCachedRows) const {
    RandomWeights weights(seed);
    Tensor tensor = weights.Make("w", WeightType::kF16, rows, kColumns, 1);
    scratch_.Write(name, {reinterpret_cast<const char*>(tensor.stored.data()), tensor.stored.size()});
    std::this_thread::sleep_for(30ms);
    tensor.file = std::make_shared<MappedFile>(scratch_ / name);
    tensor.stored = tensor.file->bytes();
    return tensor;
  }

  Json Describe(const Tensor& tensor) const {
    Progress progress;
    const cpu::PackedWeights packed({&tensor}, settings_, 2, progress);
    Floats rows(tensor.rows * kColumns);
    for (int64_t row = 0; row < tensor.rows; ++row) cpu::ReadPackedRow(packed[&tensor], row, &rows[row * kColumns]);
    EXPECT_TRUE(SameBits(rows, ReadFloats(tensor)));
    return packed.Describe();
  }
  std::string Load(const Tensor& tensor) const { return Describe(tensor).Find("weight_cache")->AsString(""); }
  bool IsUnusable(const Tensor& tensor, std::string_view cause) const {
    const std::string description = Describe(tensor).Dump();
    return description.find("unusable") != std::string::npos && description.find(cause) != std::string::npos;
  }

  std::vector<fs::path> Files(std::string_view suffix) const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::directory_iterator(settings_.folder)) {
      if (entry.path().string().ends_with(suffix)) files.push_back(entry.path());
    }
    return files;
  }

  ScratchFolder scratch_;
  cpu::CacheSettings settings_ = {scratch_ / "cache/packed", 1 << 30};
  Tensor model_ = Save("model", 1);
};

TEST_F(WeightCache, IsKeyedByContentAndQuantisation) {
  EXPECT_EQ(Load(model_), "written");
  EXPECT_EQ(Load(model_), "hit");
  EXPECT_EQ(Load(Save("copy", 1)), "hit");
  model_.type = WeightType::kQ8_0;
  EXPECT_EQ(Load(model_), "written");
  EXPECT_EQ(Files(".pack").size(), 2);
}

TEST_F(WeightCache, HoldsAModelOfSeveralSlices) {
  const Tensor large = Save("large", 2, 19'000);
  EXPECT_EQ(Load(large), "written");
  EXPECT_EQ(Load(large), "hit");
}

TEST_F(WeightCache, NoticesAModelChangedInPlaceWithItsOldTime) {
  Load(model_);
  const auto time = fs::last_write_time(scratch_ / "model");
  Tensor changed = Save("model", 2);
  fs::last_write_time(scratch_ / "model", time);
  std::this_thread::sleep_for(30ms);
  changed.file = std::make_shared<MappedFile>(scratch_ / "model");
  changed.stored = changed.file->bytes();
  EXPECT_EQ(Load(changed), "written");
}

TEST_F(WeightCache, ReplacesAPackThatIsCutShortOrDamaged) {
  Load(model_);
  const fs::path pack = Files(".pack").at(0);
  for (const uintmax_t size : {uintmax_t{0}, uintmax_t{5}, fs::file_size(pack) - 1}) {
    fs::resize_file(pack, size);
    EXPECT_EQ(Load(model_), "written");
  }
  std::this_thread::sleep_for(30ms);
  std::fstream(pack, std::ios::in | std::ios::out | std::ios::binary).seekp(1000) << "damage";
  EXPECT_EQ(Load(model_), "written");
  EXPECT_EQ(Load(model_), "hit");
}

// As after a loss of power: the pack looks as it did, but not all of it reached the disk.
TEST_F(WeightCache, ChecksAPackAgainAfterABoot) {
  Load(model_);
  const fs::path pack = Files(".pack").at(0);
  const auto time = fs::last_write_time(pack);
  std::fstream(pack, std::ios::in | std::ios::out | std::ios::binary).seekp(1000) << "damage";
  fs::last_write_time(pack, time);
  std::string seen = ReadFile(Files(".seen").at(0), 1000);
  std::ofstream(Files(".seen").at(0)) << seen.replace(seen.rfind(' '), seen.size(), " another-boot");
  EXPECT_EQ(Load(model_), "written");
}

TEST_F(WeightCache, KeepsNothingOfAModelThatChangedWhileItWasOpen) {
  fs::last_write_time(scratch_ / "model", fs::last_write_time(scratch_ / "model") + 1s);
  EXPECT_TRUE(IsUnusable(model_, "changed while"));
  EXPECT_TRUE(Files("").empty());
}

TEST_F(WeightCache, RemovesNothingWhenOtherWritersLeaveNoRoom) {
  Load(model_);
  settings_.max_bytes = fs::file_size(Files(".pack").at(0)) * 5 / 2;
  scratch_.Write("cache/packed/" + std::string(32, 'a') + ".pack.1.partial", std::string(settings_.max_bytes - 9, 'x'));
  EXPECT_TRUE(IsUnusable(Save("second", 2), "other processes"));
  EXPECT_EQ(Load(model_), "hit");
}

TEST_F(WeightCache, SurvivesTheLossOfAnyOfItsFiles) {
  Load(model_);
  std::ofstream(Files(".seen").at(0)) << "../../nonsense";
  EXPECT_EQ(Load(model_), "hit");
  fs::remove(Files(".seen").at(0));
  EXPECT_EQ(Load(model_), "hit");
  fs::remove(Files(".pack").at(0));
  EXPECT_EQ(Load(model_), "written");
}

TEST_F(WeightCache, StaysUnderItsCapByDroppingWhatWasUsedLeastRecently) {
  Load(model_);
  settings_.max_bytes = fs::file_size(Files(".pack").at(0)) * 5 / 2;
  const std::string foreign = scratch_.Write("cache/packed/notes.pack", "not ours");
  const Tensor second = Save("second", 2);
  Load(second);
  const Tensor third = Save("third", 3);
  EXPECT_EQ(Load(model_), "hit");
  EXPECT_EQ(Load(third), "written");
  EXPECT_EQ(Load(model_), "hit");
  EXPECT_EQ(Load(second), "written");
  EXPECT_TRUE(fs::remove(foreign));
  EXPECT_EQ(Files(".pack").size(), 2);
}

TEST_F(WeightCache, IsNotNeededWhenTooSmallOrUnwritable) {
  settings_.max_bytes = 1000;
  EXPECT_TRUE(IsUnusable(model_, "LODGER_CACHE_SIZE"));
  settings_ = {"/proc/lodger", 1 << 30};  // read-only even for root
  EXPECT_TRUE(IsUnusable(model_, "/proc/lodger"));
  settings_.folder = scratch_ / "model/below a file";
  EXPECT_TRUE(IsUnusable(model_, "below a file"));
}

// It also shows that the limit raises no SIGXFSZ, which would end this process.
TEST_F(WeightCache, LeavesNothingWhenAWriteFailsHalfway) {
  const Tensor large = Save("large", 2, 19'000);
  rlimit saved{};
  getrlimit(RLIMIT_FSIZE, &saved);
  const rlimit small = {3 << 20, saved.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const bool unusable = IsUnusable(large, "Cannot write");
  setrlimit(RLIMIT_FSIZE, &saved);
  EXPECT_TRUE(unusable);
  EXPECT_TRUE(Files("").empty());
}

TEST_F(WeightCache, LeavesNothingWhenCancelled) {
  Load(Save("other", 2));
  Progress progress;
  progress.Cancel();
  EXPECT_ERROR(cpu::PackedWeights({&model_}, settings_, 2, progress), kCancelled, "cancelled");
  EXPECT_EQ(Files("").size(), 2);
}

TEST_F(WeightCache, RemovesWhatADeadWriterLeftButNotALivingOnes) {
  const std::string dead = scratch_.Write("cache/packed/" + std::string(32, 'a') + ".pack.1.partial", "x");
  const std::string living = scratch_.Write("cache/packed/" + std::string(32, 'a') + ".pack.2.partial", "x");
  fs::last_write_time(dead, fs::last_write_time(dead) - 1h);
  Load(model_);
  EXPECT_EQ(Files(".partial"), std::vector<fs::path>{living});
}

// The loads share nothing but the folder, as processes would.
TEST_F(WeightCache, ServesLoadsThatStartAtOnce) {
  const Tensor model = Save("medium", 2, 2000);
  for (int round = 0; round < 5; ++round) {
    fs::remove_all(settings_.folder);
    std::vector<std::jthread> loads(4);
    for (std::jthread& load : loads) load = std::jthread([&] { EXPECT_NE(Load(model), "unusable"); });
    loads.clear();
    EXPECT_EQ(Load(model), "hit");
    EXPECT_EQ(Files("").size(), 2);
  }
}

}  // namespace
}  // namespace lodger::testing
