// Jinja's tests, as in `x is defined`.
#include "text/template/builtins.h"
#include "text/template/operators.h"
#include "text/template/printing.h"
#include "text/template/strings.h"

namespace lodger::jinja {
namespace {

template <Kind Wanted>
Value IsKind(const Call& call) {
  return Value::Bool(call.self.kind() == Wanted);
}

template <Operator Op>
Value Compare(const Call& call) {
  return Apply(call.budget, Op, call.self, call[0]);
}

Value HasRemainder(const Call& call, const Value& divisor, int64_t remainder) {
  const Value found = Apply(call.budget, Operator::kModulo, call.self, divisor);
  return Value::Bool(Equal(call.budget, found, Value::Integer(remainder)));
}

Value IsInCase(const Call& call, bool (*test)(char32_t)) {
  return Value::Bool(IsAllInCase(call.budget, ToString(call.budget, call.self), test));
}

// In Python, an undefined value has a length and items, and can be called.
bool HasItems(const Value& value) { return value.is_string() || value.is_dict() || value.is_undefined(); }

constexpr auto kTests = std::to_array<Builtin>({
    {"!=", "other", Compare<Operator::kNotEqual>},
    {"<", "other", Compare<Operator::kLess>},
    {"<=", "other", Compare<Operator::kLessOrEqual>},
    {"==", "other", Compare<Operator::kEqual>},
    {">", "other", Compare<Operator::kGreater>},
    {">=", "other", Compare<Operator::kGreaterOrEqual>},
    {"boolean", "", IsKind<Kind::kBool>},
    {"callable", "",
     [](const Call& c) { return Value::Bool(c.self.kind() == Kind::kObject || c.self.is_undefined()); }},
    {"defined", "", [](const Call& c) { return Value::Bool(!c.self.is_undefined()); }},
    {"divisibleby", "num", [](const Call& c) { return HasRemainder(c, c[0], 0); }},
    {"eq", "other", Compare<Operator::kEqual>},
    {"equalto", "other", Compare<Operator::kEqual>},
    {"escaped", "", [](const Call& c) { return Value::Bool(c.self.is_markup()); }},
    {"even", "", [](const Call& c) { return HasRemainder(c, Value::Integer(2), 0); }},
    {"false", "", [](const Call& c) { return Value::Bool(c.self.SameAs(Value::Bool(false))); }},
    {"float", "", IsKind<Kind::kReal>},
    {"ge", "other", Compare<Operator::kGreaterOrEqual>},
    {"greaterthan", "other", Compare<Operator::kGreater>},
    {"gt", "other", Compare<Operator::kGreater>},
    {"in", "seq", Compare<Operator::kIn>},
    {"integer", "",
     [](const Call& c) { return Value::Bool(c.self.kind() == Kind::kInteger || c.self.is_big_integer()); }},
    {"iterable", "", [](const Call& c) { return Value::Bool(HasItems(c.self) || c.self.is_sequence()); }},
    {"le", "other", Compare<Operator::kLessOrEqual>},
    {"lessthan", "other", Compare<Operator::kLess>},
    {"lower", "", [](const Call& c) { return IsInCase(c, IsLower); }},
    {"lt", "other", Compare<Operator::kLess>},
    {"mapping", "", IsKind<Kind::kDict>},
    {"ne", "other", Compare<Operator::kNotEqual>},
    {"none", "", IsKind<Kind::kNone>},
    {"number", "", [](const Call& c) { return Value::Bool(c.self.is_number() || c.self.is_big_integer()); }},
    {"odd", "", [](const Call& c) { return HasRemainder(c, Value::Integer(2), 1); }},
    {"sameas", "other", [](const Call& c) { return Value::Bool(c.self.SameAs(c[0])); }},
    {"sequence", "", [](const Call& c) { return Value::Bool(HasItems(c.self) || c.self.is_indexable()); }},
    {"string", "", IsKind<Kind::kString>},
    {"true", "", [](const Call& c) { return Value::Bool(c.self.SameAs(Value::Bool(true))); }},
    {"undefined", "", IsKind<Kind::kUndefined>},
    {"upper", "", [](const Call& c) { return IsInCase(c, IsUpper); }},
});

}  // namespace

const Builtin* FindTest(std::string_view name) { return FindIn(kTests, name); }

}  // namespace lodger::jinja
