// Reads the keywords of drafts 4 to 2020-12. Subschemas wait in a queue, so no depth of references is a danger.
#include <unordered_map>

#include "text/grammar/formats.h"
#include "text/grammar/schema_document.h"
#include "text/grammar/schema_references.h"

namespace lodger::grammar {
namespace {

constexpr std::pair<std::string_view, Kinds> kTypeNames[] = {
    {"null", kNulls},     {"boolean", kBooleans}, {"integer", kIntegers}, {"number", kNumbers},
    {"string", kStrings}, {"array", kArrays},     {"object", kObjects},
};

constexpr std::string_view kUnenforcedKeywords[] = {
    "contains",    "dependencies",  "dependentRequired", "dependentSchemas",      "if",          "extends",
    "$dynamicRef", "$recursiveRef", "unevaluatedItems",  "unevaluatedProperties", "divisibleBy", "disallow",
};

constexpr std::string_view kEnforcedKeywords[] = {
    "type",
    "enum",
    "const",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "pattern",
    "format",
    "items",
    "prefixItems",
    "additionalItems",
    "minItems",
    "maxItems",
    "uniqueItems",
    "properties",
    "patternProperties",
    "propertyNames",
    "required",
    "minProperties",
    "maxProperties",
    "additionalProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "$ref",
};

// Whether `key` is `keyword` but for case and separators.
bool Resembles(std::string_view key, std::string_view keyword) {
  size_t at = 0;
  for (const char c : key) {
    if (c == '_' || c == '-' || c == ' ') continue;
    if (at == keyword.size() || (c | 0x20) != (keyword[at] | 0x20)) return false;
    ++at;
  }
  return at == keyword.size() && !key.starts_with('_');
}

class SchemaReader {
 public:
  SchemaReader(SchemaDocument& document, const Json& root) : document_(document), references_(root) {
    for (const Kinds kinds : {kAllKinds, kObjects, Kinds{kAllKinds & ~kStrings}, kAllKinds}) {
      document.nodes.push_back({.constrains = !document.nodes.empty(), .kinds = kinds});
    }
    Enqueue(root, kRootNode, "", false);
  }

  void ReadAll() {
    for (; !queue_.empty(); queue_.pop_front()) {
      now_ = queue_.front();
      ReadNode();
    }
    CheckCycles();
  }

 private:
  struct Waiting {
    const Json* schema;
    NodeId id;
    bool in_resource;
  };

  NodeId Add(NodeId parent, std::string step) {
    if (document_.nodes.size() >= SchemaDocument::kMaxNodes) {
      Fail(ErrorCode::kLimit, " takes the schema past ", Grouped(SchemaDocument::kMaxNodes), " subschemas.");
    }
    document_.nodes.push_back({.parent = parent, .step = std::move(step)});
    return static_cast<NodeId>(document_.nodes.size() - 1);
  }

  NodeId Enqueue(const Json& schema, NodeId parent, std::string step, bool in_resource) {
    const auto [entry, fresh] = ids_.try_emplace(&schema);
    if (fresh) queue_.push_back({&schema, entry->second = Add(parent, std::move(step)), in_resource});
    return entry->second;
  }

  NodeId Child(const Json& schema, std::string step) {
    return Enqueue(schema, now_.id, std::move(step), now_.in_resource || StartsResource(schema));
  }

  std::vector<NodeId> Children(const Json& schemas, std::string_view key) {
    std::vector<NodeId> ids;
    for (const Json& schema : schemas.AsArray("")) ids.push_back(Child(schema, Concat("/", key, "/", ids.size())));
    return ids;
  }

  // The messages of the keywords' readers go on from the keyword's path, which is worked out only for an error.
  void ReadNode() {
    SchemaNode& node = document_.nodes[now_.id];
    if (now_.schema->is_bool()) {
      node.constrains = !now_.schema->AsBool("");
      if (node.constrains) node.kinds = 0;
      return;
    }
    if (!now_.schema->is_object()) {
      Fail(ErrorCode::kInvalidArgument, document_.PathOf(now_.id),
           " must be a schema, which is an object or a boolean, not ", now_.schema->kind_name(), ".");
    }
    for (const auto& [key, value] : now_.schema->AsObject("")) {
      try {
        if (key == "description" || key == "title" || ReadInPlace(node, key, value)) continue;
        const bool known = ReadGeneral(node, key, value) || ReadForString(node, key, value) ||
                           ReadForNumber(node.numbers, key, value) || ReadForArray(node, key, value) ||
                           ReadForObject(node, key, value);
        node.constrains = node.constrains || known;
        if (!known) CheckAnnotation(key, value);
      } catch (const Error& error) {
        Fail(error.code(), document_.PathOf(now_.id), now_.id == kRootNode ? "#" : "", PointerStep(key), error.what());
      }
    }
  }

  bool ReadInPlace(SchemaNode& node, std::string_view key, const Json& value) {
    if (key == "$ref") {
      if (now_.in_resource) {
        Fail(ErrorCode::kUnsupported, " lies in a subschema that has its own \"$id\". Remove that \"$id\".");
      }
      References::Target target = references_.Find(value.AsString(""));
      node.all.push_back(Enqueue(*target.schema, kRootNode, std::move(target.pointer), target.in_resource));
      return true;
    }
    if (key != "allOf" && key != "anyOf" && key != "oneOf") return false;
    std::vector<NodeId> parts = Children(value, key);
    if (parts.empty()) Fail(ErrorCode::kInvalidArgument, " must hold at least one schema.");
    if (key == "allOf") {
      node.all.insert(node.all.end(), parts.begin(), parts.end());
      return true;
    }
    node.all.push_back(Add(now_.id, PointerStep(key)));
    SchemaNode& choice = document_.nodes.back();
    choice.constrains = true;
    choice.any = std::move(parts);
    choice.exactly_one = key == "oneOf";
    // A tag with a default is not required, but only the tag tells the branches apart.
    const Json* discriminator = now_.schema->Find("discriminator");
    const Json* tag = discriminator != nullptr ? discriminator->Find("propertyName") : nullptr;
    if (tag != nullptr && tag->is_string()) {
      node.all.push_back(Add(now_.id, "/discriminator"));
      SchemaNode& tagged = document_.nodes.back();
      tagged.constrains = tagged.tightens = true;
      tagged.required = {tag->AsString("")};
    }
    return true;
  }

  bool ReadGeneral(SchemaNode& node, std::string_view key, const Json& value) {
    if (key == "type") {
      node.kinds = value.is_array() ? 0 : KindsNamed(value);
      if (value.is_array()) {
        for (const Json& name : value.AsArray("")) node.kinds |= KindsNamed(name);
      }
    } else if (key == "enum" || key == "const") {
      std::vector<Json> values = key == "enum" ? value.AsArray("") : std::vector<Json>(1, value);
      if (node.values) {
        std::erase_if(
            values, [&](const Json& one) { return !std::ranges::binary_search(node.fingerprints, Fingerprint(one)); });
      }
      node.fingerprints.clear();
      for (const Json& one : values) node.fingerprints.push_back(Fingerprint(one));
      std::sort(node.fingerprints.begin(), node.fingerprints.end());
      node.values = std::move(values);
    } else if (key == "not") {
      node.negated = Child(value, "/not");
    } else {
      return false;
    }
    return true;
  }

  static Kinds KindsNamed(const Json& name) {
    for (const auto& [known, kinds] : kTypeNames) {
      if (known == name.AsString("")) return kinds;
    }
    Fail(ErrorCode::kInvalidArgument, " is ", Quoted(name.AsString("")),
         ", which is no type. Use string, number, integer, boolean, null, array or object.");
  }

  static bool ReadCount(Counts& counts, std::string_view noun, std::string_view key, const Json& value) {
    const bool is_min = key.starts_with("min");
    if ((!is_min && !key.starts_with("max")) || key.substr(3) != noun) return false;
    const double count = value.AsNumber("");
    if (count < 0 || KindOf(value) != kIntegers) {
      Fail(ErrorCode::kInvalidArgument, " must be a whole number from 0 up, not ", value.Dump(), ".");
    }
    if (is_min && count > kMaxCount) Fail(ErrorCode::kLimit, " is above ", Grouped(kMaxCount), ".");
    // No context holds a text that could break a larger maximum.
    (is_min ? counts.min : counts.max) = count >= kUnbounded ? kUnbounded : static_cast<uint32_t>(count);
    return true;
  }

  uint32_t AddText(std::string_view pattern, bool is_format, uint32_t max_length = kUnbounded) {
    const auto [entry, fresh] = texts_.try_emplace(Concat(is_format ? "f" : "p", pattern), document_.texts.size());
    if (!fresh) return entry->second;
    document_.texts.push_back({Pattern(pattern, Concat(", ", Quoted(pattern), ",")), is_format, max_length});
    budget_.Spend(document_.texts.back().pattern.cost());
    document_.cost = budget_.spent_compiling();
    return entry->second;
  }

  bool ReadForString(SchemaNode& node, std::string_view key, const Json& value) {
    if (key == "pattern") {
      node.texts.push_back(AddText(value.AsString(""), false));
      return true;
    }
    if (key != "format") return ReadCount(node.length, "Length", key, value);
    const std::string& name = value.AsString("");
    const Json* type = now_.schema->Find("type");
    const auto is_string = [](const Json& one) { return one == Json("string"); };
    if (type != nullptr && !(type->is_array() ? std::ranges::any_of(type->AsArray(""), is_string) : is_string(*type))) {
      return true;
    }
    const std::optional<Format> format = FindFormat(name);
    if (format && !format->pattern.empty()) node.texts.push_back(AddText(format->pattern, true, format->max_length));
    // Zod writes each of its own formats beside the pattern that defines it, or beside an allOf of several.
    const auto has_pattern = [](const Json& schema) { return schema.Find("pattern") != nullptr; };
    const Json* all = now_.schema->Find("allOf");
    const bool has_several = all != nullptr && all->is_array() && std::ranges::any_of(all->AsArray(""), has_pattern);
    if (!format && !has_pattern(*now_.schema) && !has_several) {
      Fail(ErrorCode::kUnsupported, " is ", Quoted(name),
           ", which cannot be enforced. Remove it, or add a \"pattern\".");
    }
    return true;
  }

  bool ReadForNumber(NumberRange& range, std::string_view key, const Json& value) const {
    const bool is_low = key == "minimum" || key == "exclusiveMinimum";
    if (!is_low && key != "maximum" && key != "exclusiveMaximum" && key != "multipleOf") return false;
    const bool exclusive = key.starts_with('e');
    if (exclusive && value.is_bool()) return true;  // draft 4's flag, which is read with its bound
    const double nearest = value.AsNumber("");
    const Decimal number(value);
    if (number.order() > 309) Fail(ErrorCode::kLimit, " has more than 309 digits.");
    if (key == "multipleOf") {
      if (nearest <= 0) Fail(ErrorCode::kInvalidArgument, " must be above 0, not ", value.Dump(), ".");
      const std::optional<Divisor> divisor = Divisor::Of(number);
      if (!divisor) {
        Fail(ErrorCode::kUnsupported, " is ", value.Dump(), ", which cannot be enforced. Use a whole number up to ",
             Grouped(Divisor::kMaxFactor), ", times a power of ten from 1e-15 to 1e15.");
      }
      range.divisors.push_back(*divisor);
      return true;
    }
    const Json* flag = now_.schema->Find(is_low ? "exclusiveMinimum" : "exclusiveMaximum");
    const Bound bound = {number, nearest, exclusive || (flag != nullptr && *flag == Json(true))};
    is_low ? range.RaiseLow(bound) : range.LowerHigh(bound);
    return true;
  }

  bool ReadForArray(SchemaNode& node, std::string_view key, const Json& value) {
    if (key == "prefixItems" || (key == "items" && value.is_array())) {
      if (!node.first_items.empty())
        Fail(ErrorCode::kInvalidArgument, " lists the first items again. Keep \"prefixItems\".");
      node.first_items = Children(value, key);
    } else if (key == "items" || key == "additionalItems") {
      const Json* items = now_.schema->Find("items");
      if (key == "items" || (items != nullptr && items->is_array())) node.other_items = Child(value, PointerStep(key));
    } else if (key == "uniqueItems") {
      node.unique_items = value.AsBool("");
    } else {
      return ReadCount(node.items, "Items", key, value);
    }
    return true;
  }

  bool ReadForObject(SchemaNode& node, std::string_view key, const Json& value) {
    if (key == "properties") {
      for (const auto& [name, schema] : value.AsObject("")) {
        node.property_order.push_back(name);
        node.properties.emplace(name, Child(schema, "/properties" + PointerStep(name)));
      }
    } else if (key == "patternProperties") {
      for (const auto& [pattern, schema] : value.AsObject("")) {
        const uint32_t text = AddText(pattern, false);
        node.pattern_properties.emplace_back(text, Child(schema, "/patternProperties" + PointerStep(pattern)));
      }
    } else if (key == "additionalProperties") {
      node.other_properties = Child(value, "/additionalProperties");
    } else if (key == "propertyNames") {
      node.property_names = Child(value, "/propertyNames");
    } else if (key == "required") {
      for (const Json& name : value.AsArray("")) node.required.push_back(name.AsString(", in each of its items,"));
    } else {
      return ReadCount(node.members, "Properties", key, value);
    }
    return true;
  }

  // To the standard an unknown keyword is an annotation, but a near miss was meant to act.
  void CheckAnnotation(std::string_view key, const Json& value) const {
    if (std::ranges::find(kUnenforcedKeywords, key) != std::end(kUnenforcedKeywords)) {
      if (key.starts_with("unevaluated") && value == Json(true)) return;
      if (key == "if" && now_.schema->Find("then") == nullptr && now_.schema->Find("else") == nullptr) return;
      Fail(ErrorCode::kUnsupported,
           " cannot be enforced. Remove it, or say the same with \"anyOf\" or \"properties\".");
    }
    for (const std::string_view keyword : kEnforcedKeywords) {
      if (Resembles(key, keyword)) Fail(ErrorCode::kInvalidArgument, " is no keyword. Write \"", keyword, "\".");
    }
  }

  // A schema may contain itself only by way of an item or a property.
  void CheckCycles() const {
    enum Mark : uint8_t { kUnseen, kOpen, kDone };
    std::vector<Mark> marks(document_.nodes.size(), kUnseen);
    std::vector<std::pair<NodeId, bool>> stack;  // and whether it is being left
    for (auto id = static_cast<NodeId>(marks.size()); id-- > kRootNode;) stack.emplace_back(id, false);
    while (!stack.empty()) {
      const auto [id, leaving] = stack.back();
      stack.pop_back();
      if (!leaving && marks[id] == kOpen) {
        Fail(ErrorCode::kInvalidArgument, document_.PathOf(id),
             " refers to itself without end. Recursion must pass through an item or a property.");
      }
      if (marks[id] == kDone) continue;
      marks[id] = leaving ? kDone : kOpen;
      if (leaving) continue;
      stack.emplace_back(id, true);
      const SchemaNode& node = document_.nodes[id];
      for (const NodeId part : node.all) stack.emplace_back(part, false);
      for (const NodeId part : node.any) stack.emplace_back(part, false);
      if (node.negated) stack.emplace_back(*node.negated, false);
    }
  }

  SchemaDocument& document_;
  References references_;
  Budget budget_;
  std::deque<Waiting> queue_;
  Waiting now_ = {};
  std::unordered_map<const Json*, NodeId> ids_;
  std::unordered_map<std::string, uint32_t> texts_;
};

}  // namespace

SchemaDocument::SchemaDocument(const Json& schema, std::string_view schema_name) : name(schema_name) {
  SchemaReader(*this, schema).ReadAll();
}

}  // namespace lodger::grammar
