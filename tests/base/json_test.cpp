#include "base/json.h"

#include <bit>
#include <cmath>

#include "base/option_reader.h"
#include "support/testing.h"

namespace lodger {
namespace {

Json Parse(std::string_view text) { return Json::Parse(text, "the text"); }

TEST(Json, KeepsKeysInOrderAndTheLastOfRepeatedOnes) {
  EXPECT_EQ(Parse(R"({"z": 1, "a": [true, null, "\u00e9\n"], "z": 2})").Dump(), R"({"z":2,"a":[true,null,"é\n"]})");
}

TEST(Json, FindsOneRepeatedKeyAmongAnyNumber) {
  std::string members;
  for (size_t count = 1; count < 300; ++count) {
    members += Concat('"', count - 1, "\": 0,");
    const Json object = Parse(Concat('{', members, '"', count / 2, "\": 1}"));
    ASSERT_EQ(object.AsObject("").size(), count);
    ASSERT_EQ(object.AsObject("")[count / 2].second, Json(1));
  }
}

TEST(Json, KeepsTheDigitsOfAnyWholeNumber) {
  const std::string text = "[9223372036854775807,9223372036854775808,-9223372036854775809,100000000000000000000001]";
  EXPECT_EQ(Parse(text).Dump(), text);
  EXPECT_EQ(Parse("18446744073709551615").AsNumber(""), 0x1p64);
  EXPECT_ERROR(Parse("18446744073709551615").AsInteger("n"), kInvalidArgument, "807, not 18446744073709551615.");
  EXPECT_TRUE(Parse("1E30").is_real());
}

TEST(Json, RoundTripsReals) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const auto value = std::bit_cast<double>(random());
    const Json back = Parse(Json(value).Dump());
    EXPECT_TRUE(std::isfinite(value) ? back.AsNumber("") == value : back.is_null()) << value;
  }
}

TEST(Json, NamesWhereAndWhyItIsNotValid) {
  EXPECT_ERROR(Parse("{\n\"a\": }"), kInvalidArgument, "the text is not valid JSON: parse error at line 2");
  EXPECT_ERROR(Parse(std::string_view("{}\0{}", 5)), kInvalidArgument, "NUL at byte 2");
  for (const char* text : {"", "{} x", "\"\xff\"", "\"\\ud800\"", "1e999"}) {
    EXPECT_ERROR(Parse(text), kInvalidArgument, "not valid JSON") << text;
  }
}

TEST(Json, LimitsNesting) {
  EXPECT_TRUE(Parse(std::string(Json::kMaxDepth, '[') + std::string(Json::kMaxDepth, ']')).is_array());
  EXPECT_ERROR(Parse(std::string(1'000'000, '[')), kLimit, "128 levels");
}

TEST(Json, TakesAWholeRealAsAnIntegerAndNoOther) {
  EXPECT_EQ(Parse("4.0").AsInteger("n"), 4);
  for (const char* text : {"4.5", "1e30", "18446744073709551615", "\"4\""}) {
    EXPECT_ERROR(Parse(text).AsInteger("n"), kInvalidArgument, "n must be") << text;
  }
}

TEST(OptionReader, IgnoresNothing) {
  const Json options = Parse(R"({"count": 9, "absent": null, "flag": 1, "typo": true})");
  OptionReader reader(options, "The request");
  EXPECT_EQ(reader.Integer("count", 0, 9), 9);
  EXPECT_EQ(reader.String("absent"), std::nullopt);
  EXPECT_ERROR(reader.Number("count", 0, 8), kInvalidArgument, "must be from 0");
  EXPECT_ERROR(reader.Bool("flag"), kInvalidArgument, "flag");
  EXPECT_ERROR(reader.RefuseOthers(), kInvalidArgument, "typo");
}

}  // namespace
}  // namespace lodger
