// The operations of strings.h, and Python's string methods.
#include "text/template/strings.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/template/builtins.h"
#include "text/template/formatting.h"
#include "text/template/operators.h"
#include "text/template/printing.h"

namespace lodger::jinja {
namespace {

void AddPiece(Budget& budget, std::vector<Value>& pieces, const Value& string, size_t begin, size_t end) {
  budget.Step();
  CheckItemCount(pieces.size() + 1);
  pieces.push_back(string.Substring(begin, end));
}

// A negative limit never counts down to zero within the budget.
void SplitAtSpace(const Call& call, bool from_right, int64_t limit, std::vector<Value>& pieces) {
  const std::string_view text = call.self.bytes();
  call.budget.Step(text.size() / 2);
  const auto is_space = [&](size_t at) { return IsSpace(DecodeUtf8(text, at).code); };
  if (from_right) {
    for (size_t end = WithoutTrailingSpace(text).size(); end > 0;) {
      size_t begin = limit-- == 0 ? 0 : end;
      while (begin > 0 && !is_space(PreviousCharacter(text, begin))) begin = PreviousCharacter(text, begin);
      AddPiece(call.budget, pieces, call.self, begin, end);
      end = WithoutTrailingSpace(text.substr(0, begin)).size();
    }
    return;
  }
  for (size_t begin = SkipSpace(text, 0); begin < text.size();) {
    size_t end = limit-- == 0 ? text.size() : begin;
    while (end < text.size() && !is_space(end)) end = NextCharacter(text, end);
    AddPiece(call.budget, pieces, call.self, begin, end);
    begin = SkipSpace(text, end);
  }
}

std::string_view Separator(const Call& call) {
  if (call.String(0).bytes().empty()) Raise("the separator of ", call.name, " cannot be empty.");
  return call[0].bytes();
}

// The first or last match that lies between `begin` and `end`.
size_t Search(const Call& call, bool from_right, std::string_view part, size_t begin, size_t end) {
  const std::string_view text = call.self.bytes().substr(begin, end - begin);
  const size_t at = from_right ? FindLast(call.budget, text, part) : Find(call.budget, text, part);
  return at == kNowhere ? at : begin + at;
}

Value Split(const Call& call, bool from_right) {
  std::vector<Value> pieces;
  int64_t limit = std::max<int64_t>(call.Integer(1, -1), -1);
  if (call.Has(0)) {
    const std::string_view separator = Separator(call);
    size_t begin = 0;
    size_t end = call.self.bytes().size();
    for (; limit != 0; --limit) {
      const size_t at = Search(call, from_right, separator, begin, end);
      if (at == kNowhere) break;
      if (from_right) {
        AddPiece(call.budget, pieces, call.self, at + separator.size(), std::exchange(end, at));
      } else {
        AddPiece(call.budget, pieces, call.self, std::exchange(begin, at + separator.size()), at);
      }
    }
    AddPiece(call.budget, pieces, call.self, begin, end);
  } else {
    SplitAtSpace(call, from_right, limit, pieces);
  }
  if (from_right) std::reverse(pieces.begin(), pieces.end());
  return Value::List(call.budget, std::move(pieces));
}

Value Partition(const Call& call, bool from_right) {
  const size_t size = call.self.bytes().size();
  size_t begin = Search(call, from_right, Separator(call), 0, size);
  size_t end = begin + call[0].bytes().size();
  if (begin == kNowhere) begin = end = from_right ? 0 : size;
  return Value::List(call.budget,
                     {call.self.Substring(0, begin), call.self.Substring(begin, end), call.self.Substring(end, size)},
                     Flavor::kTuple);
}

// The bytes between the arguments start and end. Empty if they are out of order, where even "" is not found.
std::optional<ByteRange> Window(const Call& call) {
  const TextView text = call.self.text();
  const int64_t start = call.Integer(1);
  const ByteRange window{ClampedOffsetOf(call.budget, text, start),
                         ClampedOffsetOf(call.budget, text, call.Integer(2, INT64_MAX))};
  if (window.begin > window.end || (window.begin == text.size() && start > Length(call.budget, call.self)))
    return std::nullopt;
  return window;
}

Value Locate(const Call& call, bool from_right, bool required) {
  const std::string_view part = call.String(0).bytes();
  const std::optional<ByteRange> window = Window(call);
  const size_t at = window ? Search(call, from_right, part, window->begin, window->end) : kNowhere;
  if (at == kNowhere && required) Raise(call.name, " did not find ", Quoted(part), " in the string.");
  return Value::Integer(at == kNowhere ? -1 : CountCharacters(call.budget, call.self.text().Sub(0, at)));
}

Value Count(const Call& call) {
  const std::string_view part = call.String(0).bytes();
  const std::optional<ByteRange> window = Window(call);
  if (!window) return Value::Integer(0);
  const TextView text = call.self.text().Sub(window->begin, window->end);
  if (part.empty()) return Value::Integer(CountCharacters(call.budget, text) + 1);
  int64_t count = 0;
  for (size_t at = 0; (at = Find(call.budget, text.bytes, part, at)) != kNowhere; at += part.size()) ++count;
  return Value::Integer(count);
}

Value HasAffix(const Call& call, bool suffix) {
  const std::optional<ByteRange> window = Window(call);
  for (const Value& affix : call[0].is(Flavor::kTuple) ? Items(call.budget, call[0]) : std::vector<Value>{call[0]}) {
    if (!affix.is_string()) call.FailType("a string or a tuple of strings", affix);
    if (!window) continue;
    call.budget.Scan(affix.bytes().size());
    const std::string_view text = call.self.text().Sub(window->begin, window->end).bytes;
    if (suffix ? text.ends_with(affix.bytes()) : text.starts_with(affix.bytes())) return Value::Bool(true);
  }
  return Value::Bool(false);
}

Value RemoveAffix(const Call& call, bool suffix) {
  const std::string_view text = call.self.bytes();
  const std::string_view affix = call.String(0).bytes();
  call.budget.Scan(affix.size());
  if (suffix) return text.ends_with(affix) ? call.self.Substring(0, text.size() - affix.size()) : call.self;
  return text.starts_with(affix) ? call.self.Substring(affix.size(), text.size()) : call.self;
}

Value JoinStrings(const Call& call) {
  const std::vector<Value> items = Items(call.budget, call[0]);
  for (const Value& item : items) {
    if (!item.is_string()) call.FailType("strings", item);
  }
  return Join(call.budget, call.self, items);
}

Value ZeroFill(const Call& call) {
  const TextView text = call.self.text();
  const size_t sign = text.bytes.starts_with('-') || text.bytes.starts_with('+') ? 1 : 0;
  Text out(call.budget);
  out.Append(text.Sub(0, sign));
  out.Fill('0', std::max<int64_t>(call.Integer(0), 0) - CountCharacters(call.budget, text),
           text.size() > 0 && text.trusted(0));
  out.Append(text.From(sign));
  return Value::String(std::move(out));
}

Value IsAll(const Call& call, bool (*test)(char32_t), bool if_empty = false) {
  const std::string_view text = call.self.bytes();
  for (size_t at = 0; at < text.size(); at = NextCharacter(text, at)) {
    call.budget.Step();
    if (!test(DecodeUtf8(text, at).code)) return Value::Bool(false);
  }
  return Value::Bool(if_empty || !text.empty());
}

// Python also counts some other numerals, by a property that the Unicode tables leave out.
bool IsDigit(char32_t code) {
  if (IsNumeric(code) && !IsDecimal(code)) Unsupported("isdigit on a numeral that is no decimal digit");
  return IsDecimal(code);
}

constexpr auto kMethods = std::to_array<Builtin>({
    {"capitalize", "", [](const Call& c) { return ChangeCase(c.budget, c.self, Case::kCapitalized); }},
    {"center", "width fillchar?",
     [](const Call& c) { return Pad(c.budget, c.self, c.Integer(0), c.OrNone(1), Side::kBoth); }},
    {"count", "sub start? end?", Count},
    {"endswith", "suffix start? end?", [](const Call& c) { return HasAffix(c, true); }},
    {"find", "sub start? end?", [](const Call& c) { return Locate(c, false, false); }},
    {"format", "*", [](const Call& c) { return FormatWithBraces(c.budget, c.self, c.arguments); }},
    {"index", "sub start? end?", [](const Call& c) { return Locate(c, false, true); }},
    {"isalnum", "", [](const Call& c) { return IsAll(c, [](char32_t x) { return IsLetter(x) || IsNumeric(x); }); }},
    {"isalpha", "", [](const Call& c) { return IsAll(c, IsLetter); }},
    {"isascii", "", [](const Call& c) { return IsAll(c, [](char32_t x) { return x < 0x80; }, true); }},
    {"isdecimal", "", [](const Call& c) { return IsAll(c, IsDecimal); }},
    {"isdigit", "", [](const Call& c) { return IsAll(c, IsDigit); }},
    {"islower", "", [](const Call& c) { return Value::Bool(IsAllInCase(c.budget, c.self, IsLower)); }},
    {"isprintable", "", [](const Call& c) { return IsAll(c, IsPrintable, true); }},
    {"isspace", "", [](const Call& c) { return IsAll(c, IsSpace); }},
    {"isupper", "", [](const Call& c) { return Value::Bool(IsAllInCase(c.budget, c.self, IsUpper)); }},
    {"join", "iterable", JoinStrings},
    {"ljust", "width fillchar?",
     [](const Call& c) { return Pad(c.budget, c.self, c.Integer(0), c.OrNone(1), Side::kRight); }},
    {"lower", "", [](const Call& c) { return ChangeCase(c.budget, c.self, Case::kLower); }},
    {"lstrip", "chars?", [](const Call& c) { return Strip(c.budget, c.self, c.OrNone(0), Side::kLeft); }},
    {"partition", "sep", [](const Call& c) { return Partition(c, false); }},
    {"removeprefix", "prefix", [](const Call& c) { return RemoveAffix(c, false); }},
    {"removesuffix", "suffix", [](const Call& c) { return RemoveAffix(c, true); }},
    {"replace", "old new count?",
     [](const Call& c) { return Replace(c.budget, c.self, c.String(0), c.String(1), c.Integer(2, -1)); }},
    {"rfind", "sub start? end?", [](const Call& c) { return Locate(c, true, false); }},
    {"rindex", "sub start? end?", [](const Call& c) { return Locate(c, true, true); }},
    {"rjust", "width fillchar?",
     [](const Call& c) { return Pad(c.budget, c.self, c.Integer(0), c.OrNone(1), Side::kLeft); }},
    {"rpartition", "sep", [](const Call& c) { return Partition(c, true); }},
    {"rsplit", "sep? maxsplit?", [](const Call& c) { return Split(c, true); }},
    {"rstrip", "chars?", [](const Call& c) { return Strip(c.budget, c.self, c.OrNone(0), Side::kRight); }},
    {"split", "sep? maxsplit?", [](const Call& c) { return Split(c, false); }},
    {"splitlines", "keepends?",
     [](const Call& c) { return Value::List(c.budget, SplitLines(c.budget, c.self, c.Flag(0))); }},
    {"startswith", "prefix start? end?", [](const Call& c) { return HasAffix(c, false); }},
    {"strip", "chars?", [](const Call& c) { return Strip(c.budget, c.self, c.OrNone(0), Side::kBoth); }},
    {"title", "", [](const Call& c) { return ChangeCase(c.budget, c.self, Case::kTitle); }},
    {"upper", "", [](const Call& c) { return ChangeCase(c.budget, c.self, Case::kUpper); }},
    {"zfill", "width", ZeroFill},
});

}  // namespace

const Builtin* FindStringMethod(std::string_view name) { return FindIn(kMethods, name); }

Value Strip(Budget& budget, const Value& string, const Value& characters, Side side) {
  if (!characters.is_none() && !characters.is_string())
    Raise("strip needs a string, not ", characters.type_name(), ".");
  const std::string_view text = string.bytes();
  const auto strips = [&](size_t at) {
    budget.Step();
    if (characters.is_none()) return IsSpace(DecodeUtf8(text, at).code);
    return Find(budget, characters.bytes(), text.substr(at, NextCharacter(text, at) - at)) != kNowhere;
  };
  size_t begin = 0;
  size_t end = text.size();
  while (side != Side::kRight && begin < end && strips(begin)) begin = NextCharacter(text, begin);
  while (side != Side::kLeft && begin < end && strips(PreviousCharacter(text, end))) end = PreviousCharacter(text, end);
  return string.Substring(begin, end);
}

Value ChangeCase(Budget& budget, const Value& string, Case wanted) {
  Text out(budget);
  AppendInCase(out, string.text(), wanted);
  return Value::String(std::move(out)).WithMarkup(string.is_markup() && wanted != Case::kJinjaTitle);
}

Value Replace(Budget& budget, const Value& string, const Value& old, const Value& replacement, int64_t count) {
  const TextView text = string.text();
  Text out(budget);
  size_t copied = 0;
  size_t from = 0;
  for (int64_t done = 0; done != count; ++done) {
    const size_t at = Find(budget, text.bytes, old.bytes(), from);
    if (at == kNowhere) break;
    out.Append(text.Sub(copied, at));
    out.Append(replacement.text());
    copied = at + old.bytes().size();
    from = old.truthy() ? copied : NextCharacter(text.bytes, at);
  }
  out.Append(text.From(copied));
  return Value::String(std::move(out));
}

std::vector<Value> SplitLines(Budget& budget, const Value& string, bool keep_ends) {
  constexpr std::u32string_view kBreaks = U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029";
  const std::string_view text = string.bytes();
  budget.Step(text.size() / 2);
  std::vector<Value> lines;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t next = text.substr(at, 2) == "\r\n" ? at + 2 : NextCharacter(text, at);
    if (kBreaks.find(DecodeUtf8(text, at).code) != kNowhere) {
      AddPiece(budget, lines, string, std::exchange(begin, next), keep_ends ? next : at);
    }
    at = next;
  }
  if (begin < text.size()) AddPiece(budget, lines, string, begin, text.size());
  return lines;
}

Value Join(Budget& budget, const Value& separator, const std::vector<Value>& items) {
  Text out(budget);
  for (const Value& item : items) {
    if (&item != items.data()) AppendString(out, separator);
    AppendString(out, item);
  }
  return Value::String(std::move(out));
}

Value Pad(Budget& budget, const Value& string, int64_t width, const Value& fill, Side side) {
  const Value filler = fill.is_none() ? Value::String(budget, " ", false) : fill;
  if (!filler.is_string() || Length(budget, filler) != 1) Raise("padding needs a single character.");
  const int64_t size = Length(budget, string);
  const int64_t missing = std::max(width, size) - size;
  int64_t left = side == Side::kLeft ? missing : 0;
  if (side == Side::kBoth) left = missing / 2 + (missing & width & 1);  // where Python puts the odd one
  Text out(budget);
  out.Repeat(filler.text(), left);
  out.Append(string.text());
  out.Repeat(filler.text(), missing - left);
  return Value::String(std::move(out)).WithMarkup(string.is_markup());
}

bool IsAllInCase(Budget& budget, const Value& string, bool (*test)(char32_t)) {
  const std::string_view text = string.bytes();
  bool found = false;
  for (size_t at = 0; at < text.size(); at = NextCharacter(text, at)) {
    budget.Step();
    const char32_t code = DecodeUtf8(text, at).code;
    if (IsCased(code) && !test(code)) return false;
    found = found || test(code);
  }
  return found;
}

}  // namespace lodger::jinja
