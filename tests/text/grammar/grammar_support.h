// Small vocabularies, and shorthand for running text through a grammar.
#pragma once

#include <functional>

#include "support/testing.h"
#include "text/grammar/builder.h"
#include "text/grammar/matcher.h"

namespace lodger::grammar {

using Trie = std::shared_ptr<const TokenTrie>;
using Compiled = std::shared_ptr<const Grammar>;

inline constexpr int32_t kControlToken = 256;

// A piece that begins with "<|" is a control token.
inline Trie TrieOf(const std::vector<std::string>& pieces) {
  std::vector<TokenTrie::Entry> entries(pieces.size());
  for (size_t id = 0; id < pieces.size(); ++id) entries[id] = {pieces[id], pieces[id].starts_with("<|")};
  return std::make_shared<TokenTrie>(entries);
}

// Each byte has its own value as its id. Then come kControlToken and `more`.
inline Trie ByteTrie(const std::vector<std::string>& more = {}) {
  std::vector<std::string> pieces(256);
  for (size_t byte = 0; byte < pieces.size(); ++byte) pieces[byte] = static_cast<char>(byte);
  pieces.emplace_back("<|q|>");
  pieces.insert(pieces.end(), more.begin(), more.end());
  return TrieOf(pieces);
}

inline Schema SchemaOf(std::string_view text) { return {Json::Parse(text, "test"), "schema"}; }

inline Compiled Compose(const std::function<Rule(Builder&)>& make, const Trie& trie = ByteTrie()) {
  Builder builder(trie);
  const Rule root = make(builder);
  return std::move(builder).Build(root);
}

inline Compiled FromGbnf(std::string_view text, const Trie& trie = ByteTrie()) {
  return Compose([&](Builder& builder) { return builder.Gbnf(text); }, trie);
}

inline Compiled FromRegex(std::string_view text, const Trie& trie = ByteTrie()) {
  return Compose([&](Builder& builder) { return builder.Regex(text); }, trie);
}

inline Compiled FromSchema(std::string_view text, const Dialect& dialect = {}, const Trie& trie = ByteTrie()) {
  return Compose([&](Builder& builder) { return builder.Value(SchemaOf(text), dialect); }, trie);
}

// For a ByteTrie. A back-quote stands for the control token.
inline bool Takes(const Compiled& grammar, std::string_view text) {
  Matcher matcher(grammar);
  for (const char byte : text) {
    const int32_t token = byte == '`' ? kControlToken : static_cast<uint8_t>(byte);
    if (!matcher.Allows(token)) return false;
    matcher.Advance(token);
  }
  return matcher.CanEnd();
}

inline void ExpectLanguage(const Compiled& grammar, std::initializer_list<std::string_view> inside,
                           std::initializer_list<std::string_view> outside) {
  for (const std::string_view text : inside) EXPECT_TRUE(Takes(grammar, text)) << text;
  for (const std::string_view text : outside) EXPECT_FALSE(Takes(grammar, text)) << text;
}

inline std::string Times(std::string_view text, size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

}  // namespace lodger::grammar
