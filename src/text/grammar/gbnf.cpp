#include "text/grammar/gbnf.h"

#include <unordered_map>

#include "base/utf8.h"
#include "text/grammar/scanner.h"

namespace lodger::grammar {
namespace {

class GbnfReader {
 public:
  GbnfReader(Grammar& grammar, std::string_view text) : grammar_(grammar), in_(text, "The grammar") {}

  Rule ReadAll() {
    in_.Take("\xef\xbb\xbf");
    for (SkipSpace(); !in_.done();) ReadDefinition();
    for (const Named& named : rules_) {
      in_.Seek(named.offset);
      if (!named.defined)
        in_.Refuse(Concat("uses the undefined rule ", Quoted(named.name)), "Define it, or mend the name.");
    }
    if (!indexes_.contains("root")) {
      Fail(ErrorCode::kInvalidArgument, "The grammar has no rule \"root\". Add one, as in: root ::= \"yes\" | \"no\"");
    }
    grammar_.Settle();
    const Rule root = rules_[indexes_["root"]].rule;
    if (!grammar_[root].productive && !grammar_.lacks_characters()) {
      const auto endless = [this](const Named& named) { return !grammar_[named.rule].productive; };
      const Named& last = *std::find_if(rules_.rbegin(), rules_.rend(), endless);
      in_.Seek(last.offset);
      in_.Refuse(Concat("matches no text, because of the rule ", Quoted(last.name)), "Give it a way to end.");
    }
    grammar_.Require(root, "The grammar");
    return root;
  }

 private:
  static constexpr std::string_view kNameCharacters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

  struct Named {
    std::string_view name;
    Rule rule;
    size_t offset;  // of its definition, or else of its first use
    bool defined = false;
  };

  void SkipSpace() {
    for (in_.TakeWhile(" \t\r\n"); in_.Take("#"); in_.TakeWhile(" \t\r\n")) {
      while (!in_.done() && !in_.AtOneOf("\r\n")) in_.TakeCharacter();
    }
  }

  Named& TakeName() {
    const size_t offset = in_.offset();
    const std::string_view name = in_.TakeWhile(kNameCharacters);
    const auto [entry, fresh] = indexes_.try_emplace(name, rules_.size());
    if (fresh) rules_.push_back({name, grammar_.Declare(), offset});
    return rules_[entry->second];
  }

  // A rule goes on, over any number of lines, until the next one begins.
  bool AtDefinition() {
    const size_t start = in_.offset();
    const bool named = !in_.TakeWhile(kNameCharacters).empty();
    in_.TakeWhile(" \t");
    const bool found = named && in_.Take("::=");
    in_.Seek(start);
    return found;
  }

  void ReadDefinition() {
    if (in_.AtOneOf(")")) in_.Refuse("has a ) that closes nothing");
    if (!AtDefinition()) in_.Refuse("lacks a rule", "Write one as: name ::= ...");
    const size_t offset = in_.offset();
    Named& named = TakeName();
    if (named.defined) in_.Refuse(Concat("defines ", Quoted(named.name), " again"), "Join the two with |.");
    named.defined = true;
    named.offset = offset;
    const Rule declared = named.rule;
    SkipSpace();
    in_.Take("::=");
    grammar_.Define(declared, ReadChoice(0));
  }

  Rule ReadChoice(int depth) {
    in_.CheckDepth(depth);
    std::vector<Rule> branches;
    do {
      std::vector<Rule> parts;
      for (SkipSpace(); !in_.done() && !in_.AtOneOf("|)") && !AtDefinition();) {
        const size_t start = in_.offset();
        const bool group = in_.Take("(");
        const Rule part = group ? ReadChoice(depth + 1) : ReadAtom();
        if (group && !in_.Take(")")) {
          in_.Seek(start);
          in_.Refuse("has a ( that is never closed");
        }
        parts.push_back(ReadRepeats(part));
      }
      branches.push_back(grammar_.Sequence(std::move(parts)));
    } while (in_.Take("|"));
    return grammar_.Choice(std::move(branches));
  }

  [[gnu::noinline]] Rule ReadRepeats(Rule body) {
    for (SkipSpace(); in_.AtOneOf("*+?{"); SkipSpace()) {
      const char32_t sign = in_.TakeCharacter();
      if (sign != '{') {
        body = grammar_.Repeat(body, sign == '+' ? 1 : 0, sign == '?' ? 1 : kUnbounded);
        continue;
      }
      const std::optional<uint32_t> min = TakeSpacedCount();
      const std::optional<uint32_t> max = in_.Take(",") ? TakeSpacedCount() : min;
      if (!min || !in_.Take("}")) in_.Refuse("has a bad count", "Write {m}, {m,} or {m,n}.");
      if (max && *min > *max) in_.Refuse("has a count whose minimum is above its maximum");
      body = grammar_.Repeat(body, *min, max.value_or(kUnbounded));
    }
    return body;
  }

  std::optional<uint32_t> TakeSpacedCount() {
    SkipSpace();
    const std::optional<uint32_t> count = in_.TakeCount();
    SkipSpace();
    return count;
  }

  [[gnu::noinline]] Rule ReadAtom() {
    if (in_.AtOneOf(kNameCharacters)) return TakeName().rule;
    if (in_.Take(".")) return grammar_.Terminal(kAnyCharacter);
    if (in_.Take("[")) return ReadClass();
    if (in_.AtOneOf("<")) return ReadToken();
    if (in_.AtOneOf("!")) {
      in_.Refuse("has a negated token, which cannot be enforced,", "Use a class, such as [^<].",
                 ErrorCode::kUnsupported);
    }
    if (!in_.Take("\"")) {
      in_.Refuse(Concat("has an unexpected ", Quoted(in_.rest().substr(0, DecodeUtf8(in_.rest(), 0).size))),
                 "Put text between straight double quotes.");
    }
    std::string text;
    while (!in_.Take("\"")) {
      if (in_.Take("\r\n")) {
        text += '\n';
      } else {
        AppendUtf8(text, ReadCharacter());
      }
    }
    return grammar_.Literal(text);
  }

  Rule ReadClass() {
    const bool negated = in_.Take("^");
    std::vector<CharRange> ranges;
    while (!in_.Take("]")) {
      const char32_t first = ReadCharacter(/*in_class=*/true);
      const char32_t last = !in_.rest().starts_with("-]") && in_.Take("-") ? ReadCharacter(/*in_class=*/true) : first;
      if (last < first) in_.Refuse("has a range that runs backwards");
      ranges.push_back({first, last});
    }
    const CharSet set(std::move(ranges));
    return grammar_.Terminal(grammar_.expressions().Set(negated ? ~set : set));
  }

  Rule ReadToken() {
    const TokenTrie& trie = grammar_.trie();
    if (in_.Take("<[")) {
      const std::optional<uint32_t> id = in_.TakeCount();
      if (!id || !in_.Take("]>")) in_.Refuse("has a bad token", "Write <[id]> or <text>.");
      if (trie.Piece(static_cast<int32_t>(*id)).empty()) in_.Refuse("names a token that the vocabulary lacks");
      return grammar_.Token(static_cast<int32_t>(*id));
    }
    const std::string_view spelling = in_.rest().substr(0, in_.rest().find('>') + 1);
    auto known = tokens_.find(spelling);
    if (known == tokens_.end()) {
      grammar_.expressions().budget().Spend(static_cast<size_t>(trie.size()));
      const std::optional<int32_t> id = trie.Find(spelling);
      if (!id) in_.Refuse("names a token that the vocabulary lacks", "Write a rule's name without < and >.");
      known = tokens_.emplace(spelling, grammar_.Token(*id)).first;
    }
    in_.Take(spelling);
    return known->second;
  }

  char32_t ReadCharacter(bool in_class = false) {
    if (!in_.Take("\\")) return in_.TakeCharacter();
    if (in_.AtOneOf("\\\"[]-^/'")) return in_.TakeCharacter();
    if (in_.Take("n")) return '\n';
    if (in_.Take("r")) return '\r';
    if (in_.Take("t")) return '\t';
    const size_t digits = in_.Take("x") ? 2 : in_.Take("u") ? 4 : in_.Take("U") ? 8 : 0;
    if (digits == 0) in_.Refuse("has an unknown escape", "Write \\\\ for a backslash.");
    const char32_t code = in_.TakeHex(digits, digits);
    if (!in_class && code >> 11 == 0xd800 >> 11) in_.Refuse("has a surrogate", "Write the character with \\U.");
    return code;
  }

  Grammar& grammar_;
  Scanner in_;
  std::vector<Named> rules_;
  std::unordered_map<std::string_view, size_t> indexes_;
  std::unordered_map<std::string_view, Rule> tokens_;
};

}  // namespace

Rule ReadGbnf(Grammar& grammar, std::string_view text) { return GbnfReader(grammar, text).ReadAll(); }

}  // namespace lodger::grammar
