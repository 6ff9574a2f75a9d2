// The filters for lists and dicts. Those that give a generator in Jinja2 give one here, but fill it at once.
#include <algorithm>

#include "text/template/builtins.h"
#include "text/template/numbers.h"
#include "text/template/operators.h"
#include "text/template/strings.h"

namespace lodger::jinja {
namespace {

Value Generator(const Call& call, std::vector<Value> items) {
  return Value::List(call.budget, std::move(items), Flavor::kGenerator);
}

std::vector<Value> SplitAt(Budget& budget, const Value& string, std::string_view separator) {
  const Arguments arguments{.positional = {Value::String(budget, separator, true)}};
  return Items(budget, Invoke(*FindStringMethod("split"), budget, string, arguments));
}

// Follows a path such as "function.name" or "0" in each item. With none for a path, gives the items.
std::vector<Value> Follow(Budget& budget, std::vector<Value> items, const Value& path,
                          const Value& fallback = Value::None()) {
  if (path.is_none()) return items;
  for (Value key : path.is_string() ? SplitAt(budget, path, ".") : std::vector<Value>{path}) {
    if (key.is_string() && key.truthy() && std::all_of(key.bytes().begin(), key.bytes().end(), IsAsciiDigit)) {
      key = Value::Integer(ParseInteger(key.bytes(), 10).value_or(0));
    }
    budget.Step(items.size());
    for (Value& item : items) {
      item = GetItem(budget, item, key);
      if (item.is_undefined() && !fallback.is_none()) item = fallback;
    }
  }
  return items;
}

std::vector<Value> Keys(Budget& budget, const std::vector<Value>& items, const Value& path, bool case_sensitive) {
  std::vector<Value> keys = Follow(budget, items, path);
  for (Value& key : keys) {
    if (key.is_string() && !case_sensitive) key = ChangeCase(budget, key, Case::kLower);
  }
  return keys;
}

Value Sorted(Budget& budget, const std::vector<Value>& items, const std::vector<Value>& keys, bool descending) {
  std::vector<Value> sorted;
  for (const size_t index : SortedOrder(budget, keys, descending)) sorted.push_back(items[index]);
  return Value::List(budget, std::move(sorted));
}

Value Sort(const Call& call) {
  const std::vector<Value> items = Items(call.budget, call.self);
  const Value paths = call.OrNone(2);
  std::vector<Value> keys(items.size(), Value::List(call.budget, {}));
  for (const Value& path : paths.is_string() ? SplitAt(call.budget, paths, ",") : std::vector<Value>{paths}) {
    const std::vector<Value> column = Keys(call.budget, items, path, call.Flag(1));
    for (size_t i = 0; i < keys.size(); ++i) {
      keys[i] = Apply(call.budget, Operator::kAdd, keys[i], Value::List(call.budget, {column[i]}));
    }
  }
  return Sorted(call.budget, items, keys, call.Flag(0));
}

Value DictSort(const Call& call) {
  if (!call.self.is_dict()) call.FailType("a dict", call.self);
  const std::string_view by = call.Given(1) ? call.String(1).bytes() : "key";
  if (by != "key" && by != "value") Raise("dictsort sorts by key or by value.");
  const std::vector<Value> pairs = Pairs(call.budget, call.self.dict());
  return Sorted(call.budget, pairs, Keys(call.budget, pairs, Value::Integer(by == "key" ? 0 : 1), call.Flag(0)),
                call.Flag(2));
}

Value Unique(const Call& call) {
  const std::vector<Value> items = Items(call.budget, call.self);
  const std::vector<Value> keys = Keys(call.budget, items, call.OrNone(1), call.Flag(0));
  Dict seen(call.budget);
  std::vector<Value> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    seen.Set(keys[i], Value());
    if (seen.entries().size() > kept.size()) kept.push_back(items[i]);
  }
  return Generator(call, std::move(kept));
}

Value Extreme(const Call& call, Operator beats) {
  const std::vector<Value> items = Items(call.budget, call.self);
  const std::vector<Value> keys = Keys(call.budget, items, call.OrNone(1), call.Flag(0));
  size_t best = 0;
  for (size_t i = 1; i < items.size(); ++i) {
    if (Apply(call.budget, beats, keys[i], keys[best]).truthy()) best = i;
  }
  return items.empty() ? Value() : items[best];
}

Value Sum(const Call& call) {
  Value sum = call.Given(1) ? call[1] : Value::Integer(0);
  for (const Value& item : Follow(call.budget, Items(call.budget, call.self), call.OrNone(0))) {
    sum = Apply(call.budget, Operator::kAdd, sum, item);
  }
  return sum;
}

Value End(const Call& call, bool last) {
  if (last && call.self.is(Flavor::kGenerator)) call.FailType("a list", call.self);
  if (call.self.is_indexable() || call.self.is_string())
    return GetItem(call.budget, call.self, Value::Integer(last ? -1 : 0));
  if (call.self.is(Flavor::kGenerator)) {
    Sequence& sequence = call.self.sequence();
    return sequence.consumed < sequence.size ? sequence.At(sequence.consumed++) : Value();
  }
  const std::vector<Value> items = Items(call.budget, call.self);
  return items.empty() ? Value() : items[last ? items.size() - 1 : 0];
}

Value Reverse(const Call& call) {
  if (call.self.is_string()) return GetSlice(call.budget, call.self, Value::None(), Value::None(), Value::Integer(-1));
  std::vector<Value> items = Items(call.budget, call.self);
  std::reverse(items.begin(), items.end());
  return Value::List(call.budget, std::move(items),
                     call.self.is(Flavor::kGenerator) ? Flavor::kList : Flavor::kGenerator);
}

Value Batch(const Call& call) {
  const int64_t size = call.Integer(0);
  if (size < 1) Unsupported("a batch of fewer than one item");
  const std::vector<Value> items = Items(call.budget, call.self);
  std::vector<Value> batches;
  for (auto next = items.begin(); next != items.end();) {
    const auto end = next + std::min<int64_t>(size, items.end() - next);
    std::vector<Value> batch(std::exchange(next, end), end);
    if (call.Has(1)) {
      CheckItemCount(size);
      batch.resize(size, call[1]);
    }
    batches.push_back(Value::List(call.budget, std::move(batch)));
  }
  return Generator(call, std::move(batches));
}

Value DictItems(const Call& call) {
  if (call.self.is_undefined()) return Generator(call, {});
  if (!call.self.is_dict()) call.FailType("a dict", call.self);
  return Generator(call, Pairs(call.budget, call.self.dict()));
}

// Applies the filter or test that argument `index` names, with the arguments after it, to each item.
std::vector<Value> ApplyToEach(const Call& call, size_t index, bool test, std::vector<Value> items) {
  if (items.empty()) return items;
  const std::vector<Value>& positional = call.arguments.positional;
  const Value& name = positional[index];
  if (!name.is_string()) call.FailType("a name", name);
  if (name.bytes() == "map") Unsupported("map within map");  // its recursion would have no bound
  const Builtin* builtin = test ? FindTest(name.bytes()) : FindFilter(name.bytes());
  if (builtin == nullptr) FailUnknown(test ? "test" : "filter", name);
  const Arguments rest{{positional.begin() + index + 1, positional.end()}, call.arguments.named};
  for (Value& item : items) {
    call.budget.Step(rest.positional.size() + rest.named.size());
    item = Invoke(*builtin, call.budget, item, rest);
  }
  return items;
}

Value Map(const Call& call) {
  if (!call.self.truthy()) return Generator(call, {});
  std::vector<Value> items = Items(call.budget, call.self);
  if (!call.arguments.positional.empty()) return Generator(call, ApplyToEach(call, 0, false, std::move(items)));
  const Call by_name({"map", "attribute default?"}, call.budget, call.self, call.arguments);
  return Generator(call, Follow(call.budget, std::move(items), by_name[0], by_name.OrNone(1)));
}

Value Select(const Call& call, bool by_attribute, bool wanted) {
  if (!call.self.truthy()) return Generator(call, {});
  const std::vector<Value>& positional = call.arguments.positional;
  const size_t test_index = by_attribute ? 1 : 0;
  if (positional.size() < test_index) Raise(call.name, " needs the name of an attribute.");
  const std::vector<Value> items = Items(call.budget, call.self);
  std::vector<Value> verdicts = Follow(call.budget, items, by_attribute ? positional[0] : Value::None());
  if (positional.size() > test_index) verdicts = ApplyToEach(call, test_index, true, std::move(verdicts));
  std::vector<Value> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (verdicts[i].truthy() == wanted) kept.push_back(items[i]);
  }
  return Generator(call, std::move(kept));
}

Value JoinItems(const Call& call) {
  return Join(call.budget, call.Given(0) ? call[0] : Value(),
              Follow(call.budget, Items(call.budget, call.self), call.OrNone(1)));
}

Value LengthOfSelf(const Call& call) { return Value::Integer(Length(call.budget, call.self)); }

constexpr auto kListFilters = std::to_array<Builtin>({
    {"batch", "linecount fill_with?", Batch},
    {"count", "", LengthOfSelf},
    {"dictsort", "case_sensitive? by? reverse?", DictSort},
    {"first", "", [](const Call& c) { return End(c, false); }},
    {"items", "", DictItems},
    {"join", "d? attribute?", JoinItems},
    {"last", "", [](const Call& c) { return End(c, true); }},
    {"length", "", LengthOfSelf},
    {"list", "", [](const Call& c) { return Value::List(c.budget, Items(c.budget, c.self)); }},
    {"map", "*", Map},
    {"max", "case_sensitive? attribute?", [](const Call& c) { return Extreme(c, Operator::kGreater); }},
    {"min", "case_sensitive? attribute?", [](const Call& c) { return Extreme(c, Operator::kLess); }},
    {"reject", "*", [](const Call& c) { return Select(c, false, false); }},
    {"rejectattr", "*", [](const Call& c) { return Select(c, true, false); }},
    {"reverse", "", Reverse},
    {"select", "*", [](const Call& c) { return Select(c, false, true); }},
    {"selectattr", "*", [](const Call& c) { return Select(c, true, true); }},
    {"sort", "reverse? case_sensitive? attribute?", Sort},
    {"sum", "attribute? start?", Sum},
    {"unique", "case_sensitive? attribute?", Unique},
});

}  // namespace

const Builtin* FindListFilter(std::string_view name) { return FindIn(kListFilters, name); }

}  // namespace lodger::jinja
