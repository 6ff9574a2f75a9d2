#include <unordered_map>

#include "text/grammar/pattern.h"
#include "text/grammar/scanner.h"

namespace lodger::grammar {

class Pattern::Reader {
 public:
  Reader(Pattern& pattern, std::string_view text, std::string subject)
      : pattern_(pattern), in_(text, std::move(subject)) {}

  void ReadAll() {
    const uint32_t root = ReadChoice(0);
    if (!in_.done()) in_.Refuse("has a ) that closes nothing", "Write \\) for the character.");
    Add({Op::kSequence, {root}});
    pattern_.cost_ = 32 * in_.offset() + 4096 * named_classes_;
  }

 private:
  static constexpr uint32_t kMostRoundsWithAssertions = 16;
  static constexpr size_t kMostNamedClasses = 1024;  // each reads the whole of Unicode's table

  [[noreturn]] void Unsupported(std::string_view what, std::string_view fix = "Write it without.") const {
    in_.Refuse(Concat("has ", what, ", which cannot be enforced,"), fix, ErrorCode::kUnsupported);
  }

  uint32_t Add(Node node) {
    node.asserts = node.op >= Op::kStart;
    for (const uint32_t part : node.parts) node.asserts |= pattern_.nodes_[part].asserts;
    pattern_.nodes_.push_back(std::move(node));
    return static_cast<uint32_t>(pattern_.nodes_.size() - 1);
  }

  uint32_t Gather(Op op, std::vector<uint32_t> parts) {
    return parts.size() == 1 ? parts[0] : Add({op, std::move(parts)});
  }

  uint32_t ReadChoice(int depth) {
    in_.CheckDepth(depth);
    std::vector<uint32_t> branches;
    do {
      std::vector<uint32_t> parts;
      while (!in_.done() && !in_.AtOneOf("|)"))
        parts.push_back(ReadRepeat(in_.Take("(") ? ReadGroup(depth) : ReadAtom()));
      branches.push_back(Gather(Op::kSequence, std::move(parts)));
    } while (in_.Take("|"));
    return Gather(Op::kChoice, std::move(branches));
  }

  uint32_t ReadGroup(int depth) {
    const size_t start = in_.offset() - 1;
    const Op op = ReadGroupKind();
    const uint32_t inner = ReadChoice(depth + 1);
    if (!in_.Take(")")) {
      in_.Seek(start);
      in_.Refuse("has a ( that is never closed");
    }
    return op == Op::kSequence ? inner : Add({op, {inner}});
  }

  [[gnu::noinline]] Op ReadGroupKind() {
    if (!in_.Take("?") || in_.Take(":")) return Op::kSequence;
    if (in_.Take("=")) return Op::kAhead;
    if (in_.Take("!")) return Op::kNotAhead;
    if (in_.Take("<=") || in_.Take("<!")) Unsupported("a look-behind");
    if (!in_.Take("<") && !in_.Take("P<")) Unsupported("a flag or a special group", "For (?i), write [Aa].");
    while (!in_.Take(">")) in_.TakeCharacter();
    return Op::kSequence;
  }

  // Braces that hold no count are ordinary characters.
  bool TakeBounds(uint32_t& min, uint32_t& max) {
    if (in_.AtOneOf("*+?")) {
      const char32_t sign = in_.TakeCharacter();
      min = sign == '+' ? 1 : 0;
      max = sign == '?' ? 1 : kUnbounded;
      return true;
    }
    const size_t start = in_.offset();
    if (!in_.Take("{")) return false;
    const std::optional<uint32_t> low = in_.TakeCount();
    const std::optional<uint32_t> high = in_.Take(",") ? in_.TakeCount() : low;
    if ((!low && !high) || !in_.Take("}")) {
      in_.Seek(start);
      return false;
    }
    if (!low) in_.Refuse("has a count without a minimum", "Write {0,n}.");
    min = *low;
    max = high.value_or(kUnbounded);
    if (min > max) in_.Refuse("has a count whose minimum is above its maximum");
    return true;
  }

  [[gnu::noinline]] uint32_t ReadRepeat(uint32_t body) {
    uint32_t min = 0;
    uint32_t max = 0;
    if (!TakeBounds(min, max)) return body;
    if (!in_.Take("?") && in_.AtOneOf("+")) Unsupported("a possessive repeat");
    if (pattern_.nodes_[body].asserts && max > kMostRoundsWithAssertions) {
      Unsupported(
          Concat("an anchor or a look-ahead in a group that repeats over ", kMostRoundsWithAssertions, " times"),
          "Move it out of the group.");
    }
    return Add({Op::kRepeat, {body}, min, max});
  }

  [[gnu::noinline]] uint32_t ReadAtom() {
    if (in_.Take("^") || in_.Take("\\A")) return Add({Op::kStart});
    if (in_.Take("$") || in_.Take("\\Z") || in_.Take("\\z")) return Add({Op::kEnd});
    if (in_.Take("\\b") || in_.Take("\\B")) Unsupported("a word boundary");
    if (uint32_t unused = 0, unused_max = 0; TakeBounds(unused, unused_max)) {
      in_.Refuse("repeats nothing", "Put a backslash before the sign to match it.");
    }
    const std::string_view from = in_.rest();
    if (from.size() >= 2 && from[0] == '\\') {
      if (const auto known = classes_.find(from.substr(0, 2)); known != classes_.end()) {
        in_.Take(known->first);
        return known->second;
      }
    }
    CharacterClass found = in_.Take(".") ? CharacterClass::Dot() : in_.Take("[") ? ReadBrackets() : ReadMember();
    const auto [entry, fresh] = classes_.try_emplace(from.substr(0, from.size() - in_.rest().size()));
    if (fresh) {
      entry->second = Add({Op::kClass, {}, static_cast<uint32_t>(pattern_.classes_.size())});
      pattern_.classes_.push_back(std::move(found));
    }
    return entry->second;
  }

  bool AtPosixClass() const {
    const std::string_view rest = in_.rest();
    if (!rest.starts_with("[:")) return false;
    const size_t end = rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 2);
    return end != rest.npos && end > 2 && rest.substr(end).starts_with(":]");
  }

  static bool IsNamedClass(std::string_view text) {
    return text.size() >= 2 && text[0] == '\\' && std::string_view("dDsSwWpP").find(text[1]) != text.npos;
  }

  CharacterClass ReadBrackets() {
    const bool negated = in_.Take("^");
    if (!negated && in_.AtOneOf("]")) in_.Refuse("has an empty class", "Write \\] for the character.");
    std::vector<CharRange> ecma;
    std::vector<CharRange> python;
    while (!in_.Take("]")) {
      if (AtPosixClass()) Unsupported("a POSIX class", "Write its ranges, as in [A-Za-z].");
      std::optional<CharacterClass> named = TakeNamedClass();
      if (named) {
        ecma.insert(ecma.end(), named->ecma.ranges().begin(), named->ecma.ranges().end());
        python.insert(python.end(), named->python.ranges().begin(), named->python.ranges().end());
        continue;
      }
      const char32_t first = ReadCharacter();
      const bool plain_dash = in_.rest().starts_with("-]") || (!in_.done() && IsNamedClass(in_.rest().substr(1)));
      const char32_t last = !plain_dash && in_.Take("-") ? ReadCharacter() : first;
      if (last < first) in_.Refuse("has a range that runs backwards");
      ecma.push_back({first, last});
      python.push_back({first, last});
    }
    const CharacterClass members = {CharSet(std::move(ecma)), CharSet(std::move(python))};
    return negated ? ~members : members;
  }

  CharacterClass ReadMember() {
    if (std::optional<CharacterClass> named = TakeNamedClass()) return std::move(*named);
    const char32_t code = ReadCharacter();
    return CharacterClass::Exactly({code, code});
  }

  std::optional<CharacterClass> TakeNamedClass() {
    const std::string_view rest = in_.rest();
    if (!IsNamedClass(rest)) return {};
    in_.Take(rest.substr(0, 2));
    std::optional<CharacterClass> found;
    if (rest[1] == 'p' || rest[1] == 'P') {
      const size_t end = rest.find('}');
      if (in_.AtOneOf("{") && end != rest.npos) found = CharacterClass::OfProperty(rest.substr(3, end - 3));
      if (!found)
        Unsupported("a Unicode property other than a general category", "Write its ranges, or one like \\p{L}.");
      in_.Take(rest.substr(2, end - 1));
      if (rest[1] == 'P') found = ~*found;
    } else {
      found = CharacterClass::OfEscape(rest[1]);
    }
    if (++named_classes_ > kMostNamedClasses) {
      in_.Refuse(Concat("has more than ", Grouped(kMostNamedClasses), " named classes"), {}, ErrorCode::kLimit);
    }
    return found;
  }

  char32_t ReadCharacter() {
    if (!in_.Take("\\")) return in_.TakeCharacter();
    if (in_.AtOneOf("123456789k")) Unsupported("a back-reference");
    const char32_t letter = in_.TakeCharacter();
    constexpr std::string_view kLetters = "bfnrtv";
    const bool is_letter = (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
    if (letter == '0') {
      if (in_.AtOneOf("0123456789")) Unsupported("an octal escape", "Write it with \\x.");
      return 0;
    }
    if (!is_letter) return letter;
    if (const size_t index = kLetters.find(static_cast<char>(letter)); index != kLetters.npos)
      return "\b\f\n\r\t\v"[index];
    if (letter == 'c') return in_.TakeCharacter() % 32;
    if (letter == 'U') return in_.TakeHex(8, 8);
    if (letter != 'u' && letter != 'x') in_.Refuse(Concat("has the unknown escape \\", static_cast<char>(letter)));
    if (in_.Take("{")) {
      const char32_t code = in_.TakeHex(1, 6);
      if (!in_.Take("}")) in_.Refuse("has an escape that is never closed");
      return code;
    }
    if (letter == 'x') return in_.TakeHex(2, 2);
    const char32_t unit = in_.TakeHex(4, 4);
    const size_t after = in_.offset();
    if (unit >> 10 == 0xd800 >> 10 && in_.Take("\\u") && !in_.AtOneOf("{")) {
      const char32_t low = in_.TakeHex(4, 4);
      if (low >> 10 == 0xdc00 >> 10) return 0x10000 + ((unit & 0x3ff) << 10) + (low & 0x3ff);
    }
    in_.Seek(after);
    return unit;
  }

  Pattern& pattern_;
  Scanner in_;
  std::unordered_map<std::string_view, uint32_t> classes_;  // nodes, by how they are written
  size_t named_classes_ = 0;
};

Pattern::Pattern(std::string_view text, std::string subject) { Reader(*this, text, std::move(subject)).ReadAll(); }

}  // namespace lodger::grammar
