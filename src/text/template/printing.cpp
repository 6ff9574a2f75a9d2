#include "text/template/printing.h"

#include <array>
#include <cmath>

#include "base/utf8.h"
#include "text/template/characters.h"
#include "text/template/numbers.h"
#include "text/template/operators.h"

namespace lodger::jinja {
namespace {

// The helpers with strings on their stacks are kept out of the recursive functions, whose frames must be small.

// `escape` gives a character's replacement, or nothing to keep it.
template <class Escape>
void AppendQuoted(Text& out, TextView text, char quote, Escape escape) {
  out.budget().Step(text.size() / 2);
  out.Append({&quote, 1}, false);
  size_t kept = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text.bytes, at);
    const bool delimiter = next.code == '\\' || next.code == static_cast<char32_t>(quote);
    const std::string replacement = delimiter ? std::string{'\\', text.bytes[at]} : escape(next.code);
    if (!replacement.empty()) {
      out.Append(text.Sub(kept, at));
      out.Append(replacement, text.trusted(at));
      kept = at + next.size;
    }
    at += next.size;
  }
  out.Append(text.From(kept));
  out.Append({&quote, 1}, false);
}

std::string PythonEscape(char32_t code) {
  if (IsPrintable(code)) return {};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (code < 0x100) return "\\x" + SpellDigits(code, 16, 2);
  return code < 0x10000 ? "\\u" + SpellDigits(code, 16, 4) : "\\U" + SpellDigits(code, 16, 8);
}

std::string JsonEscape(char32_t code, bool ensure_ascii) {
  constexpr std::string_view kControls = "\b\f\n\r\t";
  constexpr std::string_view kLetters = "bfnrt";
  if (code >= 0x20 && (code < 0x7f || !ensure_ascii)) return {};
  if (const size_t i = code < 0x20 ? kControls.find(static_cast<char>(code)) : kNowhere; i != kNowhere) {
    return {'\\', kLetters[i]};
  }
  if (code < 0x10000) return "\\u" + SpellDigits(code, 16, 4);
  return Concat("\\u", SpellDigits(0xd800 + ((code - 0x10000) >> 10), 16), "\\u",
                SpellDigits(0xdc00 + (code & 0x3ff), 16));
}

[[gnu::noinline]] void AppendScalarRepr(Text& out, const Value& value) {
  switch (value.kind()) {
    case Kind::kUndefined:
      return out.Append("Undefined", false);
    case Kind::kNone:
      return out.Append("None", value.trusted());
    case Kind::kBool:
      return out.Append(value.truthy() ? "True" : "False", value.trusted());
    case Kind::kInteger:
      return out.Append(std::to_string(value.integer()), value.trusted());
    case Kind::kBigInteger:
      return out.Append(value.text());
    case Kind::kReal:
      out.budget().Step(4);
      return out.Append(SpellReal(value.real()), value.trusted());
    case Kind::kString: {
      const bool use_double = value.bytes().find('\'') != kNowhere && value.bytes().find('"') == kNowhere;
      if (value.is_markup()) out.Append("Markup(", false);
      AppendQuoted(out, value.text(), use_double ? '"' : '\'', PythonEscape);
      if (value.is_markup()) out.Append(")", false);
      return;
    }
    default:
      Unsupported("printing ", value.type_name());  // Python would print an address
  }
}

void AppendSequenceRepr(Text& out, const Sequence& sequence) {
  using Brackets = std::pair<std::string_view, std::string_view>;
  static constexpr std::array<Brackets, 7> kBrackets = {{{"[", "]"},
                                                         {"(", ")"},
                                                         {"range(", ")"},
                                                         {},
                                                         {"dict_keys([", "])"},
                                                         {"dict_values([", "])"},
                                                         {"dict_items([", "])"}}};
  const Brackets& brackets = kBrackets[static_cast<size_t>(sequence.flavor)];
  const bool plain_range = sequence.flavor == Flavor::kRange && sequence.items[2].integer() == 1;
  out.Append(brackets.first, false);
  for (size_t i = 0; i < (plain_range ? 2 : sequence.items.size()); ++i) {
    if (i > 0) out.Append(", ", false);
    AppendRepr(out, sequence.items[i]);
  }
  if (sequence.flavor == Flavor::kTuple && sequence.size == 1) out.Append(",", false);
  out.Append(brackets.second, false);
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void Write(const Value& value, int level) {
    if (value.is_dict()) {
      WriteDict(value.dict(), level);
    } else if (value.is_list_or_tuple()) {
      const std::vector<Value>& items = value.sequence().items;
      out_.Append("[", false);
      for (size_t i = 0; i < items.size(); ++i) {
        StartLine(i > 0, level + 1);
        Write(items[i], level + 1);
      }
      if (!items.empty()) StartLine(false, level);
      out_.Append("]", false);
    } else {
      WriteScalar(value);
    }
  }

 private:
  void WriteDict(const Dict& dict, int level) {
    const std::vector<size_t> order = KeyOrder(dict);
    out_.Append("{", false);
    for (const size_t index : order) {
      StartLine(index != order.front(), level + 1);
      WriteKey(dict.entries()[index].first);
      Write(dict.entries()[index].second, level + 1);
    }
    if (!order.empty()) StartLine(false, level);
    out_.Append("}", false);
  }

  [[gnu::noinline]] std::vector<size_t> KeyOrder(const Dict& dict) const {
    std::vector<Value> keys;
    std::vector<size_t> order;
    for (const Dict::Entry& entry : dict.entries()) {
      if (style_.sort_keys) keys.push_back(entry.first);
      order.push_back(order.size());
    }
    return style_.sort_keys ? SortedOrder(out_.budget(), keys, false) : order;
  }

  [[gnu::noinline]] void StartLine(bool separate, int level) {
    if (separate) out_.Append(style_.item_separator.text());
    if (style_.indent.is_undefined()) return;
    out_.Append("\n", false);
    out_.Repeat(style_.indent.text(), level);
  }

  [[gnu::noinline]] void WriteKey(const Value& key) {
    if (!key.is_string()) out_.Append("\"", false);
    WriteScalar(key);
    if (!key.is_string()) out_.Append("\"", false);
    out_.Append(style_.key_separator.text());
  }

  [[gnu::noinline]] void WriteScalar(const Value& value) {
    value.RequireDefined();
    if (value.is_string()) {
      AppendQuoted(out_, value.text(), '"', [&](char32_t code) { return JsonEscape(code, style_.ensure_ascii); });
    } else if (value.is_none()) {
      out_.Append("null", value.trusted());
    } else if (value.kind() == Kind::kBool) {
      out_.Append(value.truthy() ? "true" : "false", value.trusted());
    } else if (value.is_big_integer()) {
      out_.Append(value.text());
    } else if (!value.is_number()) {
      Raise(value.type_name(), " cannot be written as JSON.");
    } else if (std::isnan(value.real())) {
      out_.Append("NaN", value.trusted());
    } else if (std::isinf(value.real())) {
      out_.Append(value.real() < 0 ? "-Infinity" : "Infinity", value.trusted());
    } else {
      AppendScalarRepr(out_, value);
    }
  }

  Text& out_;
  const JsonStyle& style_;
};

}  // namespace

void AppendString(Text& out, const Value& value) {
  if (value.is_string()) {
    out.Append(value.text());
  } else if (!value.is_undefined()) {
    AppendRepr(out, value);
  }
}

Value ToString(Budget& budget, const Value& value) {
  if (value.is_string()) return value;
  Text text(budget);
  AppendString(text, value);
  return Value::String(std::move(text));
}

Value Escaped(Budget& budget, const Value& value) {
  if (value.is_markup()) return value;
  Text text(budget);
  AppendHtmlEscaped(text, ToString(budget, value).text());
  return Value::String(std::move(text)).WithMarkup(true);
}

void AppendRepr(Text& out, const Value& value) {
  if (value.is_sequence() && !value.is(Flavor::kGenerator)) {
    AppendSequenceRepr(out, value.sequence());
  } else if (value.is_dict()) {
    out.Append("{", false);
    for (const Dict::Entry& entry : value.dict().entries()) {
      if (&entry != value.dict().entries().data()) out.Append(", ", false);
      AppendRepr(out, entry.first);
      out.Append(": ", false);
      AppendRepr(out, entry.second);
    }
    out.Append("}", false);
  } else {
    AppendScalarRepr(out, value);
  }
}

void AppendJson(Text& out, const Value& value, const JsonStyle& style) { JsonWriter(out, style).Write(value, 0); }

}  // namespace lodger::jinja
