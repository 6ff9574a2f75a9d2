#include "text/template/interpreter.h"

namespace lodger::jinja {
namespace {

[[gnu::noinline]] void AddSpread(Budget& budget, const Value& value, bool named, Arguments& arguments) {
  if (!named) {
    for (Value& item : Items(budget, value)) arguments.positional.push_back(std::move(item));
    return CheckItemCount(arguments.positional.size());
  }
  if (!value.is_dict()) Raise("\"**\" needs a dict, not ", value.type_name(), ".");
  for (const Dict::Entry& entry : value.dict().entries()) {
    budget.Step();
    if (!entry.first.is_string()) Raise("the name of an argument must be a string.");
    arguments.named.push_back(entry);
  }
  CheckItemCount(arguments.named.size());
}

[[noreturn, gnu::noinline]] void FailCall(const Node& node, const Value& callee) {
  if (node.kind != NodeKind::kCall) FailUnknown(node.kind == NodeKind::kTest ? "test" : "filter", node.value);
  callee.RequireDefined();
  Raise(callee.type_name(), " cannot be called.");
}

}  // namespace

Value Interpreter::Evaluate(const Node& node) {
  const Nesting nesting(depth_, kMaxRunDepth);
  budget_.Step();
  switch (node.kind) {
    case NodeKind::kName:
      return EvaluateName(node);
    case NodeKind::kList:
    case NodeKind::kTuple:
      return EvaluateList(node);
    case NodeKind::kDict:
      return EvaluateDict(node);
    case NodeKind::kAttribute:
    case NodeKind::kItem:
      return EvaluateAccess(node);
    case NodeKind::kSlice:
      return EvaluateSlice(node);
    case NodeKind::kCall:
    case NodeKind::kFilter:
    case NodeKind::kTest:
      return EvaluateCall(node);
    case NodeKind::kNot:
      return Value::Bool(!Test(node[0]));
    case NodeKind::kMinus:
    case NodeKind::kPlus:
      return EvaluateSign(node);
    case NodeKind::kAnd:
    case NodeKind::kOr:
      return EvaluateLogic(node);
    case NodeKind::kArithmetic:
      return EvaluateArithmetic(node);
    case NodeKind::kComparison:
      return EvaluateComparison(node);
    case NodeKind::kConditional:
      if (Test(node[1])) return Evaluate(node[0]);
      return node.children[2] != nullptr ? Evaluate(node[2]) : Value();
    case NodeKind::kCapture:
      return EvaluateCapture(node);
    case NodeKind::kMacro:
      return EvaluateMacro(node);
    default:
      return node.value;
  }
}

[[gnu::noinline]] bool Interpreter::Test(const Node& node) { return Evaluate(node).truthy(); }

Value Interpreter::EvaluateName(const Node& node) {
  const Value& value = Slot(node.symbol->address);
  return value.is_undefined() ? Value::Undefined(node.value) : value;
}

[[gnu::noinline]] Value Interpreter::EvaluateList(const Node& node) {
  std::vector<Value> items;
  items.reserve(node.children.size());
  for (const Node* child : node.children) items.push_back(Evaluate(*child));
  return Value::List(budget_, std::move(items), node.kind == NodeKind::kList ? Flavor::kList : Flavor::kTuple);
}

[[gnu::noinline]] Value Interpreter::EvaluateDict(const Node& node) {
  Dict dict(budget_);
  for (size_t i = 0; i < node.children.size(); i += 2) {
    const Value key = Evaluate(node[i]);
    dict.Set(key, Evaluate(node[i + 1]));
  }
  return Value::Of(std::move(dict));
}

[[gnu::noinline]] Value Interpreter::EvaluateAccess(const Node& node) {
  const Value object = Evaluate(node[0]);
  line_ = node.line;
  if (node.kind == NodeKind::kAttribute) return GetAttribute(budget_, object, node.value);
  return GetItem(budget_, object, Evaluate(node[1]));
}

[[gnu::noinline]] Value Interpreter::EvaluateSlice(const Node& node) {
  const Value object = Evaluate(node[0]);
  const Value start = Evaluate(node[1]);
  const Value stop = Evaluate(node[2]);
  const Value step = Evaluate(node[3]);
  line_ = node.line;
  return GetSlice(budget_, object, start, stop, step);
}

[[gnu::noinline]] void Interpreter::AddArgument(const Node& node, Arguments& arguments) {
  const Nesting nesting(depth_, kMaxRunDepth);
  const bool spread = node.kind == NodeKind::kSpread || node.kind == NodeKind::kSpreadNamed;
  Value value = Evaluate(spread || node.kind == NodeKind::kNamedArgument ? node[0] : node);
  if (spread) {
    AddSpread(budget_, value, node.kind == NodeKind::kSpreadNamed, arguments);
  } else if (node.kind == NodeKind::kNamedArgument) {
    arguments.named.emplace_back(node.value, std::move(value));
  } else {
    arguments.positional.push_back(std::move(value));
  }
}

[[gnu::noinline]] Value Interpreter::EvaluateCall(const Node& node) {
  const Value subject = Evaluate(node[0]);
  Arguments arguments;
  Charge charge(budget_);  // a recursion holds the arguments of all its levels
  for (size_t i = 1; i < node.children.size(); ++i) {
    const size_t before = arguments.positional.size() + arguments.named.size();
    AddArgument(node[i], arguments);
    charge.Add(arguments.positional.size() + arguments.named.size() - before, sizeof(Dict::Entry));
  }
  line_ = node.line;
  if (node.builtin != nullptr) return Invoke(*node.builtin, budget_, subject, arguments);
  if (node.kind != NodeKind::kCall || subject.kind() != Kind::kObject) FailCall(node, subject);
  return subject.object().Invoke(arguments);
}

[[gnu::noinline]] Value Interpreter::EvaluateSign(const Node& node) {
  const Value value = Evaluate(node[0]);
  line_ = node.line;
  return node.kind == NodeKind::kMinus ? Negate(value) : Negate(Negate(value));
}

[[gnu::noinline]] Value Interpreter::EvaluateLogic(const Node& node) {
  Value value;
  for (const Node* operand : node.children) {
    value = Evaluate(*operand);
    if (value.truthy() == (node.kind == NodeKind::kOr)) break;
  }
  return value;
}

[[gnu::noinline]] Value Interpreter::EvaluateArithmetic(const Node& node) {
  Value left = Evaluate(node[0]);
  for (size_t i = 1; i < node.children.size(); ++i) {
    const Value right = Evaluate(node[i]);
    line_ = node[i].line;
    left = Apply(budget_, node[i].joined_by, left, right);
  }
  return left;
}

[[gnu::noinline]] Value Interpreter::EvaluateComparison(const Node& node) {
  Value left = Evaluate(node[0]);
  for (size_t i = 1; i < node.children.size(); ++i) {
    Value right = Evaluate(node[i]);
    line_ = node[i].line;
    if (!Apply(budget_, node[i].joined_by, left, right).truthy()) return Value::Bool(false);
    left = std::move(right);
  }
  return Value::Bool(true);
}

}  // namespace lodger::jinja
