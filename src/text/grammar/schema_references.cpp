#include "text/grammar/schema_references.h"

#include <algorithm>
#include <charconv>

namespace lodger::grammar {
namespace {

std::string_view StringAt(const Json& schema, std::string_view key) {
  const Json* value = schema.Find(key);
  return value != nullptr && value->is_string() ? std::string_view(value->AsString(key)) : std::string_view();
}

std::string WithoutPercents(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool escape =
        text[at] == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return plain;
}

std::string WithoutTildes(std::string_view step) {
  std::string key;
  for (size_t at = 0; at < step.size(); ++at) {
    const bool escape = step.substr(at, 2) == "~0" || step.substr(at, 2) == "~1";
    key += !escape ? step[at] : step[++at] == '0' ? '~' : '/';
  }
  return key;
}

}  // namespace

std::string PointerStep(std::string_view key) {
  std::string step = "/";
  for (const char c : key) {
    step += c == '/' ? '~' : c;
    if (c == '~' || c == '/') step += c == '~' ? '0' : '1';
  }
  return step;
}

bool StartsResource(const Json& schema) {
  const std::string_view id = StringAt(schema, "$id");
  return !id.empty() && !id.starts_with('#');
}

const Json* References::Child(const Json& parent, std::string_view key) {
  if (parent.is_array()) {
    const Json::Array& items = parent.AsArray(key);
    size_t index = items.size();
    const bool whole = std::from_chars(key.data(), key.data() + key.size(), index).ptr == key.data() + key.size();
    return whole && index < items.size() ? &items[index] : nullptr;
  }
  if (!parent.is_object()) return nullptr;
  const auto [entry, fresh] = members_.try_emplace(&parent);
  if (fresh) {
    for (const auto& [name, member] : parent.AsObject(key)) entry->second.emplace(name, &member);
  }
  const auto found = entry->second.find(key);
  return found == entry->second.end() ? nullptr : found->second;
}

void References::FindAnchors() {
  anchors_.emplace(StringAt(root_, "$anchor"), Target{&root_, ""});
  for (const std::string_view place : {"$defs", "definitions"}) {
    const Json* definitions = root_.Find(place);
    if (definitions == nullptr || !definitions->is_object()) continue;
    for (const auto& [name, schema] : definitions->AsObject(place)) {
      if (StartsResource(schema)) continue;
      const std::string_view id = StringAt(schema, "$id");
      anchors_.emplace(id.empty() ? StringAt(schema, "$anchor") : id.substr(1),
                       Target{&schema, PointerStep(place) + PointerStep(name)});
    }
  }
}

References::Target References::Find(std::string_view reference) {
  const size_t hash = std::min(reference.find('#'), reference.size());
  if (hash > 0 && reference.substr(0, hash) != StringAt(root_, "$id")) {
    Fail(ErrorCode::kUnsupported, " is ", Quoted(reference),
         ", which is another document, and none is fetched. Copy that schema into \"$defs\".");
  }
  const std::string pointer = WithoutPercents(reference.substr(std::min(hash + 1, reference.size())));
  Target target = {&root_, pointer};
  if (!pointer.empty() && pointer[0] != '/') {
    if (anchors_.empty()) FindAnchors();
    if (const auto found = anchors_.find(pointer); found != anchors_.end()) return found->second;
    target.schema = nullptr;
  }
  for (size_t at = 0; at < pointer.size() && target.schema != nullptr;) {
    const size_t end = std::min(pointer.find('/', at + 1), pointer.size());
    target.schema = Child(*target.schema, WithoutTildes(std::string_view(pointer).substr(at + 1, end - at - 1)));
    const Json* id = target.schema != nullptr ? Child(*target.schema, "$id") : nullptr;
    target.in_resource = target.in_resource || (id != nullptr && StartsResource(*target.schema));
    at = end;
  }
  if (target.schema == nullptr) {
    Fail(ErrorCode::kInvalidArgument, " is ", Quoted(reference),
         ", which is not in the schema. Define it in \"$defs\".");
  }
  return target;
}

}  // namespace lodger::grammar
