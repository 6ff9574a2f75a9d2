// Filters, tests, methods and global functions, and how their arguments are bound.
#pragma once

#include <array>
#include <ctime>
#include <deque>
#include <optional>
#include <span>
#include <string_view>

#include "text/template/value.h"

namespace lodger::jinja {

class Call;

struct Builtin {
  std::string_view name;
  // Names with spaces between them, each optional one ending in "?". With "*", `run` reads the arguments itself.
  std::string_view parameters;
  Value (*run)(const Call& call);
};

// One call of a builtin. Arguments are numbered by their place in Builtin::parameters.
class Call {
 public:
  Call(const Builtin& builtin, Budget& spending, const Value& subject, const Arguments& given);

  bool Given(size_t index) const { return bound_[index] != nullptr; }
  bool Has(size_t index) const { return Given(index) && !bound_[index]->is_none(); }
  const Value& operator[](size_t index) const { return *bound_[index]; }
  Value OrNone(size_t index) const { return Given(index) ? *bound_[index] : Value::None(); }
  bool Flag(size_t index) const { return Given(index) && bound_[index]->truthy(); }
  int64_t Integer(size_t index, int64_t fallback = 0) const;
  const Value& String(size_t index) const;

  [[noreturn]] void FailType(std::string_view wanted, const Value& found) const;

  std::string_view name;
  Budget& budget;
  const Value& self;
  const Arguments& arguments;

 private:
  std::array<const Value*, 5> bound_{};
};

Value Invoke(const Builtin& builtin, Budget& budget, const Value& self, const Arguments& arguments);

// Each gives a null pointer for an unknown name.
const Builtin* FindIn(std::span<const Builtin> table, std::string_view name);
const Builtin* FindFilter(std::string_view name);
const Builtin* FindListFilter(std::string_view name);
const Builtin* FindTest(std::string_view name);
const Builtin* FindStringMethod(std::string_view name);
[[noreturn]] void FailUnknown(std::string_view kind, const Value& name);

// Empty if Python's type has no attribute of this name.
std::optional<Value> FindMethod(Budget& budget, const Value& self, const Value& name);

// What one rendering owns.
struct Rendering {
  Budget& budget;
  std::tm now;
  std::deque<Dict> namespaces;
};

// Undefined for an unknown name.
Value FindGlobal(Rendering& rendering, std::string_view name);
void SetInNamespace(Dict& attributes, const Value& name, const Value& value);

}  // namespace lodger::jinja
