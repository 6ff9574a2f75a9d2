#include "text/grammar/schema_document.h"

namespace lodger::grammar {

Kinds KindOf(const Json& value) {
  if (value.is_null()) return kNulls;
  if (value.is_bool()) return kBooleans;
  if (value.is_number()) return !value.is_real() || Decimal(value).is_whole() ? kIntegers : kFractions;
  if (value.is_string()) return kStrings;
  return value.is_array() ? kArrays : kObjects;
}

namespace {

[[gnu::noinline]] std::string FingerprintOfScalar(const Json& value) {
  if (!value.is_number()) return value.Dump();
  const Decimal number(value);
  return Concat(number.negative ? "-" : "", number.digits, "e", number.exponent);
}

}  // namespace

std::string Fingerprint(const Json& value) {
  if (!value.is_array() && !value.is_object()) return FingerprintOfScalar(value);
  std::vector<std::string> parts;
  if (value.is_array()) {
    for (const Json& item : value.AsArray("")) parts.push_back(Fingerprint(item));
  } else {
    for (const auto& [key, member] : value.AsObject(""))
      parts.push_back(FingerprintOfScalar(key) + Fingerprint(member));
    std::sort(parts.begin(), parts.end());
  }
  std::string joined(1, value.is_array() ? '[' : '{');
  for (const std::string& part : parts) joined.append(part).push_back(',');
  joined.push_back(']');
  return joined;
}

Kinds SchemaNode::WholeKinds() const {
  if (values || negated || !all.empty() || !any.empty()) return 0;
  Kinds whole = kinds;
  if (numbers != NumberRange()) whole &= ~kNumbers;
  if (length != Counts() || !texts.empty()) whole &= ~kStrings;
  if (items != Counts() || !first_items.empty() || other_items != kAnyValue || unique_items) whole &= ~kArrays;
  if (members != Counts() || !properties.empty() || !pattern_properties.empty() || other_properties ||
      property_names != kAnyValue || !required.empty()) {
    whole &= ~kObjects;
  }
  return whole;
}

std::string SchemaDocument::PathOf(NodeId id) const {
  std::string path;
  for (; id > kRootNode; id = nodes[id].parent) path.insert(0, nodes[id].step);
  return path.empty() ? name : Concat(name, "#", path);
}

}  // namespace lodger::grammar
