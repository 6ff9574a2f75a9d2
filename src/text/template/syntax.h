// A parsed template: a tree of nodes, and the scopes that give each name its place.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/template/operators.h"
#include "text/template/value.h"

namespace lodger::jinja {

struct Builtin;

// A slot of the enclosing scope at `depth`, or one of the caller's variables.
struct Address {
  static constexpr int kVariable = -1;

  int depth = kVariable;
  size_t index = 0;
};

enum class Use : uint8_t { kRead, kWrite, kWriteInBranch, kParameter };

// A name, as one scope sees it.
struct Symbol {
  Use first_use = Use::kRead;
  bool written = false;
  Address address;
};

// As in Jinja2, an assignment never reaches past its scope: the scope gets a copy of the outer value when it starts.
struct Scope {
  struct Copy {
    size_t slot;
    Address from;
  };

  Symbol& Mention(std::string_view name, Use use);

  const Scope* parent = nullptr;
  int depth = 0;
  std::map<std::string, Symbol, std::less<>> symbols;
  size_t slots = 0;
  std::vector<Copy> copies;
};

// The comments list the children. One in square brackets may be null.
enum class NodeKind : uint8_t {
  kConstant,
  kName,  // as a macro's parameter: [default]
  kList,
  kTuple,
  kDict,         // key, value, key, value...
  kAttribute,    // object
  kItem,         // object, key
  kSlice,        // object, start, stop, step
  kCall,         // callee, arguments...
  kFilter,       // input, arguments...
  kTest,         // input, arguments...
  kNot,          // operand
  kMinus,        // operand
  kPlus,         // operand
  kAnd,          // operands...
  kOr,           // operands...
  kArithmetic,   // operands..., applied from the left
  kComparison,   // operands..., as in a < b < c
  kConditional,  // value, condition, [other value]
  kCapture,      // body, whose output is the value
  kMacro,        // body, [caller], [varargs], [kwargs], parameters...

  kNamedArgument,  // value
  kSpread,         // value, as in *list
  kSpreadNamed,    // value, as in **dict

  // Statements. An expression in a block is printed.
  kBlock,       // statements...
  kIf,          // condition, block, condition, block... and, if their number is odd, the else block
  kFor,         // target, items, loop, body, [kLoopFilter], [else: kWith]
  kLoopFilter,  // target, condition
  kSet,         // target, value
  kWith,        // target, value, target, value... body
  kBreak,
  kContinue,
};

struct Node {
  const Node& operator[](size_t index) const { return *children[index]; }

  NodeKind kind = NodeKind::kConstant;
  Operator joined_by = Operator::kAdd;  // the operator before this node, if it is a later operand
  bool recursive = false;
  int line = 0;
  Value value;  // a constant, or the name of a variable, attribute, filter, test, argument or macro
  const Symbol* symbol = nullptr;
  const Scope* scope = nullptr;
  const Builtin* builtin = nullptr;  // null if unknown, which is an error only when it is reached
  std::vector<Node*> children;
};

// Owns its nodes in one flat list, so that no depth of tree makes its destruction recurse.
struct Program {
  // Gives every symbol its address, once all are known.
  void ResolveNames();

  Budget budget;  // of the constants
  std::deque<Node> nodes;
  std::deque<Scope> scopes;                              // outer before inner
  std::map<std::string, size_t, std::less<>> variables;  // what the template may read from its caller, and the indexes
  const Node* body = nullptr;
};

}  // namespace lodger::jinja
