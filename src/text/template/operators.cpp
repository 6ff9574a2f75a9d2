#include "text/template/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "text/template/formatting.h"
#include "text/template/printing.h"

namespace lodger::jinja {
namespace {

[[noreturn]] void FailOperands(Operator op, const Value& left, const Value& right) {
  constexpr std::array<std::string_view, 7> kSigns = {"+", "-", "*", "/", "//", "%", "**"};
  Raise("\"", kSigns[static_cast<size_t>(op)], "\" cannot combine ", left.type_name(), " and ", right.type_name(), ".");
}

[[noreturn]] void FailOverflow() { Unsupported("an integer beyond 64 bits"); }

int64_t Multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) FailOverflow();
  return product;
}

int64_t Power(int64_t base, int64_t exponent) {
  if (exponent < 0) Unsupported("a negative power");
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = Multiply(result, base);
    if (exponent > 1) base = Multiply(base, base);
  }
  return result;
}

int64_t ApplyToIntegers(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == Operator::kAdd || op == Operator::kSubtract) {
    if (op == Operator::kAdd ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result)) {
      FailOverflow();
    }
    return result;
  }
  if (op == Operator::kMultiply) return Multiply(a, b);
  if (op == Operator::kPower) return Power(a, b);
  if (b == 0) Raise("division by zero.");
  if (b == -1) return op == Operator::kModulo ? 0 : Multiply(a, b);
  // Python rounds the quotient down, not towards zero.
  const bool adjust = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::kModulo ? a % b + (adjust ? b : 0) : a / b - (adjust ? 1 : 0);
}

double ApplyToReals(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kPower) Unsupported("\"**\" with a float");  // its last digit depends on the C library
  if (b == 0) Raise("division by zero.");
  if (op == Operator::kDivide) return a / b;
  const double rest = std::fmod(a, b);
  const bool adjust = rest != 0 && (rest < 0) != (b < 0);
  if (op == Operator::kModulo) return adjust ? rest + b : std::copysign(rest, b);
  const double quotient = (a - rest) / b - (adjust ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, a / b) : std::round(quotient);
}

Value AddStrings(Budget& budget, const Value& left, const Value& right) {
  if (!left.is_markup() && !right.is_markup()) return left.Appended(budget, right.text());
  return Escaped(budget, left).Appended(budget, Escaped(budget, right).text()).WithMarkup(true);
}

Value Repeat(Budget& budget, const Value& value, int64_t count) {
  if (value.is_string()) {
    Text text(budget);
    text.Repeat(value.text(), count);
    return Value::String(std::move(text)).WithMarkup(value.is_markup());
  }
  const std::vector<Value>& once = value.sequence().items;
  std::vector<Value> items;
  if (!once.empty() && count > 0) {
    CheckItemCount(count);
    CheckItemCount(static_cast<uint64_t>(count) * once.size());
    for (int64_t i = 0; i < count; ++i) items.insert(items.end(), once.begin(), once.end());
  }
  return Value::List(budget, std::move(items), value.sequence().flavor);
}

bool AreSameFlavor(const Value& left, const Value& right) {
  return left.is_sequence() && right.is(left.sequence().flavor);
}

Value Calculate(Budget& budget, Operator op, const Value& left, const Value& right) {
  if (op == Operator::kModulo && left.is_string()) return FormatWithPercent(budget, left, right);
  left.RequireDefined();
  right.RequireDefined();
  if (left.is_number() && right.is_number()) {
    const bool trusted = left.trusted() && right.trusted();
    if (left.is_whole() && right.is_whole() && op != Operator::kDivide) {
      return Value::Integer(ApplyToIntegers(op, left.integer(), right.integer()), trusted);
    }
    return Value::Real(ApplyToReals(op, left.real(), right.real()), trusted);
  }
  if (op == Operator::kAdd && left.is_string() && right.is_string()) return AddStrings(budget, left, right);
  if (op == Operator::kAdd && left.is_list_or_tuple() && AreSameFlavor(left, right)) {
    std::vector<Value> items;
    items.reserve(left.sequence().size + right.sequence().size);
    for (const Value* side : {&left, &right}) {
      items.insert(items.end(), side->sequence().items.begin(), side->sequence().items.end());
    }
    return Value::List(budget, std::move(items), left.sequence().flavor);
  }
  if (op == Operator::kMultiply && left.is_whole() != right.is_whole()) {
    const Value& repeated = left.is_whole() ? right : left;
    const Value& count = left.is_whole() ? left : right;
    if (repeated.is_string() || repeated.is_list_or_tuple()) return Repeat(budget, repeated, count.integer());
  }
  FailOperands(op, left, right);
}

bool Contains(Budget& budget, const Value& whole, const Value& part) {
  if (whole.is_string()) {
    if (!part.is_string()) Raise("\"in\" cannot look for ", part.type_name(), " in a string.");
    return Find(budget, whole.bytes(), part.bytes()) != kNowhere;
  }
  if (whole.is_dict()) return whole.dict().Find(part) != nullptr;
  if (whole.is_undefined()) return false;
  if (!whole.is_sequence()) Raise("\"in\" cannot look inside ", whole.type_name(), ".");
  Sequence& sequence = whole.sequence();
  for (size_t i = sequence.consumed; i < sequence.size; ++i) {
    if (sequence.flavor == Flavor::kGenerator) ++sequence.consumed;
    if (Equal(budget, sequence.At(i), part)) return true;
  }
  return false;
}

std::partial_ordering OrderNumbers(const Value& left, const Value& right) {
  if (left.is_whole() && right.is_whole()) return left.integer() <=> right.integer();
  if (left.real() != right.real() || left.is_whole() == right.is_whole()) return left.real() <=> right.real();
  // The integer may have been rounded to make these equal.
  if (left.real() >= 0x1p63) return left.is_whole() ? std::partial_ordering::less : std::partial_ordering::greater;
  const auto rounded = static_cast<int64_t>(left.real());
  return left.is_whole() ? left.integer() <=> rounded : rounded <=> right.integer();
}

bool EqualSequences(Budget& budget, const Value& left, const Value& right) {
  if (!AreSameFlavor(left, right) || left.sequence().size != right.sequence().size) return false;
  if (left.is(Flavor::kGenerator) || left.is(Flavor::kValues)) return false;
  for (size_t i = 0; i < left.sequence().size; ++i) {
    const Value item = left.sequence().At(i);
    // Views of keys and items compare as sets.
    if (!(left.is_indexable() ? Equal(budget, item, right.sequence().At(i)) : Contains(budget, right, item))) {
      return false;
    }
  }
  return true;
}

bool EqualDicts(Budget& budget, const Dict& left, const Dict& right) {
  if (left.entries().size() != right.entries().size()) return false;
  return std::all_of(left.entries().begin(), left.entries().end(), [&](const Dict::Entry& entry) {
    const Value* other = right.Find(entry.first);
    return other != nullptr && Equal(budget, entry.second, *other);
  });
}

}  // namespace

bool Equal(Budget& budget, const Value& left, const Value& right) {
  budget.Step();
  if (left.is_number() && right.is_number()) return std::is_eq(OrderNumbers(left, right));
  if (left.kind() != right.kind()) {
    const Value& other = left.is_big_integer() ? right : left;
    const bool big = left.is_big_integer() || right.is_big_integer();
    if (big && other.kind() == Kind::kReal && std::fabs(other.real()) >= 0x1p63) FailOverflow();
    return false;
  }
  if (left.is_undefined() || left.SameAs(right)) return true;
  if (left.is_string() || left.is_big_integer()) {
    if (left.bytes().size() != right.bytes().size()) return false;
    budget.Scan(left.bytes().size());
    return left.bytes() == right.bytes();
  }
  if (left.is_sequence()) return EqualSequences(budget, left, right);
  return left.is_dict() && EqualDicts(budget, left.dict(), right.dict());
}

std::partial_ordering Order(Budget& budget, const Value& left, const Value& right) {
  budget.Step();
  if (left.is_number() && right.is_number()) return OrderNumbers(left, right);
  if (left.is_string() && right.is_string()) {
    budget.Scan(std::min(left.bytes().size(), right.bytes().size()));
    return left.bytes() <=> right.bytes();  // UTF-8 sorts as its code points do
  }
  left.RequireDefined();
  right.RequireDefined();
  if (!left.is_list_or_tuple() || !AreSameFlavor(left, right)) {
    Raise("there is no order between ", left.type_name(), " and ", right.type_name(), ".");
  }
  const std::vector<Value>& a = left.sequence().items;
  const std::vector<Value>& b = right.sequence().items;
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
    if (!Equal(budget, a[i], b[i])) return Order(budget, a[i], b[i]);
  }
  return a.size() <=> b.size();
}

std::vector<size_t> SortedOrder(Budget& budget, const std::vector<Value>& keys, bool descending) {
  // NaN has no order. A merge sort is safe with that, where the library's sorts may leave their bounds.
  const auto before = [&](size_t a, size_t b) {
    return std::is_lt(Order(budget, keys[descending ? b : a], keys[descending ? a : b]));
  };
  const size_t size = keys.size();
  std::vector<size_t> order(size);
  std::vector<size_t> merged(size);
  for (size_t i = 0; i < size; ++i) order[i] = i;
  for (size_t run = 1; run < size; run *= 2) {
    for (size_t begin = 0; begin < size; begin += 2 * run) {
      const size_t middle = std::min(begin + run, size);
      const size_t end = std::min(middle + run, size);
      for (size_t a = begin, b = middle, to = begin; to < end; ++to) {
        merged[to] = a == middle || (b < end && before(order[b], order[a])) ? order[b++] : order[a++];
      }
    }
    order.swap(merged);
  }
  return order;
}

Value Apply(Budget& budget, Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kConcatenate:
      return ToString(budget, left).Appended(budget, ToString(budget, right).text());
    case Operator::kEqual:
    case Operator::kNotEqual:
      return Value::Bool(Equal(budget, left, right) == (op == Operator::kEqual));
    case Operator::kLess:
      return Value::Bool(std::is_lt(Order(budget, left, right)));
    case Operator::kLessOrEqual:
      return Value::Bool(std::is_lteq(Order(budget, left, right)));
    case Operator::kGreater:
      return Value::Bool(std::is_gt(Order(budget, left, right)));
    case Operator::kGreaterOrEqual:
      return Value::Bool(std::is_gteq(Order(budget, left, right)));
    case Operator::kIn:
    case Operator::kNotIn:
      return Value::Bool(Contains(budget, right, left) == (op == Operator::kIn));
    default:
      return Calculate(budget, op, left, right);
  }
}

Value Negate(const Value& value) {
  value.RequireDefined();
  if (!value.is_number()) Raise("a sign needs a number, not ", value.type_name(), ".");
  if (value.is_whole()) return Value::Integer(Multiply(value.integer(), -1), value.trusted());
  return Value::Real(-value.real(), value.trusted());
}

}  // namespace lodger::jinja
