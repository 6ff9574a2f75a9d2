// Frames, statements and macros. Loops and expressions have files of their own.
//
// Execute and Evaluate only dispatch. What they call is never inlined, so that a level of recursion takes no more
// stack than its own kind of node needs.
#include "text/template/interpreter.h"

#include <algorithm>
#include <memory>

#include "text/template/printing.h"

namespace lodger::jinja {
namespace {

constexpr size_t kFirstParameter = 4;  // among the children of kMacro

[[noreturn, gnu::noinline]] void FailMacroArguments(const Node& macro, const Value* name) {
  const std::string subject = "the macro " + Quoted(macro.value.bytes());
  if (name != nullptr) Raise(subject, " cannot take the argument ", Quoted(name->bytes()), ".");
  Raise(subject, " takes at most ", Concat(macro.children.size() - kFirstParameter), " arguments.");
}

}  // namespace

class Interpreter::Macro final : public Object {
 public:
  Macro(Interpreter& interpreter, const Node& node)
      : interpreter_(interpreter), node_(node), home_(interpreter.CurrentFrame()) {}

  std::string_view type_name() const override { return "a macro"; }

  Value Attribute(const Value& name) override {
    if (name.bytes() != "name") Unsupported("the attribute ", Quoted(name.bytes()), " of a macro");
    return node_.value;
  }

  Value Invoke(const Arguments& arguments) override { return interpreter_.CallMacro(node_, home_, arguments); }

 private:
  Interpreter& interpreter_;
  const Node& node_;
  FrameId home_;
};

Interpreter::Interpreter(const Program& program, Budget& budget, const std::tm& now)
    : program_(program), budget_(budget), rendering_{budget, now, {}}, slots_charge_(budget) {}

MarkedText Interpreter::Run(const Dict& variables) {
  variables_.resize(program_.variables.size());
  for (const auto& [name, index] : program_.variables) {
    const Value* given = variables.Find(name);
    variables_[index] = given != nullptr ? *given : FindGlobal(rendering_, name);
  }
  Text out(budget_);
  out_ = &out;
  Execute(*program_.body);
  out_ = nullptr;
  return out.ToMarked();
}

size_t Interpreter::Resume(FrameId frame) {
  if (frame.index >= frames_.size() || frames_[frame.index].serial != frame.serial) {
    Unsupported("using a macro or a loop after the block that made it has ended");
  }
  return std::exchange(frame_, frame.index);
}

size_t Interpreter::Push(const Scope& scope) {
  budget_.Step(1 + scope.slots / 4);
  const size_t first_slot = slots_.size();
  if (first_slot + scope.slots > slots_.capacity()) {
    const size_t capacity = 2 * (first_slot + scope.slots);
    slots_charge_.Add(capacity - slots_.capacity(), sizeof(Value));
    slots_.reserve(capacity);
  }
  slots_.resize(first_slot + scope.slots);
  for (const Scope::Copy& copy : scope.copies) slots_[first_slot + copy.slot] = Slot(copy.from);
  frames_.push_back({scope.depth, frame_, first_slot, next_serial_++});
  return std::exchange(frame_, frames_.size() - 1);
}

void Interpreter::Pop(size_t previous) {
  slots_.resize(frames_.back().first_slot);
  frames_.pop_back();
  frame_ = previous;
}

Value& Interpreter::Slot(Address address) {
  if (address.depth == Address::kVariable) return variables_[address.index];
  size_t frame = frame_;
  while (frames_[frame].depth != address.depth) frame = frames_[frame].parent;
  return slots_[frames_[frame].first_slot + address.index];
}

void Interpreter::Execute(const Node& node) {
  const Nesting nesting(depth_, kMaxRunDepth);
  line_ = node.line;
  budget_.Step();
  switch (node.kind) {
    case NodeKind::kBlock:
      for (size_t i = 0; i < node.children.size() && flow_ == Flow::kNormal; ++i) Execute(node[i]);
      break;
    case NodeKind::kIf:
      return ExecuteIf(node);
    case NodeKind::kFor:
      return ExecuteFor(node);
    case NodeKind::kSet:
      return ExecuteSet(node);
    case NodeKind::kWith:
      return ExecuteWith(node);
    case NodeKind::kBreak:
    case NodeKind::kContinue:
      flow_ = node.kind == NodeKind::kBreak ? Flow::kBreak : Flow::kContinue;
      break;
    default:
      return Print(node);
  }
}

[[gnu::noinline]] void Interpreter::Print(const Node& node) {
  const Value value = Evaluate(node);
  if (flow_ == Flow::kNormal) AppendString(*out_, value);  // a break may leave a filter block unfinished
}

void Interpreter::ExecuteIf(const Node& node) {
  size_t i = 0;
  for (; i + 1 < node.children.size(); i += 2) {
    if (Test(node[i])) return Execute(node[i + 1]);
  }
  if (i < node.children.size()) Execute(node[i]);
}

[[gnu::noinline]] void Interpreter::ExecuteSet(const Node& node) {
  const Value value = Evaluate(node[1]);
  line_ = node.line;
  if (flow_ == Flow::kNormal) Assign(node[0], value);
}

[[gnu::noinline]] void Interpreter::ExecuteWith(const Node& node) {
  std::vector<Value> values;
  for (size_t i = 1; i < node.children.size(); i += 2) values.push_back(Evaluate(node[i]));
  const size_t previous = Push(*node.scope);
  for (size_t i = 0; i < values.size(); ++i) Assign(node[2 * i], values[i]);
  Execute(*node.children.back());
  Pop(previous);
}

[[gnu::noinline]] void Interpreter::Assign(const Node& target, const Value& value) {
  if (target.kind == NodeKind::kName) {
    Slot(target.symbol->address) = value;
  } else if (target.kind == NodeKind::kAttribute) {
    const Value& holder = Slot(target[0].symbol->address);
    if (holder.kind() != Kind::kNamespace)
      Raise("only a namespace's attributes can be set, not those of ", holder.type_name(), ".");
    SetInNamespace(holder.dict(), target.value, value);
  } else {
    const Nesting nesting(depth_, kMaxRunDepth);
    const std::vector<Value> items = Items(budget_, value);
    if (items.size() != target.children.size()) {
      Fail(ErrorCode::kTemplate, "expected ", target.children.size(), " values to unpack, but found ", items.size(),
           ".");
    }
    for (size_t i = 0; i < items.size(); ++i) Assign(target[i], items[i]);
  }
}

// Gives the parameters that got no argument.
[[gnu::noinline]] std::vector<const Node*> Interpreter::BindParameters(const Node& macro, const Arguments& arguments) {
  const size_t count = macro.children.size() - kFirstParameter;
  const std::vector<Value>& positional = arguments.positional;
  std::vector<Dict::Entry> named = arguments.named;
  const auto take = [&](const Node& parameter) {
    budget_.Scan(named.size() * (16 + parameter.value.bytes().size()));
    const auto found = std::find_if(named.begin(), named.end(), [&](const Dict::Entry& entry) {
      return entry.first.bytes() == parameter.value.bytes();
    });
    if (found == named.end()) return false;
    Assign(parameter, found->second);
    named.erase(found);
    return true;
  };

  std::vector<const Node*> missing;
  for (size_t i = 0; i < count; ++i) {
    const Node& parameter = macro[kFirstParameter + i];
    if (i < positional.size()) {
      Assign(parameter, positional[i]);
    } else if (!take(parameter)) {
      missing.push_back(&parameter);
    }
  }
  if (const Node* caller = macro.children[1]) take(*caller);
  if (const Node* varargs = macro.children[2]) {
    Assign(*varargs, Value::List(budget_, {positional.begin() + std::min(count, positional.size()), positional.end()},
                                 Flavor::kTuple));
  } else if (positional.size() > count) {
    FailMacroArguments(macro, nullptr);
  }
  if (const Node* kwargs = macro.children[3]) {
    Dict rest(budget_);
    for (const auto& [name, value] : named) rest.Set(name, value);
    Assign(*kwargs, Value::Of(std::move(rest)));
  } else if (!named.empty()) {
    FailMacroArguments(macro, &named[0].first);
  }
  return missing;
}

[[gnu::noinline]] Value Interpreter::CallMacro(const Node& macro, FrameId home, const Arguments& arguments) {
  const Nesting nesting(depth_, kMaxRunDepth);
  const size_t previous = Resume(home);
  Push(*macro.scope);
  for (const Node* parameter : BindParameters(macro, arguments)) {
    if (const Node* fallback = parameter->children[0]) Assign(*parameter, Evaluate(*fallback));
  }
  Value output = Capture([&] { Execute(macro[0]); });
  Pop(previous);
  return output;
}

[[gnu::noinline]] Value Interpreter::EvaluateCapture(const Node& node) {
  const size_t previous = Push(*node.scope);
  Value output = Capture([&] { Execute(node[0]); });
  Pop(previous);
  return output;
}

[[gnu::noinline]] Value Interpreter::EvaluateMacro(const Node& node) {
  return Value::Of(std::make_shared<Macro>(*this, node));
}

}  // namespace lodger::jinja
