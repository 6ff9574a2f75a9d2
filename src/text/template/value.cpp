#include "text/template/value.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace lodger::jinja {
namespace {

constexpr size_t kFewKeys = 12;
constexpr size_t kOverheadBytes = 128;  // of a shared allocation, or of a node in a tree
constexpr uint64_t kAllocationSteps = 4;

int64_t Span(size_t offset, size_t size) { return static_cast<int64_t>(uint64_t{offset} << 32 | size); }
size_t OffsetIn(int64_t span) { return static_cast<uint64_t>(span) >> 32; }
size_t SizeIn(int64_t span) { return static_cast<uint32_t>(span); }

// Spells a key so that keys which Python finds equal, such as 1, 1.0 and true, are spelled alike.
void AppendKey(Budget& budget, std::string& out, const Value& key) {
  budget.Step();
  if (key.is_string()) {
    budget.Scan(key.bytes().size());
    Charge(budget).Add(out.size() + key.bytes().size());
    out += Concat('s', key.bytes().size(), ':', key.bytes());
  } else if (key.is_whole()) {
    out += Concat('n', key.integer());
  } else if (key.is_big_integer()) {
    out += Concat('n', key.bytes());
  } else if (key.is_number()) {
    const bool whole = key.real() == std::trunc(key.real()) && std::fabs(key.real()) < 0x1p63;
    out += whole ? Concat('n', static_cast<int64_t>(key.real())) : Concat('r', key.real());
  } else if (key.is_none() || key.is_undefined()) {
    out += key.is_none() ? 'N' : 'U';
  } else if (key.is(Flavor::kTuple)) {
    out += '(';
    for (const Value& item : key.sequence().items) AppendKey(budget, out, item);
    out += ')';
  } else {
    Raise(key.type_name(), " cannot be a key.");
  }
}

std::string SpellKey(Budget& budget, const Value& key) {
  std::string out;
  budget.Step(kAllocationSteps);
  AppendKey(budget, out, key);
  return out;
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Kind kind, int64_t bits, bool trusted) : kind_(kind), trusted_(trusted), bits_(bits) {}

Value::Value(Kind kind, std::shared_ptr<void> data, int held_depth)
    : kind_(kind), depth_(held_depth + 1), data_(std::move(data)) {
  if (depth_ > kMaxValueDepth) {
    Fail(ErrorCode::kLimit, "a value nests deeper than the limit of ", kMaxValueDepth, " levels.");
  }
}

Value Value::Undefined(const Value& name) {
  Value value = name.is_string() ? name.WithMarkup(false) : Value();
  value.kind_ = Kind::kUndefined;
  return value;
}

Value Value::None(bool trusted) { return {Kind::kNone, 0, trusted}; }
Value Value::Bool(bool value, bool trusted) { return {Kind::kBool, value ? 1 : 0, trusted}; }
Value Value::Integer(int64_t value, bool trusted) { return {Kind::kInteger, value, trusted}; }
Value Value::Real(double value, bool trusted) { return {Kind::kReal, std::bit_cast<int64_t>(value), trusted}; }

Value Value::String(Text text) {
  struct Shared {
    Charge overhead;
    Text text;
  };
  Budget& budget = text.budget();
  budget.Step(kAllocationSteps);
  const auto shared = std::make_shared<Shared>(Shared{Charge(budget), std::move(text)});
  shared->overhead.Add(kOverheadBytes);
  Value value(Kind::kString, std::shared_ptr<void>(shared, &shared->text), 0);
  value.bits_ = Span(0, shared->text.size());
  return value;
}

Value Value::String(Budget& budget, std::string_view bytes, bool trusted) {
  Text text(budget);
  text.Reserve(bytes.size());
  text.Append(bytes, trusted);
  return String(std::move(text));
}

Value Value::List(Budget& budget, std::vector<Value> items, Flavor flavor) {
  const size_t size = items.size();
  CheckItemCount(size);
  budget.Step(kAllocationSteps + size / 2);
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  Charge charge(budget);
  charge.Add(kOverheadBytes + items.capacity() * sizeof(Value));
  return {Kind::kSequence, std::make_shared<Sequence>(Sequence{std::move(charge), flavor, std::move(items), size}),
          depth};
}

Value Value::Pair(Budget& budget, const Value& first, const Value& second) {
  return List(budget, {first, second}, Flavor::kTuple);
}

Value Value::Range(Budget& budget, int64_t start, int64_t stop, int64_t step) {
  if (step == 0) Raise("the step of a range cannot be zero.");
  uint64_t size = 0;
  if (step > 0 ? start < stop : start > stop) {
    const uint64_t distance = static_cast<uint64_t>(std::max(start, stop)) - std::min(start, stop);
    size = (distance - 1) / (step > 0 ? step : 0 - static_cast<uint64_t>(step)) + 1;
  }
  if (size > kMaxRange) Fail(ErrorCode::kLimit, "a range is longer than the limit of ", Grouped(kMaxRange), " items.");
  Value range = List(budget, {Integer(start), Integer(stop), Integer(step)}, Flavor::kRange);
  range.sequence().size = size;
  return range;
}

Value Value::Of(Dict dict) {
  int depth = 0;
  for (const auto& [key, value] : dict.entries()) depth = std::max({depth, key.depth_, value.depth_});
  return {Kind::kDict, std::make_shared<Dict>(std::move(dict)), depth};
}

Value Value::Namespace(Dict& attributes) {
  return {Kind::kNamespace, std::shared_ptr<void>(std::shared_ptr<void>(), &attributes), 0};
}

Value Value::Of(std::shared_ptr<Object> object, int held_depth) {
  return {Kind::kObject, std::move(object), held_depth};
}

Value Value::FromJson(Budget& budget, const Json& json, bool trusted) {
  constexpr uint64_t kStepsPerByte = 16;
  constexpr uint64_t kStepsPerValue = 256;
  budget.Grant(kStepsPerValue);
  if (json.is_string()) {
    budget.Grant(kStepsPerByte * json.AsString("").size());
    return String(budget, json.AsString(""), trusted);
  }
  if (json.is_array()) {
    std::vector<Value> items;
    items.reserve(json.AsArray("").size());
    for (const Json& item : json.AsArray("")) items.push_back(FromJson(budget, item, trusted));
    return List(budget, std::move(items));
  }
  if (json.is_object()) {
    Dict dict(budget);
    for (const auto& [key, item] : json.AsObject("")) {
      dict.Set(String(budget, key, trusted), FromJson(budget, item, trusted));
    }
    return Of(std::move(dict));
  }
  if (json.is_bool()) return Bool(json.AsBool(""), trusted);
  if (json.is_integer()) return Integer(json.AsInteger(""), trusted);
  if (json.is_big_integer()) {
    Value big = String(budget, json.Dump(), trusted);
    big.kind_ = Kind::kBigInteger;
    return big;
  }
  return json.is_real() ? Real(json.AsNumber(""), trusted) : None(trusted);
}

bool Value::is(Flavor flavor) const { return is_sequence() && sequence().flavor == flavor; }

bool Value::truthy() const {
  if (is_undefined() || is_none()) return false;
  if (is_number()) return real() != 0;
  if (is_string()) return SizeIn(bits_) != 0;
  if (is_sequence()) return is(Flavor::kGenerator) || sequence().size != 0;
  return !is_dict() || !dict().entries().empty();
}

std::string_view Value::type_name() const {
  constexpr std::array<std::string_view, 10> kKinds = {
      "an undefined value", "none", "a boolean", "an integer", "an integer beyond 64 bits", "a float",
      "a string",           "",     "a dict",    "a namespace"};
  constexpr std::array<std::string_view, 7> kFlavors = {
      "a list", "a tuple", "a range", "a generator", "a view of keys", "a view of values", "a view of items"};
  if (kind_ == Kind::kObject) return object().type_name();
  return is_sequence() ? kFlavors[static_cast<size_t>(sequence().flavor)] : kKinds[static_cast<size_t>(kind_)];
}

TextView Value::text() const {
  return static_cast<const Text*>(data_.get())->view().Sub(OffsetIn(bits_), OffsetIn(bits_) + SizeIn(bits_));
}

Value Value::Substring(size_t begin, size_t end) const {
  Value part = *this;
  part.bits_ = Span(OffsetIn(bits_) + begin, end - begin);
  return part;
}

Value Value::WithMarkup(bool markup) const {
  Value value = *this;
  value.markup_ = markup;
  return value;
}

Value Value::Appended(Budget& budget, TextView more) const {
  Text& buffer = *static_cast<Text*>(data_.get());
  const size_t size = SizeIn(bits_) + more.size();
  // The template's literals belong to another budget, and threads share them.
  const bool growing = &buffer.budget() == &budget && OffsetIn(bits_) + SizeIn(bits_) == buffer.size();
  if (growing && buffer.Fits(more.size())) {
    buffer.Append(more);
    return Substring(0, size).WithMarkup(false);
  }
  Text joined(budget);
  joined.Reserve(growing ? size + size / 2 : size);
  joined.Append(text());
  joined.Append(more);
  return String(std::move(joined));
}

bool Value::SameAs(const Value& other) const {
  return kind_ == other.kind_ && !is_undefined() && bits_ == other.bits_ && data_ == other.data_;
}

void Value::RequireDefined() const {
  if (is_undefined()) Raise(data_ ? Quoted(bytes()) : "a value", " is undefined.");
}

Value Sequence::At(size_t index) const {
  if (flavor != Flavor::kRange) return items[index];
  return Value::Integer(static_cast<int64_t>(items[0].integer() + uint64_t{index} * items[2].integer()));
}

Dict::Dict(Budget& budget) : charge_(budget) { charge_.Add(kOverheadBytes); }

size_t Dict::IndexOf(std::string_view key) const {
  Budget& budget = charge_.budget();
  if (!index_.empty()) return IndexOf(Value::String(budget, key, false));
  budget.Step(key.size() * entries_.size() / 64);
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].first.bytes() == key) return i;
  }
  return kNowhere;
}

size_t Dict::IndexOf(const Value& key) const {
  if (index_.empty() && key.is_string()) return IndexOf(key.bytes());
  const auto found = index_.find(SpellKey(charge_.budget(), key));
  return found == index_.end() ? kNowhere : found->second;
}

const Value* Dict::Find(const Value& key) const {
  const size_t index = IndexOf(key);
  return index == kNowhere ? nullptr : &entries_[index].second;
}

const Value* Dict::Find(std::string_view key) const {
  const size_t index = IndexOf(key);
  return index == kNowhere ? nullptr : &entries_[index].second;
}

const Value* Dict::Ask(const Value& key) {
  const size_t index = IndexOf(key);
  if (index < asked_.size()) asked_[index] = true;
  return index == kNowhere ? nullptr : &entries_[index].second;
}

bool Dict::WasAsked(std::string_view key) const {
  const size_t index = IndexOf(key);
  return index < asked_.size() && asked_[index];
}

void Dict::Set(const Value& key, Value value) {
  if (const size_t index = IndexOf(key); index != kNowhere) {
    entries_[index].second = std::move(value);
    return;
  }
  charge_.Add(2 * sizeof(Entry));
  charge_.budget().Step(kAllocationSteps);
  entries_.emplace_back(key, std::move(value));
  if (index_.empty() && key.is_string() && entries_.size() <= kFewKeys) return;
  for (size_t i = index_.size(); i < entries_.size(); ++i) {
    std::string spelling = SpellKey(charge_.budget(), entries_[i].first);
    charge_.Add(kOverheadBytes + spelling.size());
    index_.emplace(std::move(spelling), i);
  }
}

void Dict::Set(std::string_view key, Value value) { Set(Value::String(charge_.budget(), key, true), std::move(value)); }

}  // namespace lodger::jinja
