#include "text/grammar/grammar_support.h"

namespace lodger::grammar {
namespace {

constexpr std::string_view kArguments = R"({"type": "object", "required": ["b"], "properties": {
    "b": {"type": "string", "maxLength": 3}, "A": {"type": ["boolean", "null"]}, "x:y": {"const": [1, "z"]}}})";

TEST(Builder, EndsFreeTextAtTheFirstMarker) {
  const Compiled grammar = Compose(
      [](Builder& b) { return b.Choice({b.Text({"aab"}), b.Sequence({b.TextThrough("aab"), b.Literal("!")})}); });
  ExpectLanguage(grammar, {"", "aa", "é!", "aaab!", "xaab!"}, {"aab", "aabaab!", "`", "\xff", "\xed\xa0\x80"});
}

TEST(Builder, MatchesAControlTokenOnlyByItsId) {
  const Compiled grammar = Compose([](Builder& b) {
    return b.Sequence({b.Text(), b.Repeat(b.Sequence({b.Token(kControlToken), b.Token('x')}), 1, 2)});
  });
  ExpectLanguage(grammar, {"`x", "<|q|>`x`x"}, {"<|q|>x", "`x`x`x", "\xc3`x"});
}

TEST(Builder, WritesValuesInEachDialect) {
  ExpectLanguage(FromSchema(kArguments), {R"({"b":"\n\ud83d\ude00\u0041", "A": null})", "{\n  \"b\": \"\"\n}"},
                 {R"({"b":"\ud83d"})", R"({"b":"\ude00"})", R"({"b":"abcd"})", R"({"b":"","b":""})", "{\"b\":\"\n\"}",
                  R"({"b":"","\u0062":1})", R"({"b":  ""})", R"({"b":"",})", R"( {"b":""})"});
  ExpectLanguage(FromSchema(kArguments, {.either_words = true, .single_quotes = true}), {R"({'b': '"\'', "A": None})"},
                 {R"({'b': '', "A": NONE})", R"({'b': '''})"});
  const Dialect gemma = {.bare_keys = true, .quote_token = kControlToken, .spaces = false, .sorted_keys = true};
  ExpectLanguage(FromSchema(kArguments, gemma), {"{A:true,b:`\"\\\n`,`x:y`:[1,`z`],more:{k:``}}"},
                 {"{b:``,A:true}", "{b: ``}", "{b:`abcd`}", "{b:\"\"}"});
  ExpectLanguage(FromSchema(R"({"type": "string"})", {.quote_token = 257}, ByteTrie({"<q>"})), {"<q>a<q<q>"},
                 {"<q>a<q>b<q>"});
}

TEST(Builder, EndsARawValueAtItsFirstCloser) {
  const Schema schema = SchemaOf(R"({"type": ["string", "boolean"], "maxLength": 3})");
  ExpectLanguage(Compose([&](Builder& b) { return b.RawValue(schema, "\n>\n", {.either_words = true}); }),
                 {"\n>\n", "a\"\n\n>\n", "True\n>\n", "false\n>\n"}, {"abcd\n>\n", "\n>\n>\n", "a"});
}

TEST(Schema, ListsItsPropertiesThroughReferences) {
  const Schema schema = SchemaOf(R"({"allOf": [{"$ref": "#/$defs/a"}, {"required": ["n", "extra"]}],
      "$defs": {"a": {"properties": {"n": {"type": "integer", "maximum": 5}, "never": false, "s": {"type": "string"}}}}})");
  const std::vector<Schema::Property> properties = schema.Properties();
  std::string summary;
  for (const Schema::Property& property : properties) summary += property.name + (property.required ? "! " : " ");
  ASSERT_EQ(summary, "n! s extra! ");
  const Schema& n = properties[0].schema;
  EXPECT_TRUE(n.Allows(Kind::kNumber) && !n.Allows(Kind::kString) && n.Accepts(5.0) && !n.Accepts(6) &&
              !n.Accepts("5"));
  ExpectLanguage(Compose([&](Builder& b) { return b.Value(schema.OnlyObjects().Closed()); }),
                 {R"({"n":1,"extra":{"k":1}})"}, {R"({"n":1,"extra":1,"k":1})", "1"});
  EXPECT_ERROR(n.OnlyObjects(), kInvalidArgument, "schema#/$defs/a/properties/n allows no object");
  EXPECT_ERROR(SchemaOf(R"({"anyOf": [{}, {}]})").Properties(), kUnsupported, "a union of objects");
  EXPECT_ERROR(SchemaOf(R"({"minProperties": 1})").Properties(), kUnsupported, "a count of properties");
}

TEST(Gbnf, ReadsTheWholeNotation) {
  const Compiled grammar = FromGbnf(
      "\xef\xbb\xbf# a list\r\nroot ::= item ( \",\" sp item ){1, 2} # of three\r\n  | <|q|> <[33]> .\r\n"
      "sp ::= | \" \"\r\nitem ::=\r\n  [a-c\\x41-]+ | \"\\u00e9\\\"\" [^\\]a-z]?");
  ExpectLanguage(grammar, {"a,b", "A-, é\",é\"模", "`!🙂"}, {"a", "a,b,c,a", "a,é\"]", "`!"});
}

TEST(Gbnf, SaysWhereAGrammarIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"root ::= a\na ::= \"x\" b", "undefined rule \"b\" at line 2, column 11"},
      {"a ::= \"x\"", "no rule \"root\""},
      {"root ::= a\na ::= \"x\" a", "because of the rule \"a\""},
      {"root ::= \"a\"\nroot ::= \"b\"", "defines \"root\" again"},
      {"root ::= (\"a\"", "never closed at character 10"},
      {"root ::= \"a", "ends too early"},
      {"root ::= \"a\"{3,2}", "minimum is above"},
      {"root ::= 'a'", "straight double quotes"},
      {"root ::= <name>", "the vocabulary lacks"},
      {"root = \"a\"", "lacks a rule"},
      {"root ::= \"\xff\"", "not valid UTF-8"},
  };
  for (const auto& one : cases) EXPECT_ERROR(FromGbnf(one.first), kInvalidArgument, one.second);
  EXPECT_ERROR(FromGbnf("root ::= !<|q|>"), kUnsupported, "negated token");
}

TEST(Vocabulary, ThatLacksACharacterAvoidsItOrIsRefused) {
  const Trie trie = TrieOf({"a", "b", "ac", "é", "\xc3", "\""});
  Matcher matcher(FromRegex("ac|bb|é|è", trie));
  EXPECT_EQ(matcher.Mask()[0], 0b1010U);
  EXPECT_ERROR(FromRegex("ac", trie), kUnsupported, "vocabulary cannot spell");
  EXPECT_ERROR(FromGbnf("root ::= \"a\" [c-z]", trie), kUnsupported, "vocabulary cannot spell");
  EXPECT_ERROR(FromSchema(R"({"const": "c"})", {}, trie), kUnsupported, "vocabulary cannot spell");
  Matcher string(FromSchema(R"({"type": "string", "minLength": 1})", {}, trie));
  string.Advance(5);
  EXPECT_EQ(string.Mask()[0], 0b1011U);
}

}  // namespace
}  // namespace lodger::grammar
