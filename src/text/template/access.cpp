// Attributes, items, slices and iteration.
#include <algorithm>
#include <optional>

#include "text/template/builtins.h"
#include "text/template/operators.h"

namespace lodger::jinja {
namespace {

// What Python's getattr finds.
std::optional<Value> FindAttribute(Budget& budget, const Value& object, const Value& name) {
  if (object.kind() == Kind::kObject) return object.object().Attribute(name);
  if (object.kind() != Kind::kNamespace) return FindMethod(budget, object, name);
  const Value* found = object.dict().Find(name);
  return found != nullptr ? *found : Value::Undefined(name);
}

int64_t SliceBound(const Value& bound, int64_t absent) {
  if (bound.is_none()) return absent;
  if (!bound.is_whole()) Raise("a slice needs integers, not ", bound.type_name(), ".");
  return bound.integer();
}

struct Slice {
  int64_t start;
  int64_t stop;
  int64_t step;
};

Slice ResolveSlice(size_t count, const Value& start, const Value& stop, int64_t step) {
  const auto size = static_cast<int64_t>(count);
  const int64_t low = step < 0 ? -1 : 0;
  const int64_t high = low + size;
  const auto resolve = [&](const Value& bound, int64_t absent) {
    const int64_t index = SliceBound(bound, absent);
    return std::clamp(index < 0 && !bound.is_none() ? index + size : index, low, high);
  };
  return {resolve(start, step < 0 ? high : low), resolve(stop, step < 0 ? low : high),
          std::clamp(step, -size - 1, size + 1)};
}

std::vector<Value> Pick(const std::vector<Value>& items, const Slice& slice) {
  std::vector<Value> picked;
  for (int64_t i = slice.start; slice.step > 0 ? i < slice.stop : i > slice.stop; i += slice.step) {
    picked.push_back(items[i]);
  }
  return picked;
}

Value SliceString(Budget& budget, const Value& string, const Value& start, const Value& stop, int64_t step) {
  const TextView text = string.text();
  if (step == 1) {
    const size_t begin = ClampedOffsetOf(budget, text, SliceBound(start, 0));
    const size_t end = ClampedOffsetOf(budget, text, SliceBound(stop, INT64_MAX));
    return string.Substring(begin, std::max(begin, end));
  }
  const std::vector<Value> characters = Items(budget, string);
  Text out(budget);
  for (const Value& character : Pick(characters, ResolveSlice(characters.size(), start, stop, step))) {
    out.Append(character.text());
  }
  return Value::String(std::move(out)).WithMarkup(string.is_markup());
}

}  // namespace

Value GetAttribute(Budget& budget, const Value& object, const Value& name) {
  object.RequireDefined();
  if (std::optional<Value> attribute = FindAttribute(budget, object, name)) return *std::move(attribute);
  const Value* found = object.is_dict() ? object.dict().Ask(name) : nullptr;
  return found != nullptr ? *found : Value::Undefined(name);
}

Value GetItem(Budget& budget, const Value& object, const Value& key) {
  object.RequireDefined();
  if (object.is_dict() && (key.kind() < Kind::kSequence || key.is(Flavor::kTuple))) {
    if (const Value* found = object.dict().Ask(key)) return *found;
  } else if (object.is_indexable() && key.is_whole()) {
    const Sequence& sequence = object.sequence();
    const auto size = static_cast<int64_t>(sequence.size);
    const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) return sequence.At(index);
  } else if (object.is_string() && key.is_whole()) {
    const size_t at = OffsetOf(budget, object.text(), key.integer());
    if (at != kNowhere) return object.Substring(at, NextCharacter(object.bytes(), at));
  }
  if (key.is_whole()) return Value::Undefined(Value::String(budget, Concat('[', key.integer(), ']'), false));
  return key.is_string() ? FindAttribute(budget, object, key).value_or(Value::Undefined(key)) : Value();
}

Value GetSlice(Budget& budget, const Value& object, const Value& start, const Value& stop, const Value& step) {
  object.RequireDefined();
  const int64_t stride = SliceBound(step, 1);
  if (stride == 0) Raise("the step of a slice cannot be zero.");
  if (object.is_string()) return SliceString(budget, object, start, stop, stride);
  if (!object.is_indexable()) Raise(object.type_name(), " cannot be sliced.");
  const Sequence& sequence = object.sequence();
  const Slice slice = ResolveSlice(sequence.size, start, stop, stride);
  if (!object.is(Flavor::kRange)) return Value::List(budget, Pick(sequence.items, slice), sequence.flavor);
  const auto scale = [&](int64_t n) {
    return Apply(budget, Operator::kMultiply, sequence.items[2], Value::Integer(n));
  };
  const auto place = [&](int64_t n) { return Apply(budget, Operator::kAdd, sequence.items[0], scale(n)).integer(); };
  return Value::Range(budget, place(slice.start), place(slice.stop), scale(stride).integer());
}

int64_t Length(Budget& budget, const Value& value) {
  if (value.is_undefined()) return 0;
  if (value.is_string()) return CountCharacters(budget, value.text());
  if (value.is_dict()) return static_cast<int64_t>(value.dict().entries().size());
  if (!value.is_sequence() || value.is(Flavor::kGenerator)) Raise(value.type_name(), " has no length.");
  return static_cast<int64_t>(value.sequence().size);
}

std::vector<Value> Items(Budget& budget, const Value& value) {
  std::vector<Value> items;
  if (value.is_sequence()) {
    Sequence& sequence = value.sequence();
    items.reserve(sequence.size - sequence.consumed);
    for (size_t i = sequence.consumed; i < sequence.size; ++i) items.push_back(sequence.At(i));
    if (sequence.flavor == Flavor::kGenerator) sequence.consumed = sequence.size;
  } else if (value.is_dict()) {
    for (const Dict::Entry& entry : value.dict().entries()) items.push_back(entry.first);
  } else if (value.is_string()) {
    CheckItemCount(Length(budget, value));
    const Value plain = value.WithMarkup(false);
    for (size_t at = 0; at < plain.bytes().size(); at += items.back().bytes().size()) {
      items.push_back(plain.Substring(at, NextCharacter(plain.bytes(), at)));
    }
  } else if (!value.is_undefined()) {
    Raise("there is nothing to loop over in ", value.type_name(), ".");
  }
  budget.Step(items.size());
  return items;
}

std::vector<Value> Pairs(Budget& budget, const Dict& dict) {
  std::vector<Value> pairs;
  pairs.reserve(dict.entries().size());
  for (const auto& [key, value] : dict.entries()) pairs.push_back(Value::Pair(budget, key, value));
  return pairs;
}

}  // namespace lodger::jinja
