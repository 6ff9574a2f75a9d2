// Masks against brute force.
#include <array>
#include <set>
#include <utility>

#include "base/utf8.h"
#include "text/grammar/grammar_support.h"

namespace lodger::grammar {
namespace {

using Language = std::set<std::string>;
constexpr size_t kLongestText = 6;

Language Joined(const Language& heads, const Language& tails) {
  Language all;
  for (const std::string& head : heads) {
    for (const std::string& tail : tails) {
      if (head.size() + tail.size() <= kLongestText) all.insert(head + tail);
    }
  }
  return all;
}

// Three random rules, which may be recursive on either side, ambiguous, empty or endless.
struct RandomGrammar {
  struct Part {
    uint32_t symbol;  // a rule, or past those a letter
    uint32_t min;
    uint32_t max;
  };
  std::array<std::vector<std::vector<Part>>, 3> rules;
  std::string text = "root ::= r0";

  explicit RandomGrammar(std::mt19937& random) {
    const auto below = [&](uint32_t count) { return static_cast<uint32_t>(random() % count); };
    for (size_t index = 0; index < rules.size(); ++index) {
      text += Concat("\nr", index, " ::=");
      rules[index].resize(1 + below(3));
      for (std::vector<Part>& branch : rules[index]) {
        if (&branch != rules[index].data()) text += " |";
        branch.resize(below(4));
        for (Part& part : branch) {
          const uint32_t min = below(3);
          part = below(3) > 0 ? Part{below(5), 1, 1} : Part{below(5), min, below(3) > 0 ? min + below(3) : kUnbounded};
          text += part.symbol < 3 ? Concat(" r", part.symbol) : part.symbol == 3 ? " \"a\"" : " [b]";
          text += Concat("{", part.min, ",", part.max == kUnbounded ? "" : Concat(part.max), "}");
        }
      }
    }
  }

  Language ShortTexts() const {
    std::array<Language, 5> known = {Language(), Language(), Language(), Language{"a"}, Language{"b"}};
    for (std::array<Language, 5> before; before != known;) {
      before = known;
      for (size_t index = 0; index < rules.size(); ++index) {
        for (const std::vector<Part>& branch : rules[index]) {
          Language texts = {""};
          for (const Part& part : branch) {
            Language rounds = std::exchange(texts, {});
            for (uint32_t count = 0; count <= std::min<uint32_t>(part.max, kLongestText); ++count) {
              if (count >= part.min) texts.insert(rounds.begin(), rounds.end());
              if (count < part.max) rounds = Joined(rounds, known[part.symbol]);
            }
          }
          known[index].merge(texts);
        }
      }
    }
    return known[0];
  }
};

TEST(Matcher, TakesJustTheTextsOfRandomGrammars) {
  std::mt19937 random(11);
  const Trie trie = ByteTrie();
  int compiled = 0;
  for (int round = 0; round < 120; ++round) {
    const RandomGrammar rules(random);
    const Language language = rules.ShortTexts();
    if (language.empty()) continue;
    ++compiled;
    const Compiled grammar = FromGbnf(rules.text, trie);
    for (uint32_t bits = 1; bits < 2U << kLongestText; ++bits) {
      std::string text;
      for (uint32_t rest = bits; rest > 1; rest /= 2) text += "ab"[rest % 2];
      ASSERT_EQ(Takes(grammar, text), language.contains(text)) << text << " in\n" << rules.text;
    }
  }
  EXPECT_GT(compiled, 60);
}

// Long and short plain tokens, twins, and tokens that cross quotes or end inside a character.
Trie AwkwardTrie(std::mt19937& random) {
  const std::string_view parts[] = {"a",  "a",  "b",  "b", " ",  "1",    "é",    "模",
                                    "🙂", "\"", "\\", ",", "\n", "\xe6", "\xa8", "<q"};
  std::vector<std::string> more = {"a",       "\":\"",   "\",\"",        "\"]",         "\\u00",
                                   "\\ud83d", "\\ude00", Times("a", 17), Times("b", 20)};
  while (more.size() < 1400) {
    std::string& piece = more.emplace_back();
    for (auto count = 2 + random() % 4; count > 0; --count) piece += parts[random() % std::size(parts)];
  }
  return ByteTrie(more);
}

TEST(Matcher, MasksAgreeWithSingleTokensAndNeverLeadToADeadEnd) {
  std::mt19937 random(12);
  const Trie trie = AwkwardTrie(random);
  const auto value = [&](std::string_view schema) { return FromSchema(schema, {}, trie); };
  const Compiled grammars[] = {
      value(R"({"type": "array", "minItems": 9, "items": {"type": "string", "minLength": 30, "maxLength": 60}})"),
      value(R"({"type": "string", "pattern": "^[^1]*1a$", "minLength": 9, "maxLength": 50})"),
      value(R"({"type": "string", "pattern": "^(aaa|bb  b)+$", "minLength": 40, "maxLength": 40})"),
      value(R"({"type": "object", "minProperties": 1, "properties": {"ab": {"enum": ["é", 1]}}})"),
      FromRegex(R"((?!.*ab)(?=.*1)[^"]{3,70}\p{Lo})", trie),
      FromGbnf(R"(root ::= c{0,40} <|q|> root | "\"" c ::= [^\n] | "\n" c)", trie),
      Compose([](Builder& b) { return b.Sequence({b.TextThrough("ab,"), b.Text({"bb"}), b.Token(kControlToken)}); },
              trie),
      Compose([](Builder& b) { return b.RawValue(SchemaOf(R"({"maxLength": 45})"), "\n,\n"); }, trie),
  };
  for (size_t round = 0; round < 2 * std::size(grammars); ++round) {
    Matcher matcher(grammars[round / 2]);
    std::string text;
    for (int step = 0; step < 50 && !matcher.MustEnd(); ++step) {
      const std::span<const uint32_t> view = matcher.Mask();
      const std::vector<uint32_t> mask(view.begin(), view.end());
      std::vector<int32_t> allowed;
      for (int32_t id = 0; id < static_cast<int32_t>(32 * mask.size()); ++id) {
        if (HasBit(mask, id) != matcher.Allows(id))
          FAIL() << "round " << round << ", token " << id << " after " << text;
        if (HasBit(mask, id)) allowed.push_back(id);
      }
      ASSERT_FALSE(allowed.empty()) << text;
      const int32_t token = allowed[random() % allowed.size()];
      matcher.Advance(token);
      text += trie->Piece(token);
      if (matcher.CanEnd() && FindBrokenUtf8(text) != std::string::npos) FAIL() << text;
    }
  }
}

TEST(Matcher, AllowsOnlyWhatCanStillBeCompleted) {
  const Trie trie = TrieOf({"a", "b", "ab", "bb", "aab", "\"", "b\""});
  const Compiled grammar = FromSchema(R"({"type": "string", "allOf": [{"pattern": "^(aaa|bb|ab)*$"}, {"pattern": "ba"}],
                                          "minLength": 5, "maxLength": 5})",
                                      {}, trie);
  std::set<std::string> found;
  const std::function<void(std::vector<int32_t>)> explore = [&](std::vector<int32_t> tokens) {
    Matcher matcher(grammar);
    std::string text;
    for (const int32_t token : tokens) {
      matcher.Advance(token);
      text += trie->Piece(token);
    }
    const uint32_t mask = matcher.Mask()[0];
    EXPECT_EQ(mask == 0, matcher.CanEnd()) << text;
    if (matcher.MustEnd()) found.insert(text);
    tokens.push_back(0);
    for (; tokens.back() < trie->size(); ++tokens.back()) {
      if ((mask >> tokens.back() & 1) != 0) explore(tokens);
    }
  };
  explore({});
  EXPECT_EQ(found, (std::set<std::string>{"\"abaaa\"", "\"bbaaa\""}));
}

TEST(Matcher, LooksAheadWithoutMoving) {
  const Trie trie = ByteTrie({"na", "name", "mes"});
  Matcher matcher(FromGbnf(R"(root ::= "namé:" ("yes" | "yet") "!"?)", trie));
  EXPECT_EQ(matcher.Forced(100), "namé:ye");
  EXPECT_EQ(matcher.Forced(4), "nam\xc3");
  EXPECT_EQ(matcher.CountAllowed(std::vector<int32_t>{257, 'm', 'e', 0xc3}), 2U);
  for (const char byte : std::string_view("namé:yet")) matcher.Advance(static_cast<uint8_t>(byte));
  EXPECT_EQ(matcher.Forced(100), "");
  EXPECT_EQ(matcher.CountAllowed(std::vector<int32_t>{'!'}), 1U);

  EXPECT_EQ(trie->LongestAtStartOf("names"), 258);
  EXPECT_EQ(trie->LongestAtStartOf("namé"), 257);
  EXPECT_EQ(trie->LongestAtStartOf("<|q|>"), '<');
  EXPECT_EQ(trie->LongestAtStartOf(""), std::nullopt);
}

TEST(Matcher, StopsLookingAheadBeforeALimit) {
  const Trie trie = ByteTrie({"na"});
  Matcher matcher(FromGbnf("root ::= s\ns ::= s s s | s s | \"0\"", trie));
  const std::vector<int32_t> zeros(4000, '0');
  const size_t count = matcher.CountAllowed(zeros);
  EXPECT_GT(count, 0U);
  EXPECT_LT(count, zeros.size());
  EXPECT_TRUE(matcher.Allows('0'));
}

}  // namespace
}  // namespace lodger::grammar
