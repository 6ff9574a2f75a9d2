// The values that templates compute with, modelled on Python's.
//
// Lists and dicts cannot change, so they form no cycle, and their depth is checked when they are made. What can
// change lives in namespaces, which the rendering owns and values only point to. So reference counts free everything,
// with bounded recursion.
#pragma once

#include <bit>
#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "text/template/budget.h"
#include "text/template/text.h"

namespace lodger::jinja {

// An error that Jinja2 raises too. The message follows "The chat template stopped at line N: ".
template <class... Parts>
[[noreturn]] void Raise(const Parts&... parts) {
  Fail(ErrorCode::kTemplate, std::string_view(parts)...);
}

// Something that Jinja2 may do, and this interpreter does not.
template <class... Parts>
[[noreturn]] void Unsupported(const Parts&... parts) {
  Fail(ErrorCode::kUnsupported, std::string_view(parts)..., std::string_view(" is not supported."));
}

// A big integer comes from JSON, and is held as its digits. It can be printed and tested, but not computed with.
enum class Kind : uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInteger,
  kBigInteger,
  kReal,
  kString,
  kSequence,
  kDict,
  kNamespace,
  kObject
};
enum class Flavor : uint8_t { kList, kTuple, kRange, kGenerator, kKeys, kValues, kItems };

class Dict;
class Object;
struct Sequence;

class Value {
 public:
  Value();  // undefined
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  // `name`, if a string, is what the error about using the value will call it.
  static Value Undefined(const Value& name);
  static Value None(bool trusted = true);
  static Value Bool(bool value, bool trusted = true);
  static Value Integer(int64_t value, bool trusted = true);
  static Value Real(double value, bool trusted = true);
  static Value String(Text text);
  static Value String(Budget& budget, std::string_view bytes, bool trusted);
  static Value List(Budget& budget, std::vector<Value> items, Flavor flavor = Flavor::kList);
  static Value Pair(Budget& budget, const Value& first, const Value& second);
  static Value Range(Budget& budget, int64_t start, int64_t stop, int64_t step);
  static Value Of(Dict dict);
  static Value Namespace(Dict& attributes);
  // `held_depth` is the greatest depth of the values that the object holds.
  static Value Of(std::shared_ptr<Object> object, int held_depth = 0);
  static Value FromJson(Budget& budget, const Json& json, bool trusted);

  Kind kind() const { return kind_; }
  bool is_undefined() const { return kind_ == Kind::kUndefined; }
  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_whole() const { return kind_ == Kind::kBool || kind_ == Kind::kInteger; }
  bool is_number() const { return is_whole() || kind_ == Kind::kReal; }
  bool is_big_integer() const { return kind_ == Kind::kBigInteger; }
  bool is_string() const { return kind_ == Kind::kString; }
  bool is_sequence() const { return kind_ == Kind::kSequence; }
  bool is_dict() const { return kind_ == Kind::kDict; }
  bool is(Flavor flavor) const;
  bool is_list_or_tuple() const { return is(Flavor::kList) || is(Flavor::kTuple); }
  bool is_indexable() const { return is_list_or_tuple() || is(Flavor::kRange); }
  // A string that `safe` or `escape` made. Adding a plain string to one escapes the plain string.
  bool is_markup() const { return markup_; }
  bool truthy() const;
  int depth() const { return depth_; }
  std::string_view type_name() const;  // "a string", "a list", ...

  // The origin of a number, a boolean or none, which its printed form takes.
  bool trusted() const { return trusted_; }

  // Each needs a value of its kind.
  int64_t integer() const { return bits_; }
  double real() const { return is_whole() ? static_cast<double>(bits_) : std::bit_cast<double>(bits_); }
  TextView text() const;
  std::string_view bytes() const { return text().bytes; }
  Sequence& sequence() const { return *static_cast<Sequence*>(data_.get()); }
  Dict& dict() const { return *static_cast<Dict*>(data_.get()); }  // of a namespace too
  Object& object() const { return *static_cast<Object*>(data_.get()); }

  // These three are for strings. A substring shares its bytes.
  Value Substring(size_t begin, size_t end) const;
  Value WithMarkup(bool markup) const;
  // Extends the buffer in place if this string ends it, so that building a string piece by piece takes linear time.
  Value Appended(Budget& budget, TextView more) const;

  // Python's `is`.
  bool SameAs(const Value& other) const;
  // Raises if the value is undefined.
  void RequireDefined() const;

 private:
  Value(Kind kind, int64_t bits, bool trusted);
  Value(Kind kind, std::shared_ptr<void> data, int held_depth);

  Kind kind_ = Kind::kUndefined;
  bool trusted_ = true;
  bool markup_ = false;
  int depth_ = 0;
  int64_t bits_ = 0;  // a number, or a string's offset (high half) and size (low half)
  std::shared_ptr<void> data_;
};

struct Sequence {
  Charge charge;
  Flavor flavor = Flavor::kList;
  std::vector<Value> items;  // for a range: start, stop and step
  size_t size = 0;
  size_t consumed = 0;  // a generator gives each item once

  Value At(size_t index) const;
};

// Keeps its keys in the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  explicit Dict(Budget& budget);

  const Value* Find(const Value& key) const;
  const Value* Find(std::string_view key) const;
  void Set(const Value& key, Value value);
  void Set(std::string_view key, Value value);  // with a trusted key
  const std::vector<Entry>& entries() const { return entries_; }

  // Find, on behalf of the template. WasAsked knows the first 64 entries, and says no for the rest.
  const Value* Ask(const Value& key);
  bool WasAsked(std::string_view key) const;

 private:
  size_t IndexOf(const Value& key) const;
  size_t IndexOf(std::string_view key) const;

  Charge charge_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t> index_;  // empty while the keys are a few strings
  std::bitset<64> asked_;
};

struct Arguments {
  std::vector<Value> positional;
  std::vector<Dict::Entry> named;
};

// A macro, a function, a bound method or a loop.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  virtual std::string_view type_name() const { return "a function"; }
  virtual Value Attribute(const Value& name) { return Value::Undefined(name); }
  virtual Value Invoke(const Arguments& arguments) = 0;
};

}  // namespace lodger::jinja
