// The filters for strings and numbers.
#include <algorithm>
#include <cmath>

#include "base/utf8.h"
#include "text/template/builtins.h"
#include "text/template/formatting.h"
#include "text/template/numbers.h"
#include "text/template/operators.h"
#include "text/template/printing.h"
#include "text/template/strings.h"

namespace lodger::jinja {
namespace {

Value Input(const Call& call) { return ToString(call.budget, call.self); }

// A string as it is, or that many spaces.
Value Indentation(const Call& call, size_t index, int64_t fallback) {
  if (call.Has(index) && call[index].is_string()) return call[index];
  Text spaces(call.budget);
  spaces.Fill(' ', call.Integer(index, fallback), !call.Has(index) || call[index].trusted());
  return Value::String(std::move(spaces));
}

Value Default(const Call& call) {
  if (!call.self.is_undefined() && (!call.Flag(1) || call.self.truthy())) return call.self;
  return call.Given(0) ? call[0] : Value::String(call.budget, "", true);
}

Value Format(const Call& call) {
  const auto& [positional, named] = call.arguments;
  if (named.empty())
    return FormatWithPercent(call.budget, Input(call), Value::List(call.budget, positional, Flavor::kTuple));
  if (!positional.empty()) Raise("format takes arguments with names or without, but not both.");
  Dict values(call.budget);
  for (const auto& [name, value] : named) values.Set(name, value);
  return FormatWithPercent(call.budget, Input(call), Value::Of(std::move(values)));
}

Value Indent(const Call& call) {
  if (!call.self.is_string()) call.FailType("a string", call.self);
  const Value indentation = Indentation(call, 0, 4);
  // Jinja2 adds a line break, so that one at the end survives the split.
  const Value text = call.self.Appended(call.budget, Value::String(call.budget, "\n", false).text());
  const std::vector<Value> lines = SplitLines(call.budget, text, false);
  Text out(call.budget);
  for (size_t i = 0; i < lines.size(); ++i) {
    const TextView line = lines[i].text();
    if (i == 0 ? call.Flag(1) : (line.size() > 0 || call.Flag(2))) out.Append(indentation.text());
    out.Append(line);
    // A line shares the text's marks, and its break's mark comes right after its own.
    if (i + 1 < lines.size()) out.Append("\n", line.trusted(line.size()));
  }
  return Value::String(std::move(out)).WithMarkup(call.self.is_markup());
}

Value ToJson(const Call& call) {
  JsonStyle style{.ensure_ascii = call.Flag(0), .sort_keys = call.Flag(3)};
  if (call.Has(1)) style.indent = Indentation(call, 1, 0);
  if (call.Has(2)) {
    const std::vector<Value> separators = Items(call.budget, call[2]);
    if (separators.size() != 2 || !separators[0].is_string() || !separators[1].is_string()) {
      Raise("the separators of tojson must be two strings.");
    }
    style.item_separator = separators[0];
    style.key_separator = separators[1];
  } else {
    style.item_separator = Value::String(call.budget, call.Has(1) ? "," : ", ", false);
    style.key_separator = Value::String(call.budget, ": ", false);
  }
  Text out(call.budget);
  AppendJson(out, call.self, style);
  return Value::String(std::move(out));
}

Value TruncateText(const Call& call) {
  const Value end = call.Given(2) ? call.String(2) : Value::String(call.budget, "...", true);
  const int64_t length = call.Integer(0, 255);
  const int64_t leeway = call.Integer(3, 5);
  if (length < Length(call.budget, end) || leeway < 0)
    Raise("truncate needs room for its end, and no negative leeway.");
  if (Length(call.budget, call.self) - leeway <= length) return call.self;
  if (!call.self.is_string()) call.FailType("a string", call.self);
  size_t cut = ClampedOffsetOf(call.budget, call.self.text(), length - Length(call.budget, end));
  if (!call.Flag(1)) cut = std::min(cut, FindLast(call.budget, call.self.bytes().substr(0, cut), " "));
  return Apply(call.budget, Operator::kAdd, call.self.Substring(0, cut), end);
}

Value WordCount(const Call& call) {
  const Value input = Input(call);
  const std::string_view text = input.bytes();
  call.budget.Step(text.size());
  int64_t count = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size(); at = NextCharacter(text, at)) {
    const char32_t code = DecodeUtf8(text, at).code;
    const bool was_in_word = std::exchange(in_word, code == '_' || IsLetter(code) || IsNumeric(code));
    if (in_word && !was_in_word) ++count;
  }
  return Value::Integer(count);
}

// The input without its white space, and whether all of that is trusted.
std::pair<std::string, bool> NumberText(const Call& call) {
  const Value stripped = Strip(call.budget, call.self, Value::None(), Side::kBoth);
  const TextView text = stripped.text();
  call.budget.Step(text.size());
  bool trusted = true;
  for (size_t at = 0; at < text.size(); at = NextCharacter(text.bytes, at)) {
    const char32_t code = DecodeUtf8(text.bytes, at).code;
    if (code >= 0x80 && IsDecimal(code)) Unsupported("reading a number in digits other than 0 to 9");
    trusted = trusted && text.trusted(at);
  }
  return {std::string(text.bytes), trusted};
}

// Undefined if the input is no number.
Value AsReal(const Call& call) {
  call.self.RequireDefined();
  if (call.self.is_big_integer()) Unsupported("making a float of ", call.self.type_name());
  if (call.self.is_number()) return Value::Real(call.self.real(), call.self.trusted());
  if (!call.self.is_string()) return {};
  const auto [text, trusted] = NumberText(call);
  const std::optional<double> real = ParseReal(text);
  return real ? Value::Real(*real, trusted) : Value();
}

Value ToFloat(const Call& call) {
  Value real = AsReal(call);
  if (!real.is_undefined()) return real;
  return call.Given(0) ? call[0] : Value::Real(0);
}

Value ToInt(const Call& call) {
  if (call.self.is_big_integer()) return call.self;
  if (call.self.is_whole()) return Value::Integer(call.self.integer(), call.self.trusted());
  if (const int64_t base = call.Integer(1, 10); call.self.is_string() && base >= 0 && base != 1 && base <= 36) {
    const auto [text, trusted] = NumberText(call);
    if (const auto integer = ParseInteger(text, static_cast<int>(base))) return Value::Integer(*integer, trusted);
  }
  const Value real = AsReal(call);
  if (real.is_number() && std::isfinite(real.real())) return Value::Integer(Truncate(real.real()), real.trusted());
  return call.Given(0) ? call[0] : Value::Integer(0);
}

Value Absolute(const Call& call) {
  const Value negated = Negate(call.self);
  return std::signbit(call.self.real()) ? negated : Negate(negated);
}

Value Round(const Call& call) {
  constexpr int64_t kMaxDigits = 18;
  if (!call.self.is_number()) call.FailType("a number", call.self);
  const int64_t digits = call.Integer(0);
  const std::string_view method = call.Given(1) ? call.String(1).bytes() : "common";
  if (digits < 0 || digits > kMaxDigits) Unsupported("rounding to ", Concat(digits), " digits");
  if (method == "common") {
    if (call.self.is_whole()) return Value::Integer(call.self.integer(), call.self.trusted());
    const std::string rounded = SpellReal(call.self.real(), 'f', digits);
    call.budget.Step(32 + rounded.size());
    return Value::Real(ParseReal(rounded).value_or(0), call.self.trusted());
  }
  if (method != "ceil" && method != "floor") Raise("the method of round must be common, ceil or floor.");
  const double scale = Apply(call.budget, Operator::kPower, Value::Integer(10), Value::Integer(digits)).real();
  const double scaled = call.self.real() * scale;
  const int64_t whole = Truncate(method == "ceil" ? std::ceil(scaled) : std::floor(scaled));
  return Value::Real(static_cast<double>(whole) / scale, call.self.trusted());
}

Value ReplaceText(const Call& call) {
  return Replace(call.budget, Input(call), ToString(call.budget, call[0]), ToString(call.budget, call[1]),
                 call.Integer(2, -1));
}

Value Escape(const Call& call) { return Escaped(call.budget, call.self); }

constexpr auto kFilters = std::to_array<Builtin>({
    {"abs", "", Absolute},
    {"capitalize", "", [](const Call& c) { return ChangeCase(c.budget, Input(c), Case::kCapitalized); }},
    {"center", "width?",
     [](const Call& c) { return Pad(c.budget, Input(c), c.Integer(0, 80), Value::None(), Side::kBoth); }},
    {"d", "default_value? boolean?", Default},
    {"default", "default_value? boolean?", Default},
    {"e", "", Escape},
    {"escape", "", Escape},
    {"float", "default?", ToFloat},
    {"forceescape", "", [](const Call& c) { return Escaped(c.budget, Input(c).WithMarkup(false)); }},
    {"format", "*", Format},
    {"indent", "width? first? blank?", Indent},
    {"int", "default? base?", ToInt},
    {"lower", "", [](const Call& c) { return ChangeCase(c.budget, Input(c), Case::kLower); }},
    {"replace", "old new count?", ReplaceText},
    {"round", "precision? method?", Round},
    {"safe", "", [](const Call& c) { return Input(c).WithMarkup(true); }},
    {"string", "", Input},
    {"title", "", [](const Call& c) { return ChangeCase(c.budget, Input(c), Case::kJinjaTitle); }},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", ToJson},
    {"trim", "chars?", [](const Call& c) { return Strip(c.budget, Input(c), c.OrNone(0), Side::kBoth); }},
    {"truncate", "length? killwords? end? leeway?", TruncateText},
    {"upper", "", [](const Call& c) { return ChangeCase(c.budget, Input(c), Case::kUpper); }},
    {"wordcount", "", WordCount},
});

}  // namespace

const Builtin* FindFilter(std::string_view name) {
  const Builtin* filter = FindIn(kFilters, name);
  return filter != nullptr ? filter : FindListFilter(name);
}

}  // namespace lodger::jinja
