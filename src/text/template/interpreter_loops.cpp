#include <algorithm>
#include <memory>

#include "text/template/interpreter.h"

namespace lodger::jinja {

// The variable `loop`. As in Jinja2, the loop's filter sees an item only once the item is needed.
class Interpreter::Loop final : public Object, public std::enable_shared_from_this<Loop> {
 public:
  Loop(Interpreter& interpreter, const Node& node, const Value& items, int64_t level)
      : interpreter_(interpreter),
        node_(node),
        home_(interpreter.CurrentFrame()),
        level_(level),
        charge_(interpreter.budget_) {
    const bool direct = items.is_sequence() && !items.is(Flavor::kGenerator);
    source_ = direct ? items : Value::List(interpreter.budget_, Items(interpreter.budget_, items));
    charge_.Add(sizeof(Loop));
  }

  std::string_view type_name() const override { return "a loop"; }
  Value Self() { return Value::Of(shared_from_this(), source_.depth()); }

  bool MoveTo(size_t index) {
    if (!Has(index)) return false;
    index_ = index;
    return true;
  }

  Value At(size_t index) const { return source_.sequence().At(filter() == nullptr ? index : accepted_[index]); }
  size_t unread() const { return source_.sequence().size - tried_; }

  Value Attribute(const Value& name) override {
    const std::string_view word = name.bytes();
    const auto index = static_cast<int64_t>(index_);
    if (word == "index0") return Value::Integer(index);
    if (word == "index") return Value::Integer(index + 1);
    if (word == "first") return Value::Bool(index == 0);
    if (word == "last") return Value::Bool(!Has(index_ + 1));
    if (word == "length") return Value::Integer(Size());
    if (word == "revindex") return Value::Integer(Size() - index);
    if (word == "revindex0") return Value::Integer(Size() - index - 1);
    if (word == "depth") return Value::Integer(level_ + 1);
    if (word == "depth0") return Value::Integer(level_);
    if (word == "previtem" && index > 0) return At(index_ - 1);
    if (word == "nextitem" && Has(index_ + 1)) return At(index_ + 1);
    if (word != "cycle" && word != "changed") return Value::Undefined(name);
    return Value::Of(std::make_shared<Method>(shared_from_this(), word == "cycle"), source_.depth() + 1);
  }

  Value Invoke(const Arguments& arguments) override {
    if (!node_.recursive) Raise("only a loop marked recursive can be called.");
    if (arguments.positional.size() != 1 || !arguments.named.empty()) Raise("a loop takes one argument.");
    const size_t previous = interpreter_.Resume(home_);
    Value output = interpreter_.Capture([&] { interpreter_.RunLoop(node_, arguments.positional[0], level_ + 1); });
    interpreter_.frame_ = previous;
    return output;
  }

 private:
  class Method final : public Object {
   public:
    Method(std::shared_ptr<Loop> loop, bool cycle) : loop_(std::move(loop)), cycle_(cycle) {}

    Value Invoke(const Arguments& arguments) override {
      const std::vector<Value>& values = arguments.positional;
      if (!cycle_) return Value::Bool(loop_->Changed(values));
      if (values.empty()) Raise("loop.cycle needs a value.");
      return values[loop_->index_ % values.size()];
    }

   private:
    std::shared_ptr<Loop> loop_;
    bool cycle_;
  };

  const Node* filter() const { return node_.children[4]; }

  bool Has(size_t index) {
    const size_t size = source_.sequence().size;
    if (filter() == nullptr) {
      tried_ = std::clamp(index + 1, tried_, size);
      return index < size;
    }
    while (index >= accepted_.size() && tried_ < size) TryNext();
    return index < accepted_.size();
  }

  [[gnu::noinline]] void TryNext() {
    const Nesting nesting(interpreter_.depth_, kMaxRunDepth);
    if (std::exchange(filtering_, true)) Raise("a loop's filter asks about the same loop.");
    const size_t previous = interpreter_.Resume(home_);
    interpreter_.Push(*filter()->scope);
    interpreter_.Assign((*filter())[0], source_.sequence().At(tried_));
    if (interpreter_.Test((*filter())[1])) {
      charge_.Add(2 * sizeof(size_t));
      accepted_.push_back(tried_);
    }
    ++tried_;
    interpreter_.Pop(previous);
    filtering_ = false;
  }

  int64_t Size() {
    Has(source_.sequence().size);
    return static_cast<int64_t>(filter() == nullptr ? source_.sequence().size : accepted_.size());
  }

  bool Changed(const std::vector<Value>& values) {
    Budget& budget = interpreter_.budget_;
    if (memory_ == nullptr) memory_ = &interpreter_.rendering_.namespaces.emplace_back(budget);
    Value now = Value::List(budget, values);
    const Value* before = memory_->Find("values");
    if (before != nullptr && Equal(budget, *before, now)) return false;
    memory_->Set("values", std::move(now));
    return true;
  }

  Interpreter& interpreter_;
  const Node& node_;
  FrameId home_;
  int64_t level_;
  Charge charge_;
  Value source_;
  std::vector<size_t> accepted_;  // indexes into the source, if there is a filter
  size_t tried_ = 0;
  size_t index_ = 0;
  bool filtering_ = false;
  Dict* memory_ = nullptr;
};

[[gnu::noinline]] void Interpreter::ExecuteFor(const Node& node) { RunLoop(node, Evaluate(node[1]), 0); }

[[gnu::noinline]] void Interpreter::RunLoop(const Node& node, const Value& items, int64_t level) {
  const Nesting nesting(depth_, kMaxRunDepth);
  line_ = node.line;
  const auto loop = std::make_shared<Loop>(*this, node, items, level);
  bool finished_a_round = false;  // Jinja2 runs the else block unless some round reaches the body's end
  for (size_t index = 0; loop->MoveTo(index); ++index) {
    const size_t previous = Push(*node.scope);
    line_ = node.line;
    Assign(node[0], loop->At(index));
    Assign(node[2], loop->Self());
    Execute(node[3]);
    Pop(previous);
    const Flow flow = std::exchange(flow_, Flow::kNormal);
    if (flow == Flow::kBreak) break;
    finished_a_round = finished_a_round || flow == Flow::kNormal;
  }
  if (items.is(Flavor::kGenerator)) items.sequence().consumed = items.sequence().size - loop->unread();
  if (!finished_a_round && node.children[5] != nullptr) Execute(node[5]);
}

}  // namespace lodger::jinja
