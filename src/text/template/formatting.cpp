#include "text/template/formatting.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "text/template/characters.h"
#include "text/template/numbers.h"
#include "text/template/operators.h"
#include "text/template/printing.h"

namespace lodger::jinja {
namespace {

// How one value is written, in either format language.
struct Field {
  TextView fill;  // empty for a space, or for a zero if `zero`
  char align = 0;
  char sign = '-';
  bool zero = false;
  char grouping = 0;
  int64_t width = 0;
  int64_t precision = -1;
  char type = 0;
};

bool IsOneOf(char byte, std::string_view set) { return set.find(byte) != kNowhere; }

class Cursor {
 public:
  explicit Cursor(std::string_view text, size_t at = 0) : text_(text), at_(at) {}

  // Gives the character taken, or 0.
  char Take(std::string_view any_of) { return !done() && IsOneOf(text_[at_], any_of) ? text_[at_++] : '\0'; }
  char TakeAny() { return done() ? '\0' : text_[at_++]; }
  int64_t TakeNumber() {
    int64_t number = 0;
    while (const char digit = Take("0123456789")) number = std::min<int64_t>(number * 10 + (digit - '0'), INT32_MAX);
    return number;
  }
  bool done() const { return at_ >= text_.size(); }
  size_t at() const { return at_; }

 private:
  std::string_view text_;
  size_t at_;
};

void AppendPadded(Text& out, std::string_view sign, TextView body, const Field& field, char default_align) {
  const int64_t size = CountCharacters(out.budget(), body) + static_cast<int64_t>(sign.size());
  const int64_t missing = std::max<int64_t>(field.width - size, 0);
  const char align = field.align != 0 ? field.align : default_align;
  const bool trusted = body.size() > 0 && body.trusted(0);
  const auto pad = [&](int64_t count) {
    if (field.fill.size() > 0) return out.Repeat(field.fill, count);
    out.Fill(field.zero ? '0' : ' ', count, trusted);
  };
  int64_t before = align == '^' ? missing / 2 : missing;
  if (align == '<') before = 0;
  if (align == '=') out.Append(sign, trusted);
  pad(before);
  if (align != '=') out.Append(sign, trusted);
  out.Append(body);
  pad(missing - before);
}

void AppendTextField(Text& out, TextView text, const Field& field, char default_align) {
  if (field.precision >= 0) text = text.Sub(0, ClampedOffsetOf(out.budget(), text, field.precision));
  AppendPadded(out, "", text, field, default_align);
}

// Without the sign.
std::string SpellNumber(const Value& number, const Field& field) {
  const char type = static_cast<char>(field.type | 0x20);
  if (number.is_whole() && (field.type == 0 || IsOneOf(field.type, "dboxX"))) {
    const auto bits = static_cast<uint64_t>(number.integer());
    int base = type == 'x' ? 16 : 10;
    if (type == 'b' || type == 'o') base = type == 'b' ? 2 : 8;
    if (field.precision >= 0) Unsupported("a precision for an integer");
    return SpellDigits(number.integer() < 0 ? 0 - bits : bits, base);
  }
  const double size = std::fabs(number.real());
  const int64_t precision = field.precision < 0 ? 6 : field.precision;
  if (IsOneOf(field.type, "eEfFgG")) return SpellReal(size, type, precision);
  if (field.type == '%') return SpellReal(size * 100, 'f', precision) + '%';
  if (field.type == 0 && field.precision < 0) return SpellReal(size);
  Unsupported("the format type ", Quoted({&field.type, 1}), " for ", number.type_name());
}

void AppendNumberField(Text& out, const Value& number, const Field& field) {
  number.RequireDefined();
  if (!number.is_number()) Raise("the format needs a number, not ", number.type_name(), ".");
  std::string digits = SpellNumber(number, field);
  out.budget().Step(digits.size());
  if (IsOneOf(field.type, "XEFG")) {
    for (char& byte : digits) byte = IsAsciiLetter(byte) ? static_cast<char>(byte & ~0x20) : byte;
  }
  if (field.grouping != 0) {
    if (field.zero || field.align == '=' || IsOneOf(field.type, "boxX")) Unsupported("this way of grouping digits");
    for (size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size()); at > 3;) {
      at -= 3;
      digits.insert(at, 1, field.grouping);
    }
  }
  std::string_view sign = field.sign == '-' ? "" : std::string_view(&field.sign, 1);
  if (std::signbit(number.real()) && !std::isnan(number.real())) sign = "-";
  AppendPadded(out, sign, Value::String(out.budget(), digits, number.trusted()).text(), field, field.zero ? '=' : '>');
}

Value Repr(Budget& budget, const Value& value) {
  Text text(budget);
  AppendRepr(text, value);
  return Value::String(std::move(text));
}

Field ReadPercentField(Cursor& cursor) {
  Field field;
  while (const char flag = cursor.Take("-+ 0")) {
    if (flag == '-') field.align = '<';
    if (flag == '0') field.zero = true;
    if (flag == '+' || (flag == ' ' && field.sign == '-')) field.sign = flag;
  }
  field.width = cursor.TakeNumber();
  if (cursor.Take(".") != 0) field.precision = cursor.TakeNumber();
  field.type = cursor.TakeAny();
  if (field.type == 'i' || field.type == 'u') field.type = 'd';
  if (!IsOneOf(field.type, "srdoxXeEfFgG")) Unsupported(Quoted({&field.type, 1}), " in a % format");
  field.zero = field.zero && field.align == 0 && !IsOneOf(field.type, "sr");
  return field;
}

void AppendPercentField(Text& out, const Value& value, const Field& field) {
  if (field.type == 's' || field.type == 'r') {
    const Value text = field.type == 's' ? ToString(out.budget(), value) : Repr(out.budget(), value);
    AppendTextField(out, text.text(), field, '>');
  } else if (field.type == 'd' && value.kind() == Kind::kReal) {
    AppendNumberField(out, Value::Integer(Truncate(value.real()), value.trusted()), field);
  } else {
    AppendNumberField(out, value, field);
  }
}

void AppendBraceField(Text& out, const Value& value, TextView spec) {
  if (spec.size() == 0) return AppendString(out, value);
  Field field;
  const size_t second = NextCharacter(spec.bytes, 0);
  if (second < spec.size() && IsOneOf(spec.bytes[second], "<>^=")) field.fill = spec.Sub(0, second);
  Cursor cursor(spec.bytes, field.fill.size());
  field.align = cursor.Take("<>^=");
  if (const char sign = cursor.Take("+- ")) field.sign = sign;
  field.zero = cursor.Take("0") != 0;
  field.width = cursor.TakeNumber();
  field.grouping = cursor.Take(",_");
  if (cursor.Take(".") != 0) field.precision = cursor.TakeNumber();
  field.type = cursor.Take(value.is_string() ? "s" : "dboxXeEfFgG%");
  if (!cursor.done()) Unsupported("the format ", Quoted(spec.bytes), " for ", value.type_name());
  if (value.is_string()) return AppendTextField(out, value.text(), field, '<');
  AppendNumberField(out, value, field);
}

Value FindBraceArgument(Budget& budget, std::string_view name, const Arguments& arguments, size_t& next) {
  if (name.find_first_of(".[") != kNowhere) Unsupported("the format field ", Quoted(name));
  Cursor cursor(name);
  const size_t index = name.empty() ? next++ : static_cast<size_t>(cursor.TakeNumber());
  if (cursor.done() && index < arguments.positional.size()) return arguments.positional[index];
  for (const auto& [key, value] : arguments.named) {
    budget.Scan(name.size());
    if (key.bytes() == name) return value;
  }
  Raise("format has no argument for the field ", Quoted(name), ".");
}

std::string SpellTime(char code, bool padded, const std::tm& time) {
  static constexpr std::array<std::string_view, 12> kMonths = {"January",   "February", "March",    "April",
                                                               "May",       "June",     "July",     "August",
                                                               "September", "October",  "November", "December"};
  static constexpr std::array<std::string_view, 7> kDays = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                                            "Thursday", "Friday", "Saturday"};
  const auto number = [&](int value, size_t width = 2) { return SpellDigits(value, 10, padded ? width : 1); };
  const auto part = [&](char other) { return SpellTime(other, true, time); };
  switch (code) {
    case 'Y':
      return number(time.tm_year + 1900);
    case 'y':
      return number(time.tm_year % 100);
    case 'm':
      return number(time.tm_mon + 1);
    case 'd':
      return number(time.tm_mday);
    case 'e':
      return Concat(padded && time.tm_mday < 10 ? " " : "", time.tm_mday);
    case 'j':
      return number(time.tm_yday + 1, 3);
    case 'H':
      return number(time.tm_hour);
    case 'I':
      return number((time.tm_hour + 11) % 12 + 1);
    case 'M':
      return number(time.tm_min);
    case 'S':
      return number(time.tm_sec);
    case 'p':
      return time.tm_hour < 12 ? "AM" : "PM";
    case 'w':
      return number(time.tm_wday, 1);
    case 'u':
      return number((time.tm_wday + 6) % 7 + 1, 1);
    case 'B':
      return std::string(kMonths[time.tm_mon]);
    case 'b':
      return std::string(kMonths[time.tm_mon].substr(0, 3));
    case 'A':
      return std::string(kDays[time.tm_wday]);
    case 'a':
      return std::string(kDays[time.tm_wday].substr(0, 3));
    case 'F':
      return Concat(part('Y'), '-', part('m'), '-', part('d'));
    case 'D':
    case 'x':
      return Concat(part('m'), '/', part('d'), '/', part('y'));
    case 'R':
      return Concat(part('H'), ':', part('M'));
    case 'T':
    case 'X':
      return Concat(part('R'), ':', part('S'));
    case 'c':
      return Concat(part('a'), ' ', part('b'), ' ', part('e'), ' ', part('T'), ' ', part('Y'));
    case 'z':
    case 'Z':
      return "";
    case '%':
      return "%";
    default:
      Unsupported(Quoted(Concat('%', code)), " in strftime_now");
  }
}

// Copies text up to the next of `marks`, and gives that one's offset or kNowhere.
size_t CopyUntil(Text& out, TextView text, size_t from, std::string_view marks) {
  const size_t at = text.bytes.find_first_of(marks, from);
  out.Append(text.Sub(from, std::min(at, text.size())));
  return at;
}

}  // namespace

Value FormatWithPercent(Budget& budget, const Value& format, const Value& values) {
  if (format.is_markup()) Unsupported("formatting a string marked safe");
  budget.Scan(format.bytes().size());
  const std::vector<Value> items = values.is(Flavor::kTuple) ? Items(budget, values) : std::vector<Value>{values};
  const TextView text = format.text();
  Text out(budget);
  size_t used = 0;
  for (size_t at = 0; (at = CopyUntil(out, text, at, "%")) != kNowhere;) {
    Cursor cursor(text.bytes, at + 1);
    if (cursor.Take("%") != 0) {
      out.Append(text.Sub(at, at + 1));
    } else if (cursor.Take("(") != 0) {
      const size_t close = text.bytes.find(')', at);
      const Value* value =
          close != kNowhere && values.is_dict() ? values.dict().Find(format.Substring(at + 2, close)) : nullptr;
      if (value == nullptr) Raise("the format has no value for ", Quoted(text.bytes.substr(at)), ".");
      cursor = Cursor(text.bytes, close + 1);
      AppendPercentField(out, *value, ReadPercentField(cursor));
    } else {
      if (used == items.size()) Raise("the format has more fields than values.");
      AppendPercentField(out, items[used++], ReadPercentField(cursor));
    }
    at = cursor.at();
  }
  // Python takes anything that has items, but for tuples and strings, as a mapping, which need not be used.
  const bool mapping = values.is_dict() || values.is(Flavor::kList) || values.is_undefined();
  if (used < items.size() && !mapping) Raise("the format has fewer fields than values.");
  return Value::String(std::move(out));
}

Value FormatWithBraces(Budget& budget, const Value& format, const Arguments& arguments) {
  budget.Scan(format.bytes().size());
  const TextView text = format.text();
  Text out(budget);
  size_t next = 0;
  for (size_t at = 0; (at = CopyUntil(out, text, at, "{}")) != kNowhere;) {
    if (at + 1 < text.size() && text.bytes[at + 1] == text.bytes[at]) {
      out.Append(text.Sub(at, at + 1));
      at += 2;
      continue;
    }
    const size_t close = text.bytes.find_first_of("{}", at + 1);
    if (text.bytes[at] == '}' || close == kNowhere) Raise("the format has a brace without its partner.");
    if (text.bytes[close] == '{') Unsupported("a format field inside another");
    const TextView field = text.Sub(at + 1, close);
    const size_t colon = std::min(field.bytes.find(':'), field.size());
    const size_t bang = std::min(field.bytes.find('!'), colon);
    Value value = FindBraceArgument(budget, field.bytes.substr(0, bang), arguments, next);
    if (const std::string_view conversion = field.Sub(bang, colon).bytes; !conversion.empty()) {
      if (conversion != "!r" && conversion != "!s") Unsupported("the conversion ", Quoted(conversion));
      value = conversion == "!r" ? Repr(budget, value) : ToString(budget, value);
    }
    AppendBraceField(out, value, field.From(std::min(colon + 1, field.size())));
    at = close + 1;
  }
  return Value::String(std::move(out));
}

Value FormatTime(Budget& budget, const Value& format, const std::tm& time) {
  const TextView text = format.text();
  Text out(budget);
  for (size_t at = 0; (at = CopyUntil(out, text, at, "%")) != kNowhere;) {
    Cursor cursor(text.bytes, at + 1);
    const bool padded = cursor.Take("-") == 0;
    const std::string spelled = SpellTime(cursor.TakeAny(), padded, time);
    budget.Step(spelled.size());
    out.Append(spelled, text.trusted(at) && text.trusted(cursor.at() - 1));
    at = cursor.at();
  }
  return Value::String(std::move(out));
}

}  // namespace lodger::jinja
