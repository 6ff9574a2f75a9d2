// A schema, a pattern or GBNF, compiled and then walked by its masks. The part "choices" steers the walk.
#include <algorithm>
#include <functional>
#include <random>

#include "fuzz/target.h"
#include "text/grammar/builder.h"
#include "text/grammar/matcher.h"

namespace lodger::fuzz {
namespace {

constexpr int32_t kQuoteToken = 256;
constexpr int kFreeSteps = 12;  // later ones make for the end
constexpr int kMostSteps = 28;

// Each byte, a control token, and pieces that span the joints of JSON and of characters.
std::shared_ptr<const grammar::TokenTrie> WalkingTrie() {
  std::vector<std::string> pieces(256);
  for (size_t byte = 0; byte < pieces.size(); ++byte) pieces[byte] = static_cast<char>(byte);
  pieces.insert(pieces.end(), {"<|q|>", "{\"", "\":", "\",\"", "\"}", "]}",     "null", "true",     "ab", "ab",
                               "10",    ".5",  "e-",  "\\u00", "é",   "\xa9\"", "模型", "\xf0\x9f", "  ", "name"});
  std::vector<grammar::TokenTrie::Entry> entries(pieces.size());
  for (size_t id = 0; id < pieces.size(); ++id) entries[id] = {pieces[id], id == kQuoteToken};
  return std::make_shared<grammar::TokenTrie>(entries);
}

grammar::Dialect DialectOf(std::string_view letters) {
  const auto has = [&](char letter) { return letters.find(letter) != std::string_view::npos; };
  return {.either_words = has('E'),
          .single_quotes = has('S'),
          .bare_keys = has('B'),
          .quote_token = has('Q') ? std::optional(kQuoteToken) : std::nullopt,
          .spaces = !has('C'),
          .sorted_keys = has('O')};
}

int32_t ChooseToken(grammar::Matcher& matcher, bool closing, std::minstd_rand& random) {
  const std::span<const uint32_t> mask = matcher.Mask();
  std::vector<int32_t> allowed;
  for (int32_t id = 0; id < matcher.trie().size(); ++id) {
    if (grammar::HasBit(mask, id)) allowed.push_back(id);
  }
  Require(!allowed.empty(), "a text that cannot end can go on");
  const auto other = static_cast<int32_t>(random() % matcher.trie().size());
  Require(matcher.Allows(other) == std::ranges::binary_search(allowed, other), "Allows agrees with the mask");
  for (const char closer : std::string_view(closing ? "\"]}:," : "")) {
    if (std::ranges::binary_search(allowed, closer)) return closer;
  }
  return allowed[random() % allowed.size()];
}

// The text, if it came to an end.
std::optional<std::string> Walk(grammar::Matcher& matcher, std::string_view choices) {
  std::minstd_rand random(std::hash<std::string_view>()(choices));
  std::string text;
  for (int step = 0; step < kMostSteps && !matcher.MustEnd(); ++step) {
    if (step >= kFreeSteps && matcher.CanEnd()) break;
    const std::string forced = matcher.Forced(8);
    const int32_t token = ChooseToken(matcher, step >= kFreeSteps, random);
    const std::string_view piece = matcher.trie().Piece(token);
    Require(token == kQuoteToken || piece.starts_with(forced) || forced.starts_with(piece),
            "allowed text fits the forced bytes");
    Require(matcher.Allows(token), "Allows agrees with the mask");
    matcher.Advance(token);
    text += piece;
  }
  return matcher.CanEnd() ? std::optional(text) : std::nullopt;
}

}  // namespace

void UseGrammar(const Bundle& input) {
  static const std::shared_ptr<const grammar::TokenTrie> trie = WalkingTrie();
  const std::string choices = input.Text("choices");
  const grammar::Dialect dialect = DialectOf(choices);
  const bool is_raw = choices.find('R') != std::string::npos;
  std::optional<grammar::Schema> schema;
  if (input.Find("schema.json") != nullptr) schema.emplace(input.Parsed("schema.json"), "schema");

  grammar::Builder builder(trie);
  const auto read = [&] {
    if (schema) return is_raw ? builder.RawValue(*schema, "\n</p>", dialect) : builder.Value(*schema, dialect);
    return input.Find("regex") != nullptr ? builder.Regex(input.Text("regex")) : builder.Gbnf(input.Text("gbnf"));
  };
  const grammar::Rule root = read();
  grammar::Matcher matcher(std::move(builder).Build(root));
  const std::optional<std::string> text = Walk(matcher, choices);
  if (!text || !schema || is_raw || dialect != grammar::Dialect()) return;
  Json value;
  const std::string refusal = RefusalOf([&] { value = Json::Parse(*text, "The text"); });
  Require(refusal.empty() && schema->Accepts(value), Concat("the schema accepts ", *text, " ", refusal));
}

}  // namespace lodger::fuzz
