// Walks a Program's tree.
#pragma once

#include <cstdint>
#include <ctime>
#include <vector>

#include "text/template/builtins.h"
#include "text/template/syntax.h"

namespace lodger::jinja {

// Serves one rendering, and is of no use after an error.
class Interpreter {
 public:
  Interpreter(const Program& program, Budget& budget, const std::tm& now);

  MarkedText Run(const Dict& variables);
  // Where the work stands, or where it failed.
  int line() const { return line_; }

 private:
  class Loop;
  class Macro;

  enum class Flow : uint8_t { kNormal, kBreak, kContinue };

  // A running scope. Macros and loops name theirs by index and serial, and so notice if it has ended.
  struct Frame {
    int depth;
    size_t parent;
    size_t first_slot;
    uint64_t serial;
  };
  struct FrameId {
    size_t index;
    uint64_t serial;
  };

  FrameId CurrentFrame() const { return {frame_, frames_[frame_].serial}; }
  // Both give the frame to return to.
  size_t Resume(FrameId frame);
  size_t Push(const Scope& scope);
  void Pop(size_t previous);
  Value& Slot(Address address);

  void Execute(const Node& node);
  void Print(const Node& node);
  void ExecuteIf(const Node& node);
  void ExecuteSet(const Node& node);
  void ExecuteWith(const Node& node);
  void ExecuteFor(const Node& node);
  void RunLoop(const Node& node, const Value& items, int64_t level);
  void Assign(const Node& target, const Value& value);
  Value CallMacro(const Node& macro, FrameId home, const Arguments& arguments);
  std::vector<const Node*> BindParameters(const Node& macro, const Arguments& arguments);
  // Gives what `work` prints.
  template <class Work>
  Value Capture(const Work& work) {
    Text text(budget_);
    Text* const outer = std::exchange(out_, &text);
    work();
    out_ = outer;
    return Value::String(std::move(text));
  }

  Value Evaluate(const Node& node);
  bool Test(const Node& node);
  Value EvaluateName(const Node& node);
  Value EvaluateList(const Node& node);
  Value EvaluateDict(const Node& node);
  Value EvaluateAccess(const Node& node);
  Value EvaluateSlice(const Node& node);
  Value EvaluateCall(const Node& node);
  Value EvaluateSign(const Node& node);
  Value EvaluateLogic(const Node& node);
  Value EvaluateArithmetic(const Node& node);
  Value EvaluateComparison(const Node& node);
  Value EvaluateCapture(const Node& node);
  Value EvaluateMacro(const Node& node);
  void AddArgument(const Node& node, Arguments& arguments);

  const Program& program_;
  Budget& budget_;
  Rendering rendering_;
  std::vector<Value> variables_;
  std::vector<Value> slots_;
  Charge slots_charge_;
  std::vector<Frame> frames_;
  size_t frame_ = 0;
  uint64_t next_serial_ = 0;
  Text* out_ = nullptr;
  Flow flow_ = Flow::kNormal;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace lodger::jinja
