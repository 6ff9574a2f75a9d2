// Argument binding, and the methods of everything but strings.
#include "text/template/builtins.h"

#include <algorithm>
#include <memory>

#include "text/template/operators.h"

namespace lodger::jinja {
namespace {

// `words` has a space at each end and between its words.
bool IsAmong(std::string_view word, std::string_view words) {
  if (word.empty() || word.size() > words.size() || word.find(' ') != kNowhere) return false;
  for (size_t at = words.find(word); at != kNowhere; at = words.find(word, at + 1)) {
    if (words[at - 1] == ' ' && words[at + word.size()] == ' ') return true;
  }
  return false;
}

Value Values(const Call& call) {
  std::vector<Value> values;
  for (const Dict::Entry& entry : call.self.dict().entries()) values.push_back(entry.second);
  return Value::List(call.budget, std::move(values), Flavor::kValues);
}

Value Get(const Call& call) {
  const Value* found = call.self.dict().Ask(call[0]);
  return found != nullptr ? *found : call.OrNone(1);
}

Value CountEqual(const Call& call) {
  int64_t count = 0;
  for (const Value& item : Items(call.budget, call.self)) count += Equal(call.budget, item, call[0]) ? 1 : 0;
  return Value::Integer(count);
}

Value Index(const Call& call) {
  const Sequence& sequence = call.self.sequence();
  for (size_t i = 0; i < sequence.size; ++i) {
    if (Equal(call.budget, sequence.At(i), call[0])) return Value::Integer(static_cast<int64_t>(i));
  }
  Raise("index did not find its value in the list.");
}

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"copy", "", [](const Call& c) { return c.self; }},
    {"get", "key default?", Get},
    {"items", "", [](const Call& c) { return Value::List(c.budget, Pairs(c.budget, c.self.dict()), Flavor::kItems); }},
    {"keys", "", [](const Call& c) { return Value::List(c.budget, Items(c.budget, c.self), Flavor::kKeys); }},
    {"values", "", Values},
});

constexpr auto kListMethods = std::to_array<Builtin>({
    {"count", "value", CountEqual},
    {"index", "value", Index},
    {"copy", "", [](const Call& c) { return c.self; }},  // last, because only lists have it
});

// Attributes that Python has and this interpreter lacks. Taking them as undefined would change the output.
std::string_view MissingAttributes(const Value& self) {
  if (self.is_dict()) return " fromkeys ";
  if (self.is(Flavor::kRange)) return " start step stop ";
  if (self.is_number() || self.is_big_integer()) {
    return " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag is_integer"
           " numerator real to_bytes ";
  }
  if (!self.is_string()) return "";
  return " casefold encode expandtabs format_map isidentifier isnumeric istitle maketrans swapcase translate ";
}

// A method that Transformers' sandbox forbids, since it would change its list or dict.
bool IsMutator(const Value& self, std::string_view name) {
  if (self.is_dict()) return IsAmong(name, " clear pop popitem setdefault update ");
  return self.is(Flavor::kList) && IsAmong(name, " append clear extend insert pop remove reverse sort ");
}

class BoundMethod final : public Object {
 public:
  BoundMethod(Budget& budget, const Builtin& builtin, Value self)
      : charge_(budget), builtin_(builtin), self_(std::move(self)) {
    charge_.Add(sizeof(BoundMethod));
  }

  std::string_view type_name() const override { return "a method"; }
  Value Invoke(const Arguments& arguments) override {
    return jinja::Invoke(builtin_, charge_.budget(), self_, arguments);
  }

 private:
  Charge charge_;
  const Builtin& builtin_;
  Value self_;
};

}  // namespace

Call::Call(const Builtin& builtin, Budget& spending, const Value& subject, const Arguments& given)
    : name(builtin.name), budget(spending), self(subject), arguments(given) {
  if (builtin.parameters == "*") return;
  size_t index = 0;
  size_t named_used = 0;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++index) {
    std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), parameter.size() + 1));
    const bool optional = parameter.ends_with('?');
    if (optional) parameter.remove_suffix(1);
    const Value*& bound = bound_.at(index);
    if (index < given.positional.size()) bound = &given.positional[index];
    for (const auto& [key, value] : given.named) {
      if (key.bytes() != parameter) continue;
      if (bound != nullptr) Raise(name, " got its argument ", Quoted(parameter), " twice.");
      bound = &value;
      ++named_used;
    }
    if (bound == nullptr && !optional) Raise(name, " needs its argument ", Quoted(parameter), ".");
  }
  if (given.positional.size() > index)
    Unsupported("calling ", name, " with ", Concat(given.positional.size()), " arguments");
  if (named_used == given.named.size()) return;
  for (const auto& [key, value] : given.named) {
    if (std::find(bound_.begin(), bound_.end(), &value) == bound_.end()) {
      Unsupported("the argument ", Quoted(key.bytes()), " of ", name);
    }
  }
}

int64_t Call::Integer(size_t index, int64_t fallback) const {
  if (!Has(index)) return fallback;
  if (!bound_[index]->is_whole()) FailType("an integer", *bound_[index]);
  return bound_[index]->integer();
}

const Value& Call::String(size_t index) const {
  if (!bound_[index]->is_string()) FailType("a string", *bound_[index]);
  return *bound_[index];
}

void Call::FailType(std::string_view wanted, const Value& found) const {
  found.RequireDefined();
  Raise(name, " needs ", wanted, ", not ", found.type_name(), ".");
}

Value Invoke(const Builtin& builtin, Budget& budget, const Value& self, const Arguments& arguments) {
  budget.Step();
  return builtin.run(Call(builtin, budget, self, arguments));
}

const Builtin* FindIn(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

void FailUnknown(std::string_view kind, const Value& name) { Unsupported("the ", kind, " ", Quoted(name.bytes())); }

std::optional<Value> FindMethod(Budget& budget, const Value& self, const Value& name) {
  const std::string_view word = name.bytes();
  const Builtin* builtin = nullptr;
  if (self.is_string()) builtin = FindStringMethod(word);
  if (self.is_dict()) builtin = FindIn(kDictMethods, word);
  if (self.is_indexable()) builtin = FindIn(std::span(kListMethods).first(self.is(Flavor::kList) ? 3 : 2), word);
  if (builtin != nullptr) {
    if (self.is_markup()) Unsupported("the method ", Quoted(word), " of a string marked safe");
    return Value::Of(std::make_shared<BoundMethod>(budget, *builtin, self), self.depth());
  }
  if (IsAmong(word, MissingAttributes(self))) Unsupported("the attribute ", Quoted(word), " of ", self.type_name());
  if (IsMutator(self, word)) return Value::Undefined(name);
  return std::nullopt;
}

}  // namespace lodger::jinja
