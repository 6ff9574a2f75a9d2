#include "base/utf8.h"

#include "support/testing.h"

namespace lodger {
namespace {

using namespace std::string_view_literals;

TEST(Utf8, RoundTripsEveryCharacterButSurrogates) {
  for (char32_t code = 0; code <= 0x10ffff; code += code < 0x10100 ? 1 : 255) {
    if (code >= 0xd800 && code < 0xe000) continue;
    std::string text;
    AppendUtf8(text, code);
    const Utf8Char read = DecodeUtf8(text, 0);
    ASSERT_TRUE(read.valid && read.code == code && read.size == text.size()) << static_cast<uint32_t>(code);
    text.pop_back();
    ASSERT_TRUE(text.empty() || DecodeUtf8(text, 0).cut_short);
  }
}

// The expected text is Python's, from bytes.decode(errors="replace").
TEST(Utf8, RepairsAsPythonDoes) {
  EXPECT_EQ(RepairUtf8("\xc0\xaf|\xed\xa0\x80|\xf4\x90\x80\x80|\xe2\x82|\xf0\x9f\x99"), "��|���|����|�|�");
  EXPECT_EQ(FindBrokenUtf8("é\x80"), 2);
  EXPECT_EQ(FindBrokenUtf8("é🙂"), std::string_view::npos);
}

TEST(Utf8, FindsABrokenByteAtAnyPlaceAmongAscii) {
  for (size_t before = 0; before < 20; ++before) {
    for (size_t between = 0; between < 20; ++between) {
      const std::string sound = std::string(before, 'a') + "é" + std::string(between, 'a');
      ASSERT_EQ(FindBrokenUtf8(sound), std::string_view::npos);
      ASSERT_EQ(FindBrokenUtf8(sound + "\x80" + std::string(before, 'a')), sound.size());
    }
  }
}

TEST(Utf8, ReadsFilesAsPeopleSaveThem) {
  for (const std::string_view bytes :
       {"é🙂"sv, "\xef\xbb\xbfé🙂"sv, "\xff\xfe\xe9\0\x3d\xd8\x42\xde"sv, "\xfe\xff\0\xe9\xd8\x3d\xde\x42"sv}) {
    EXPECT_EQ(DecodeTextFile(bytes, "f"), "é🙂");
  }
  for (const std::string_view bytes : {"caf\xe9"sv, "\xff\xfe\x3d\xd8"sv, "\xff\xfe\x41"sv}) {
    EXPECT_ERROR(DecodeTextFile(bytes, "notes.txt"), kInvalidArgument, "notes.txt");
  }
}

TEST(Quoted, IsShortValidAndFreeOfControlCharacters) {
  const std::string quoted = Quoted("\x1b[2J\xff" + std::string(10'000, 'x'));
  EXPECT_LT(quoted.size(), 300);
  EXPECT_EQ(quoted.find('\x1b'), std::string::npos);
  EXPECT_EQ(FindBrokenUtf8(quoted), std::string_view::npos);
}

}  // namespace
}  // namespace lodger
