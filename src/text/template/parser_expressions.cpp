#include <optional>
#include <string>

#include "text/template/builtins.h"
#include "text/template/numbers.h"
#include "text/template/parser.h"

namespace lodger::jinja {

// One expression, or several with commas between them.
Node* Parser::ParseTuple(bool allow_conditional) {
  const auto parse = [&] { return allow_conditional ? ParseExpression() : ParseOperators(Level::kOr); };
  Node* first = parse();
  if (!Sees(",")) return first;
  Node* tuple = Make(NodeKind::kTuple, {first});
  while (Accept(",") && !Sees(")") && Peek().kind != TokenKind::kEndTag) tuple->children.push_back(parse());
  return tuple;
}

Node* Parser::ParseExpression() {
  const Nesting nesting(depth_, kMaxSyntaxDepth);
  Node* node = ParseOperators(Level::kOr);
  while (Accept("if")) {
    node = Make(NodeKind::kConditional, {node, ParseOperators(Level::kOr)});
    node->children.push_back(Accept("else") ? ParseExpression() : nullptr);
  }
  return node;
}

const Parser::Infix* Parser::PeekInfix() const {
  static constexpr std::array<Infix, 18> kInfixes = {{
      {"or", Level::kOr, {}},
      {"and", Level::kAnd, {}},
      {"==", Level::kComparison, Operator::kEqual},
      {"!=", Level::kComparison, Operator::kNotEqual},
      {"<", Level::kComparison, Operator::kLess},
      {"<=", Level::kComparison, Operator::kLessOrEqual},
      {">", Level::kComparison, Operator::kGreater},
      {">=", Level::kComparison, Operator::kGreaterOrEqual},
      {"in", Level::kComparison, Operator::kIn},
      {"not", Level::kComparison, Operator::kNotIn},
      {"+", Level::kSum, Operator::kAdd},
      {"-", Level::kSum, Operator::kSubtract},
      {"~", Level::kConcatenation, Operator::kConcatenate},
      {"*", Level::kProduct, Operator::kMultiply},
      {"/", Level::kProduct, Operator::kDivide},
      {"//", Level::kProduct, Operator::kFloorDivide},
      {"%", Level::kProduct, Operator::kModulo},
      {"**", Level::kPower, Operator::kPower},
  }};
  for (const Infix& infix : kInfixes) {
    if (Sees(infix.text)) return &infix;
  }
  return nullptr;
}

// A run of operators of one level makes one node, so that a long run is no deep tree.
Node* Parser::ParseOperators(Level lowest) {
  Node* node = nullptr;
  if (lowest <= Level::kNot && Accept("not")) {
    const Nesting nesting(depth_, kMaxSyntaxDepth);
    node = Make(NodeKind::kNot, {ParseOperators(Level::kNot)});
  } else {
    node = ParseUnary(true);
  }
  Level open = Level::kUnary;
  for (const Infix* infix = PeekInfix(); infix != nullptr && infix->level >= lowest; infix = PeekInfix()) {
    Next();
    if (infix->op == Operator::kNotIn) Expect("in");
    if (infix->level != open) {
      open = infix->level;
      NodeKind kind = open == Level::kComparison ? NodeKind::kComparison : NodeKind::kArithmetic;
      if (open < Level::kNot) kind = open == Level::kOr ? NodeKind::kOr : NodeKind::kAnd;
      node = Make(kind, {node});
    }
    const Nesting nesting(depth_, kMaxSyntaxDepth);
    Node* operand = ParseOperators(static_cast<Level>(static_cast<int>(open) + 1));
    operand->joined_by = infix->op;
    node->children.push_back(operand);
  }
  return node;
}

Node* Parser::ParseUnary(bool allow_filters) {
  Node* node = nullptr;
  if (Sees("-") || Sees("+")) {
    const Nesting nesting(depth_, kMaxSyntaxDepth);
    node = Make(Next().text == "-" ? NodeKind::kMinus : NodeKind::kPlus);
    node->children.push_back(ParseUnary(false));
  } else {
    node = ParsePostfix(ParsePrimary());
  }
  while (allow_filters) {
    if (Accept("|")) {
      node = ParseFilter(node);
    } else if (Accept("is")) {
      node = ParseTest(node);
    } else if (Sees("(")) {
      node = ParseArguments(Make(NodeKind::kCall, {node}));
    } else {
      break;
    }
  }
  return node;
}

Node* Parser::ParsePrimary() {
  if (Accept("[")) return ParseCollection(NodeKind::kList, "]");
  if (Accept("{")) return ParseCollection(NodeKind::kDict, "}");
  if (!Accept("(")) return ParseAtom();
  Node* node = Sees(")") ? Make(NodeKind::kTuple) : ParseTuple();
  Expect(")");
  return node;
}

// Not inlined, to keep its locals out of the recursion's frames.
[[gnu::noinline]] Node* Parser::ParseAtom() {
  const TokenKind kind = Peek().kind;
  if (kind < TokenKind::kName || kind > TokenKind::kReal) FailExpected("a value");
  std::string text = Next().text;
  if (kind == TokenKind::kString) {
    while (Peek().kind == TokenKind::kString) text += Next().text;
    return MakeNamed(NodeKind::kConstant, text);
  }
  Value value;
  if (kind == TokenKind::kName) {
    if (text == "true" || text == "True") value = Value::Bool(true);
    if (text == "false" || text == "False") value = Value::Bool(false);
    if (text == "none" || text == "None") value = Value::None();
    if (value.is_undefined()) return MakeName(text, Use::kRead);
  } else if (kind == TokenKind::kReal) {
    if (const std::optional<double> real = ParseReal(text)) value = Value::Real(*real);
  } else if (const std::optional<int64_t> integer = ParseInteger(text, 0)) {
    value = Value::Integer(*integer);
  }
  if (value.is_undefined()) Raise(Quoted(text), " is no number.");
  Node* node = Make(NodeKind::kConstant);
  node->value = std::move(value);
  return node;
}

Node* Parser::ParseCollection(NodeKind kind, std::string_view closing) {
  Node* node = Make(kind);
  while (!Sees(closing)) {
    node->children.push_back(ParseExpression());
    if (kind == NodeKind::kDict) {
      Expect(":");
      node->children.push_back(ParseExpression());
    }
    if (!Accept(",")) break;
  }
  Expect(closing);
  return node;
}

Node* Parser::ParsePostfix(Node* node) {
  while (true) {
    if (Accept(".")) {
      node = Peek().kind == TokenKind::kInteger ? Make(NodeKind::kItem, {node, ParseAtom()})
                                                : MakeNamed(NodeKind::kAttribute, ExpectName(), {node});
    } else if (Accept("[")) {
      node = ParseSubscript(node);
      Expect("]");
    } else if (Sees("(")) {
      node = ParseArguments(Make(NodeKind::kCall, {node}));
    } else {
      return node;
    }
  }
}

Node* Parser::ParseSubscript(Node* object) {
  const auto bound = [&](bool present) {
    if (present && !Sees(":") && !Sees("]")) return ParseTuple();
    Node* none = Make(NodeKind::kConstant);
    none->value = Value::None();
    return none;
  };
  Node* start = Sees(":") ? bound(false) : ParseTuple();
  if (!Accept(":")) return Make(NodeKind::kItem, {object, start});
  return Make(NodeKind::kSlice, {object, start, bound(true), bound(Accept(":"))});
}

Node* Parser::ParseFilter(Node* input) {
  const std::string_view name = ExpectName();
  Node* node = MakeNamed(NodeKind::kFilter, name, {input});
  node->builtin = FindFilter(name);
  return Sees("(") ? ParseArguments(node) : node;
}

Node* Parser::ParseTest(Node* input) {
  const bool negated = Accept("not");
  const std::string_view name = ExpectName();
  Node* node = MakeNamed(NodeKind::kTest, name, {input});
  node->builtin = FindTest(name);
  const bool value_follows =
      (Peek().kind >= TokenKind::kName && Peek().kind <= TokenKind::kReal) || Sees("[") || Sees("{");
  if (Sees("(")) {
    ParseArguments(node);
  } else if (value_follows && !Sees("else") && !Sees("or") && !Sees("and")) {
    node->children.push_back(ParsePostfix(ParsePrimary()));
  }
  return negated ? Make(NodeKind::kNot, {node}) : node;
}

Node* Parser::ParseArguments(Node* call) {
  Expect("(");
  while (!Sees(")")) {
    Node* wrapper = nullptr;
    if (Sees("*") || Sees("**")) {
      wrapper = Make(Next().text == "*" ? NodeKind::kSpread : NodeKind::kSpreadNamed);
    } else if (Peek().kind == TokenKind::kName && Sees("=", 1)) {
      wrapper = MakeNamed(NodeKind::kNamedArgument, Next().text);
      Next();
    }
    Node* value = ParseExpression();
    if (wrapper != nullptr) wrapper->children.push_back(value);
    call->children.push_back(wrapper != nullptr ? wrapper : value);
    if (!Accept(",")) break;
  }
  Expect(")");
  return call;
}

}  // namespace lodger::jinja
