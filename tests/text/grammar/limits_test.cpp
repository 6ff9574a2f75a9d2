// Hostile sizes either work or meet a stated limit, soon and on a small stack.
#include "support/small_stack.h"
#include "text/grammar/grammar_support.h"

namespace lodger::grammar {
namespace {

using testing::OnSmallStack;

// Each of the definitions is `before`, a reference to the next, and `after`.
std::string ChainOfReferences(int count, std::string_view before, std::string_view after, std::string_view top = "") {
  std::string text = Concat("{", top, R"("$ref": "#/$defs/0", "$defs": {)");
  for (int at = 0; at < count; ++at)
    text += Concat('"', at, "\":", before, R"({"$ref": "#/$defs/)", at + 1, "\"}", after, ",");
  return Concat(text, '"', count, R"(": {"type": "null"}}})");
}

TEST(GrammarLimits, RecursionOnEitherSideCostsTheSameForEachCharacter) {
  OnSmallStack([] {
    const std::string text = Times("a", 50'000);
    EXPECT_TRUE(Takes(FromGbnf(R"(root ::= root "a" | "")"), text));
    EXPECT_TRUE(Takes(FromGbnf(R"(root ::= "a" root | "")"), text));
    EXPECT_TRUE(Takes(FromGbnf("root ::= \"(\" root \")\" | \"\""), Times("(", 10'000) + Times(")", 10'000)));
    EXPECT_TRUE(Takes(FromGbnf(R"(root ::= root root | root | "a" | "")"), Times("a", 100)));
  });
}

TEST(GrammarLimits, HugeCountsAreNotUnrolled) {
  ExpectLanguage(FromRegex("((a{1,1000000000}){1,1000000000}b){2,1000000000}"), {"aabab"}, {"aab"});
  ExpectLanguage(FromGbnf(R"(root ::= ((x?){1000000000} "b"){2,1000000000} x ::= "a" "a")"), {"aabb"}, {"abb", "b"});
  const Compiled strings = FromSchema(R"({"maxItems": 1e18, "items": {"pattern": "^[ab]+$", "maxLength": 20000}})");
  EXPECT_TRUE(Takes(strings, Concat("[\"", Times("a", 20'000), "\"]")));
  EXPECT_FALSE(Takes(strings, Concat("[\"", Times("a", 20'001), "\"]")));
  EXPECT_FALSE(Takes(FromSchema(R"({"type": "array", "minItems": 1000000000})"), "[1]"));
}

TEST(GrammarLimits, NestingIsFollowedOrRefused) {
  OnSmallStack([] {
    EXPECT_TRUE(Takes(FromRegex(Times("(a|b", 64) + Times(")?c", 64)), "c"));
    EXPECT_TRUE(Takes(FromRegex(Times("(?=a|b", 64) + Times(")", 64) + "a"), "a"));
    EXPECT_TRUE(Takes(FromRegex(Times("a?", 400) + Times("b", 20'000)), Times("b", 20'000)));
    EXPECT_TRUE(Takes(FromGbnf("root ::= " + Times("(\"a\" ", 64) + Times(")?", 64)), "aaa"));
    EXPECT_ERROR(FromRegex(Times("(", 100'000)), kLimit, "more than 64 deep");
    EXPECT_ERROR(FromGbnf("root ::= " + Times("(", 100'000)), kLimit, "more than 64 deep");

    const std::string brackets = Times("[", 120) + Times("]", 120);
    EXPECT_TRUE(Takes(FromSchema(Concat(R"({"items": {"$ref": "#/$defs/a"}, "const": )", brackets,
                                        R"(, "$defs": {"a": {"items": {"$ref": "#/$defs/a"}}}})")),
                      brackets));
    EXPECT_TRUE(Takes(FromSchema(ChainOfReferences(2000, R"({"type": "array", "minItems": 1, "items":)", "}")),
                      Times("[", 2000) + "null" + Times("]", 2000)));
    EXPECT_ERROR(FromSchema(ChainOfReferences(300, "", "", R"("not": {"$ref": "#/$defs/0"}, "const": null,)")), kLimit,
                 "more than 256 subschemas deep");
    EXPECT_TRUE(Takes(FromSchema("{}"), Times("[", 32) + Times("]", 32)));
    EXPECT_FALSE(Takes(FromSchema("{}"), Times("[", 33) + Times("]", 33)));
  });
}

TEST(GrammarLimits, WorkThatExplodesIsStopped) {
  EXPECT_ERROR(FromSchema(ChainOfReferences(40, R"({"anyOf": [{"minimum": 1}, {"maximum": 0}], "allOf": [)", "]}")),
               kLimit, "steps to compile");
  EXPECT_ERROR(FromRegex("(?=.*a.{40}$).*b.{40}"), kLimit, "steps to compile");
  Matcher matcher(FromGbnf(R"(root ::= root root root | "a" | "")", ByteTrie({Times("a", 255)})));
  matcher.Advance('a');
  const auto go_on = [&] {
    for (int step = 0; step < 100; ++step) matcher.Advance(kControlToken + 1);
  };
  EXPECT_ERROR(go_on(), kLimit, "steps for one token");
}

}  // namespace
}  // namespace lodger::grammar
