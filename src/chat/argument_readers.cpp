#include "chat/argument_readers.h"

#include <algorithm>

#include "text/template/characters.h"

namespace lodger {
namespace {

void AppendEscaped(std::string& json, std::string_view text) {
  for (const char byte : text) {
    if (static_cast<uint8_t>(byte) >= ' ' && byte != '"' && byte != '\\') {
      json += byte;
    } else {
      const std::string quoted = Json(std::string(1, byte)).Dump();
      json.append(quoted, 1, quoted.size() - 2);
    }
  }
}

}  // namespace

MarkerPlace FindMarker(std::string_view text, std::string_view marker) {
  if (const size_t at = text.find(marker); at != std::string_view::npos) return {at, true};
  size_t at = text.size() - std::min(text.size(), marker.size());
  while (!marker.starts_with(text.substr(at))) ++at;
  return {at, false};
}

bool ValueReader::Read(std::string_view& text, std::string& json) {
  while (!text.empty()) {
    const char byte = text.front();
    const bool is_quote_token = byte == MarkerTokens::kFlag;  // no other token can stand in a value
    if (place_ == Place::kBeforeKey && (byte != ' ' || style_ == ArgumentStyle::kGemma)) {
      place_ = is_quote_token || byte == (style_ == ArgumentStyle::kGemma ? '}' : ')') ? Place::kOutside : Place::kKey;
      if (place_ == Place::kKey) json += '"';
    }
    text.remove_prefix(is_quote_token ? std::min(text.size(), 1 + kGemmaQuote.size()) : 1);
    if (is_quote_token) {
      place_ = place_ == Place::kRawString ? Place::kOutside : Place::kRawString;
      json += '"';
    } else if (place_ == Place::kKey && byte == (style_ == ArgumentStyle::kGemma ? ':' : '=')) {
      place_ = Place::kOutside;
      json += "\":";
    } else if (place_ == Place::kKey || place_ == Place::kRawString) {
      AppendEscaped(json, {&byte, 1});
    } else if (place_ == Place::kString || place_ == Place::kEscape) {
      ReadString(byte, json);
    } else if (place_ == Place::kOutside && ReadOutside(byte, json)) {
      return true;
    }
  }
  return false;
}

bool ValueReader::ReadOutside(char byte, std::string& json) {
  if (jinja::IsAsciiLetter(byte)) {
    word_ += byte;
    return false;
  }
  EndWord(json);
  const bool keywords = style_ == ArgumentStyle::kKeywords;
  if (byte == '"' || byte == '\'') {
    place_ = Place::kString;
    quote_ = byte;
    json += '"';
    return false;
  }
  if (byte == '}' || byte == ']' || (keywords && byte == ')')) {
    json += byte == ')' ? '}' : byte;
    if (!brackets_.empty()) brackets_.pop_back();
    return brackets_.empty();
  }
  const bool opens = byte == '{' || byte == '[' || (keywords && byte == '(');
  if (opens) brackets_ += byte;
  json += opens && byte == '(' ? '{' : byte;
  const bool bare_keys = brackets_.ends_with('(') || (style_ == ArgumentStyle::kGemma && brackets_.ends_with('{'));
  if (bare_keys && (opens || byte == ',')) place_ = Place::kBeforeKey;
  return false;
}

void ValueReader::ReadString(char byte, std::string& json) {
  if (place_ == Place::kEscape) {
    place_ = Place::kString;
    if (byte != '\'') json += '\\';
    json += byte;
  } else if (byte == '\\') {
    place_ = Place::kEscape;
  } else if (byte == quote_) {
    place_ = Place::kOutside;
    json += '"';
  } else {
    AppendEscaped(json, {&byte, 1});
  }
}

void ValueReader::EndWord(std::string& json) {
  if (word_ == "True" || word_ == "False") word_.front() |= 0x20;
  json += word_ == "None" ? "null" : word_;
  word_.clear();
}

bool TagReader::Read(std::string_view& text, std::string& json) {
  while (place_ == Place::kBetween || ReadValue(text, json)) {
    const std::string open = Concat(first_ ? "" : "\n", kTagOpen);
    if (!text.starts_with(open)) {
      if (open.starts_with(text)) return false;
      text.remove_prefix(first_ ? 0 : 1);
      json += first_ ? "{}" : "}";
      return true;
    }
    const size_t key_end = text.find(kTagKeyEnd);
    if (key_end == std::string_view::npos) return false;
    BeginValue(text.substr(open.size(), key_end - open.size()), json);
    text.remove_prefix(key_end + kTagKeyEnd.size());
  }
  return false;
}

void TagReader::BeginValue(std::string_view key, std::string& json) {
  using grammar::Kind;
  const auto property = std::ranges::find(tool_.properties, key, &grammar::Schema::Property::name);
  if (property == tool_.properties.end()) Fail(ErrorCode::kInternal, "A call has the parameter ", Quoted(key), ".");
  schema_ = &property->schema;
  json += Concat(first_ ? "{" : ",", Json(key).Dump(), ":");
  first_ = false;
  value_ = ValueReader(ArgumentStyle::kJson);
  unsettled_.clear();
  string_or_word_ =
      !schema_->Allows(Kind::kNumber) && !schema_->Allows(Kind::kArray) && !schema_->Allows(Kind::kObject);
  place_ = schema_->Allows(Kind::kString) ? Place::kEither : Place::kOther;
}

// True once the value has ended.
bool TagReader::ReadValue(std::string_view& text, std::string& json) {
  constexpr size_t kLongestWord = 5;
  const auto [end, whole] = FindMarker(text, kTagClose);
  std::string_view part = text.substr(0, end);
  text.remove_prefix(whole ? end + kTagClose.size() : end);
  if (place_ == Place::kEither) {
    part = unsettled_ += part;
    if (string_or_word_ && part.size() > kLongestWord) {
      place_ = Place::kString;
      json += '"';
    }
  }
  if (place_ == Place::kString) AppendEscaped(json, part);
  while (place_ == Place::kOther && !part.empty()) value_.Read(part, json);
  if (!whole) return false;

  if (place_ == Place::kString) json += '"';
  if (place_ == Place::kOther) value_.EndWord(json);
  if (place_ == Place::kEither) json += Settle(unsettled_);
  place_ = Place::kBetween;
  return true;
}

// Text that reads as another value is that value, if the schema takes it.
std::string TagReader::Settle(std::string_view text) const {
  std::string json;
  ValueReader reader(ArgumentStyle::kJson);
  for (std::string_view rest = text; !rest.empty();) reader.Read(rest, json);
  reader.EndWord(json);
  try {
    const Json value = Json::Parse(json, "");
    if (!value.is_string() && schema_->Accepts(value)) return json;
  } catch (const Error&) {
    // It does not read as one.
  }
  return schema_->Accepts(Json(text)) ? Json(text).Dump() : json;
}

}  // namespace lodger
