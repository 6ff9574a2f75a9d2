#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/regex.h"
#include "text/unicode/unicode.h"

namespace lodger::tokenizer {
namespace {

using Op = Instruction::Op;

constexpr uint32_t kAllCategories = (2U << static_cast<unsigned>(unicode::Category::kCn)) - 1;
constexpr int kUnbounded = -1;

void AddRange(CharacterSet& set, char32_t first, char32_t last) {
  for (char32_t code = first; code <= last && code < set.latin1.size(); ++code) set.latin1.set(code);
  if (last >= set.latin1.size()) set.ranges.emplace_back(first, last);
}

// Of "L" or "Lu", say. No category is a member if the name is unknown.
CharacterSet CategorySet(std::string_view name) {
  CharacterSet set;
  set.categories = unicode::CategoriesNamed(name);
  for (char32_t code = 0; code < set.latin1.size(); ++code) {
    set.latin1[code] = (set.categories >> static_cast<int>(unicode::CategoryOf(code)) & 1) != 0;
  }
  return set;
}

CharacterSet SpaceSet() {
  CharacterSet set = CategorySet("Z");
  for (char32_t code = 0; code < set.latin1.size(); ++code) set.latin1[code] = unicode::IsWhiteSpace(code);
  return set;
}

CharacterSet Complement(CharacterSet set) {
  set.latin1.flip();
  if (set.ranges.empty()) {
    set.categories ^= kAllCategories;
  } else {
    set.negated = !set.negated;
  }
  return set;
}

struct Fragment {
  std::vector<Instruction> code;
  bool may_be_empty = true;

  int32_t size() const { return static_cast<int32_t>(code.size()); }
};

class Compiler {
 public:
  Compiler(std::string_view pattern, std::vector<CharacterSet>& sets) : pattern_(pattern), sets_(sets) {}

  std::vector<Instruction> Compile() {
    Fragment whole = Alternatives();
    if (at_ < pattern_.size()) Refuse("an unmatched parenthesis");
    whole.code.push_back({Op::kAccept});
    return std::move(whole.code);
  }

 private:
  [[noreturn]] void Refuse(std::string_view what) const {
    Fail(ErrorCode::kUnsupported, "The tokenizer's pattern ", Quoted(pattern_), " has ", what, " near byte ", at_,
         ", which Lodger does not support.");
  }

  bool Sees(std::string_view text) const { return pattern_.substr(at_).starts_with(text); }

  bool Take(std::string_view text) {
    if (!Sees(text)) return false;
    at_ += text.size();
    return true;
  }

  char32_t TakeCharacter() {
    if (at_ == pattern_.size()) Refuse("an unfinished class or escape");
    const Utf8Char character = DecodeUtf8(pattern_, at_);
    at_ += character.size;
    return character.code;
  }

  std::optional<int> TakeNumber(size_t base, int max_digits) {
    std::optional<int> number;
    for (; max_digits > 0 && at_ < pattern_.size(); --max_digits, ++at_) {
      const char c = pattern_[at_];
      const size_t digit = std::string_view("0123456789abcdef").find(c >= 'A' ? static_cast<char>(c | 0x20) : c);
      if (digit >= base) break;
      number = number.value_or(0) * static_cast<int>(base) + static_cast<int>(digit);
    }
    return number;
  }

  void Append(Fragment& to, const Fragment& more) const {
    if (to.code.size() + more.code.size() > Regex::kMaxInstructions) {
      Refuse(Concat("more than ", Grouped(Regex::kMaxInstructions), " steps"));
    }
    to.code.insert(to.code.end(), more.code.begin(), more.code.end());
    to.may_be_empty = to.may_be_empty && more.may_be_empty;
  }

  static Fragment Single(Instruction instruction) { return {{instruction}, instruction.op != Op::kCharacter}; }

  Fragment Matching(CharacterSet set) {
    if (sets_.size() == Regex::kMaxInstructions) Refuse(Concat("more than ", Grouped(sets_.size()), " characters"));
    sets_.push_back(std::move(set));
    return Single({.op = Op::kCharacter, .index = static_cast<uint32_t>(sets_.size() - 1)});
  }

  Fragment Enclosed(Op op, const Fragment& body) const {
    Fragment result = Single({op, body.size() + 2});
    Append(result, body);
    Append(result, Single({Op::kAccept}));
    result.may_be_empty = op != Op::kAtomic || body.may_be_empty;
    return result;
  }

  Fragment Alternatives() {
    Fragment result = Sequence();
    while (Take("|")) {
      const Fragment other = Sequence();
      Fragment both = Single({Op::kFork, 1, result.size() + 2});
      Append(both, result);
      Append(both, Single({Op::kJump, other.size() + 1}));
      Append(both, other);
      both.may_be_empty = result.may_be_empty || other.may_be_empty;
      result = std::move(both);
    }
    return result;
  }

  Fragment Sequence() {
    Fragment result;
    while (at_ < pattern_.size() && !Sees("|") && !Sees(")")) {
      Fragment item = Atom();
      // In Oniguruma x{1,3}+ is not possessive but a repeat of a repeat.
      if (Quantify(item)) Quantify(item);
      Append(result, item);
    }
    return result;
  }

  bool Quantify(Fragment& item) {
    if (Sees("?") || Sees("*") || Sees("+")) {
      const char32_t sign = TakeCharacter();
      const bool lazy = Take("?");
      item = Repeated(item, sign == '+' ? 1 : 0, sign == '?' ? 1 : kUnbounded, lazy);
      if (!lazy && Take("+")) item = Enclosed(Op::kAtomic, item);
      return true;
    }
    if (!Take("{")) return false;
    const std::optional<int> least = TakeNumber(10, 4);
    const bool range = Take(",");
    const std::optional<int> most = range ? TakeNumber(10, 4) : least;
    if (!Take("}") || (!least && !most) || (least && most && *most < *least)) Refuse("a malformed repeat");
    item = Repeated(item, least.value_or(0), most.value_or(kUnbounded), range && Take("?"));
    return true;
  }

  Fragment Repeated(const Fragment& item, int least, int most, bool lazy) const {
    if (item.may_be_empty && most != 1) Refuse("a repeat of something that may be empty");
    const auto fork = [lazy](int32_t more, int32_t done) {
      return Single({Op::kFork, lazy ? done : more, lazy ? more : done});
    };
    Fragment result;
    for (int count = 0; count < least; ++count) Append(result, item);
    if (most == kUnbounded) {
      Append(result, fork(1, item.size() + 2));
      Append(result, item);
      Append(result, Single({Op::kJump, -item.size() - 1}));
    }
    for (int left = most - least; left > 0; --left) {
      Append(result, fork(1, left * (item.size() + 1)));
      Append(result, item);
    }
    result.may_be_empty = item.may_be_empty || least == 0;
    return result;
  }

  Fragment Atom() {
    if (Take("(")) return Group();
    if (Take("[")) return Matching(Class());
    if (Take("^")) return Single({Op::kLineStart});
    if (Take("$")) return Single({Op::kLineEnd});
    if (Take("\\A")) return Single({Op::kTextStart});
    if (Take("\\z")) return Single({Op::kTextEnd});
    if (Sees("?") || Sees("*") || Sees("+") || Sees("{")) Refuse("a repeat of nothing");
    if (std::optional<CharacterSet> named = NamedSet()) return Matching(std::move(*named));
    CharacterSet set;
    if (Take(".")) {
      AddRange(set, '\n', '\n');
      return Matching(Complement(set));
    }
    // Oniguruma lets one character, such as a sharp s or a ligature, match each of these pairs.
    for (const std::string_view pair : {"ss", "st", "ff", "fi", "fl"}) {
      const auto sees = [&](size_t i) { return at_ + i < pattern_.size() && (pattern_[at_ + i] | 0x20) == pair[i]; };
      if (ignore_case_ && sees(0) && sees(1)) Refuse(Concat(Quoted(pair), " in any letter case"));
    }
    const char32_t code = Literal();
    AddLiterals(set, code, code);
    return Matching(set);
  }

  Fragment Group() {
    if (++depth_ > Regex::kMaxDepth) Refuse(Concat("groups nested more than ", Regex::kMaxDepth, " deep"));
    const bool outer_ignore_case = ignore_case_;
    std::optional<Op> op;
    if (Take("?=")) {
      op = Op::kAhead;
    } else if (Take("?!")) {
      op = Op::kNotAhead;
    } else if (Take("?>")) {
      op = Op::kAtomic;
    } else if (Take("?i:")) {
      ignore_case_ = true;
    } else if (!Take("?:") && Sees("?")) {
      Refuse(Concat("the group ", Quoted(pattern_.substr(at_ - 1, 4))));
    }
    Fragment body = Alternatives();
    if (!Take(")")) Refuse("an unmatched parenthesis");
    ignore_case_ = outer_ignore_case;
    --depth_;
    if (op) return Enclosed(*op, body);
    return body;
  }

  CharacterSet Class() {
    if (++depth_ > Regex::kMaxDepth) Refuse(Concat("classes nested more than ", Regex::kMaxDepth, " deep"));
    const bool negated = Take("^");
    CharacterSet set;
    do {
      if (Sees("&&") || Sees("[:")) Refuse(Concat(Quoted(pattern_.substr(at_, 2)), " in a class"));
      if (const std::optional<CharacterSet> part = Take("[") ? Class() : NamedSet()) {
        if (part->negated) Refuse("a negated class inside a class");
        set.latin1 |= part->latin1;
        set.categories |= part->categories;
        set.ranges.insert(set.ranges.end(), part->ranges.begin(), part->ranges.end());
      } else {
        const char32_t first = Literal();
        const char32_t last = !Sees("-]") && Take("-") ? Literal() : first;
        if (last < first) Refuse("a range that runs backwards");
        AddLiterals(set, first, last);
      }
      if (set.ranges.size() > Regex::kMaxInstructions) Refuse("too many ranges in a class");
    } while (!Take("]"));
    --depth_;
    return negated ? Complement(set) : set;
  }

  std::optional<CharacterSet> NamedSet() {
    if (Take("\\s")) return SpaceSet();
    if (Take("\\S")) return Complement(SpaceSet());
    if (Take("\\d")) return CategorySet("Nd");
    if (Take("\\D")) return Complement(CategorySet("Nd"));
    const bool negated = Take("\\P{");
    if (!negated && !Take("\\p{")) return std::nullopt;
    const std::string_view name = pattern_.substr(at_, pattern_.find('}', at_) - at_);
    at_ += name.size();
    const CharacterSet set = CategorySet(name);
    if (set.categories == 0 || !Take("}")) Refuse(Concat("the property ", Quoted(name)));
    if (ignore_case_) Refuse("a property in any letter case");
    return negated ? Complement(set) : set;
  }

  char32_t Literal() {
    if (!Take("\\")) return TakeCharacter();
    constexpr std::string_view kControls = "tnvfr";  // U+0009 onwards
    const char32_t code = TakeCharacter();
    if (code == 'u' || code == 'x') {
      const bool braced = code == 'x' && Take("{");
      const int digits = code == 'u' ? 4 : 2;
      const std::optional<int> value = TakeNumber(16, braced ? 6 : digits);
      // \x80 and above are bytes, not characters.
      if (!value || (braced ? !Take("}") : code == 'x' && *value >= 0x80)) Refuse("a malformed character number");
      return static_cast<char32_t>(*value);
    }
    if (code >= 0x80 || code == '_' || !unicode::IsWordCharacter(code)) return code;
    const size_t control = kControls.find(static_cast<char>(code));
    if (control == std::string_view::npos) Refuse(Concat("the escape \\", static_cast<char>(code)));
    return static_cast<char32_t>('\t' + control);
  }

  void AddLiterals(CharacterSet& set, char32_t first, char32_t last) const {
    AddRange(set, first, last);
    if (!ignore_case_) return;
    if (last >= 0x80) Refuse("a character beyond ASCII in any letter case");
    for (char32_t code = first; code <= last; ++code) {
      const char32_t lower = code | 0x20;
      if (lower < 'a' || lower > 'z') continue;
      set.latin1.set(code ^ 0x20);
      if (lower == 's') AddRange(set, 0x17f, 0x17f);    // the long s
      if (lower == 'k') AddRange(set, 0x212a, 0x212a);  // the kelvin sign
    }
  }

  std::string_view pattern_;
  std::vector<CharacterSet>& sets_;
  size_t at_ = 0;
  int depth_ = 0;
  bool ignore_case_ = false;
};

}  // namespace

Regex::Regex(std::string_view pattern) {
  program_ = Compiler(pattern, sets_).Compile();
  for (Instruction& instruction : program_) {
    if (instruction.op == Op::kFork) instruction.index = forks_++;
  }
}

}  // namespace lodger::tokenizer
