// Builds a Program from tokens, by Jinja2's grammar.
#pragma once

#include <array>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "text/template/lexer.h"
#include "text/template/syntax.h"

namespace lodger::jinja {

class Parser {
 public:
  // `line` follows the work, so that the caller can say where an error arose.
  Parser(std::vector<Token> tokens, Program& program, int& line);

  void Run();

 private:
  // A macro takes each of these only if its body mentions it.
  static constexpr std::array<std::string_view, 3> kImplicitParameters = {"caller", "varargs", "kwargs"};

  enum class Level : uint8_t { kOr, kAnd, kNot, kComparison, kSum, kConcatenation, kProduct, kPower, kUnary };

  // What holds at one place in the template.
  struct Place {
    Scope* scope = nullptr;
    bool in_branch = false;
    bool in_loop = false;
  };

  struct Infix {
    std::string_view text;
    Level level;
    Operator op;
  };

  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();
  bool Sees(std::string_view text, size_t ahead = 0) const;  // a name or an operator
  bool Accept(std::string_view text);
  void Expect(std::string_view text);
  std::string_view ExpectName();
  void ExpectEndOfTag();
  [[noreturn]] void FailExpected(std::string_view what);

  Node* Make(NodeKind kind, std::initializer_list<Node*> children = {});
  Node* MakeNamed(NodeKind kind, std::string_view name, std::initializer_list<Node*> children = {});
  Node* MakeName(std::string_view name, Use use);
  // Starts a scope for `owner`, and gives the place to return to.
  Place Enter(Node* owner);

  Node* ParseBlock(std::initializer_list<std::string_view> end_tags);
  Node* ParseBody(std::string_view end_tag);
  Node* ParseStatement();
  Node* ParseIf();
  Node* ParseFor();
  Node* ParseSet();
  Node* ParseWith();
  Node* ParseMacro();
  Node* ParseCallBlock();
  Node* ParseGeneration();
  Node* ParseCapture(Node* capture, Node* filtered, std::string_view end_tag);
  void ParseParameters(Node* macro);
  void ParseMacroBody(Node* macro, std::string_view end_tag);
  Node* ParseTarget(bool allow_attribute);
  void Declare(Node* target, Use use);

  Node* ParseTuple(bool allow_conditional = true);
  Node* ParseExpression();
  const Infix* PeekInfix() const;
  Node* ParseOperators(Level lowest);
  Node* ParseUnary(bool allow_filters);
  Node* ParsePrimary();
  Node* ParseAtom();
  Node* ParseCollection(NodeKind kind, std::string_view closing);
  Node* ParsePostfix(Node* node);
  Node* ParseSubscript(Node* object);
  Node* ParseFilter(Node* input);
  Node* ParseTest(Node* input);
  Node* ParseArguments(Node* call);

  std::vector<Token> tokens_;
  Program& program_;
  int& line_;
  size_t at_ = 0;
  int depth_ = 0;
  Place place_;
  std::array<size_t, kImplicitParameters.size()> implicit_reads_{};
};

}  // namespace lodger::jinja
