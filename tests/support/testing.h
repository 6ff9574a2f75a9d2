// Helpers that every native test may use.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>

#include "base/error.h"

namespace lodger::testing {

// Passes if `call` throws a Thrown with this code whose message contains `words`.
template <class Thrown = Error, class Call, class Code>
::testing::AssertionResult Throws(Call call, Code code, std::string_view words) {
  try {
    call();
  } catch (const Thrown& error) {
    if (error.code() == code && std::string_view(error.what()).find(words) != std::string_view::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "error " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

#define EXPECT_ERROR(statement, code, words) \
  EXPECT_TRUE(::lodger::testing::Throws([&] { statement; }, ::lodger::ErrorCode::code, words))

// A new, empty folder with an awkward name, removed with its contents at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder() : path_(Concat(::testing::TempDir(), "lodger Žé 模型 🙂 ", std::random_device()())) {
    std::filesystem::create_directories(path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return Concat(path_, "/", name); }

  // Gives the file's path.
  std::string Write(std::string_view name, std::string_view bytes) const {
    std::string file = *this / name;
    std::filesystem::create_directories(std::filesystem::path(file).parent_path());
    std::ofstream(file, std::ios::binary) << bytes;
    return file;
  }

 private:
  std::string path_;
};

inline std::string FixturePath(std::string_view name) { return Concat(LODGER_SOURCE_DIR, "/tests/fixtures/", name); }

}  // namespace lodger::testing
