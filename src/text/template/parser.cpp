// Tokens, nodes and statements. Expressions are in parser_expressions.cpp.
#include "text/template/parser.h"

#include <algorithm>

namespace lodger::jinja {

Parser::Parser(std::vector<Token> tokens, Program& program, int& line)
    : tokens_(std::move(tokens)), program_(program), line_(line) {}

void Parser::Run() {
  Node* root = Make(NodeKind::kWith);
  Enter(root);
  root->children.push_back(ParseBlock({}));
  program_.body = root;
  program_.ResolveNames();
}

const Token& Parser::Peek(size_t ahead) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }

const Token& Parser::Next() {
  const Token& token = Peek();
  line_ = token.line;
  ++at_;
  return token;
}

bool Parser::Sees(std::string_view text, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.kind == TokenKind::kName || token.kind == TokenKind::kOperator) && token.text == text;
}

bool Parser::Accept(std::string_view text) {
  if (!Sees(text)) return false;
  Next();
  return true;
}

void Parser::Expect(std::string_view text) {
  if (!Accept(text)) FailExpected(Quoted(text));
}

std::string_view Parser::ExpectName() {
  if (Peek().kind != TokenKind::kName) FailExpected("a name");
  return Next().text;
}

void Parser::ExpectEndOfTag() {
  if (Peek().kind != TokenKind::kEndTag) FailExpected("the end of the tag");
  Next();
}

void Parser::FailExpected(std::string_view what) {
  const Token& found = Next();
  Raise("expected ", what, ", but found ", found.kind == TokenKind::kEndTag ? "the end of the tag" : Quoted(found.text),
        ".");
}

Node* Parser::Make(NodeKind kind, std::initializer_list<Node*> children) {
  Node& node = program_.nodes.emplace_back();
  node.kind = kind;
  node.line = line_;
  node.children = children;
  return &node;
}

Node* Parser::MakeNamed(NodeKind kind, std::string_view name, std::initializer_list<Node*> children) {
  Node* node = Make(kind, children);
  node->value = Value::String(program_.budget, name, true);
  return node;
}

Node* Parser::MakeName(std::string_view name, Use use) {
  Node* node = MakeNamed(NodeKind::kName, name);
  Declare(node, use);
  return node;
}

Parser::Place Parser::Enter(Node* owner) {
  const Place outer = place_;
  Scope& scope = program_.scopes.emplace_back();
  scope.parent = outer.scope;
  scope.depth = outer.scope == nullptr ? 0 : outer.scope->depth + 1;
  owner->scope = &scope;
  place_ = {.scope = &scope, .in_loop = outer.in_loop};
  return outer;
}

// Stops before the name of one of `end_tags`.
Node* Parser::ParseBlock(std::initializer_list<std::string_view> end_tags) {
  const Nesting nesting(depth_, kMaxSyntaxDepth);
  Node* block = Make(NodeKind::kBlock);
  while (Peek().kind != TokenKind::kEnd) {
    const Token& token = Next();
    if (token.kind == TokenKind::kText) {
      block->children.push_back(MakeNamed(NodeKind::kConstant, token.text));
      continue;
    }
    const bool statement = token.kind == TokenKind::kBeginStatement;
    for (const std::string_view tag : end_tags) {
      if (statement && Sees(tag)) return block;
    }
    block->children.push_back(statement ? ParseStatement() : ParseTuple());
    ExpectEndOfTag();
  }
  if (end_tags.size() == 0) return block;
  line_ = block->line;
  Raise("this block has no ", *end_tags.begin(), ".");
}

// From the end of the opening tag to the name of the closing one.
Node* Parser::ParseBody(std::string_view end_tag) {
  Accept(":");
  ExpectEndOfTag();
  Node* body = ParseBlock({end_tag});
  Next();
  return body;
}

Node* Parser::ParseStatement() {
  const std::string_view tag = ExpectName();
  if (tag == "if") return ParseIf();
  if (tag == "for") return ParseFor();
  if (tag == "set") return ParseSet();
  if (tag == "with") return ParseWith();
  if (tag == "macro") return ParseMacro();
  if (tag == "call") return ParseCallBlock();
  if (tag == "generation") return ParseGeneration();
  if (tag == "filter") {
    Node* capture = Make(NodeKind::kCapture);
    return ParseCapture(capture, ParseFilter(capture), "endfilter");
  }
  if (tag == "break" || tag == "continue") {
    if (!place_.in_loop) Raise(tag, " is outside a loop.");
    return Make(tag == "break" ? NodeKind::kBreak : NodeKind::kContinue);
  }
  if (tag.starts_with("end") || tag == "else" || tag == "elif") Raise(Quoted(tag), " does not match the open block.");
  Unsupported("the tag ", Quoted(tag));
}

Node* Parser::ParseIf() {
  Node* node = Make(NodeKind::kIf);
  const Place outer = place_;
  place_.in_branch = true;
  do {
    node->children.push_back(ParseTuple(false));
    Accept(":");
    ExpectEndOfTag();
    node->children.push_back(ParseBlock({"endif", "elif", "else"}));
  } while (Accept("elif"));
  if (Next().text == "else") node->children.push_back(ParseBody("endif"));
  place_ = outer;
  return node;
}

Node* Parser::ParseFor() {
  Node* node = Make(NodeKind::kFor);
  const size_t target_at = at_;
  Node* target = ParseTarget(false);
  Expect("in");
  Node* items = ParseTuple(false);

  Node* filter = nullptr;
  if (Accept("if")) {
    // The filter has its own copies of the targets, since it may run ahead of the body.
    filter = Make(NodeKind::kLoopFilter);
    const Place outer = Enter(filter);
    const size_t condition_at = std::exchange(at_, target_at);
    filter->children.push_back(ParseTarget(false));
    Declare(filter->children[0], Use::kParameter);
    at_ = condition_at;
    filter->children.push_back(ParseExpression());
    place_ = outer;
  }
  node->recursive = Accept("recursive");
  Accept(":");
  ExpectEndOfTag();

  const Place outer = Enter(node);
  place_.in_loop = true;
  Declare(target, Use::kParameter);
  Node* loop = MakeName("loop", Use::kParameter);
  Node* body = ParseBlock({"endfor", "else"});
  place_ = outer;

  Node* otherwise = nullptr;
  if (Next().text == "else") {
    otherwise = Make(NodeKind::kWith);
    Enter(otherwise);
    place_.in_loop = outer.in_loop && !node->recursive;
    otherwise->children.push_back(ParseBody("endfor"));
    place_ = outer;
  }
  node->children = {target, items, loop, body, filter, otherwise};
  return node;
}

Node* Parser::ParseSet() {
  Node* node = Make(NodeKind::kSet);
  Node* target = ParseTarget(true);
  Node* capture = Accept("=") ? nullptr : Make(NodeKind::kCapture);
  node->children = {target, capture == nullptr ? ParseTuple() : ParseCapture(capture, capture, "endset")};
  Declare(target, Use::kWrite);
  return node;
}

Node* Parser::ParseCapture(Node* capture, Node* filtered, std::string_view end_tag) {
  while (Accept("|")) filtered = ParseFilter(filtered);
  const Place outer = Enter(capture);
  capture->children.push_back(ParseBody(end_tag));
  place_ = outer;
  return filtered;
}

Node* Parser::ParseWith() {
  Node* node = Make(NodeKind::kWith);
  while (Peek().kind != TokenKind::kEndTag) {
    if (!node->children.empty()) Expect(",");
    node->children.push_back(ParseTarget(false));
    Expect("=");
    node->children.push_back(ParseExpression());
  }
  const Place outer = Enter(node);
  for (size_t i = 0; i < node->children.size(); i += 2) Declare(node->children[i], Use::kParameter);
  node->children.push_back(ParseBody("endwith"));
  place_ = outer;
  return node;
}

// Transformers' tag marks the assistant's text for training, and leaves the output as it is.
Node* Parser::ParseGeneration() {
  Node* node = Make(NodeKind::kWith);
  const Place outer = Enter(node);
  place_.in_loop = false;
  node->children.push_back(ParseBody("endgeneration"));
  place_ = outer;
  return node;
}

Node* Parser::ParseMacro() {
  const std::string_view name = ExpectName();
  Node* macro = MakeNamed(NodeKind::kMacro, name, {nullptr, nullptr, nullptr, nullptr});
  Node* node = Make(NodeKind::kSet, {MakeName(name, Use::kWrite), macro});
  const Place outer = Enter(macro);
  ParseParameters(macro);
  ParseMacroBody(macro, "endmacro");
  place_ = outer;
  return node;
}

// The block becomes a macro that the call gets as its argument "caller".
Node* Parser::ParseCallBlock() {
  Node* macro = MakeNamed(NodeKind::kMacro, "caller", {nullptr, nullptr, nullptr, nullptr});
  const Place outer = Enter(macro);
  if (Sees("(")) ParseParameters(macro);
  const Place inner = std::exchange(place_, outer);
  Node* call = ParseExpression();
  if (call->kind != NodeKind::kCall) Raise("a call block needs a call.");
  call->children.push_back(MakeNamed(NodeKind::kNamedArgument, "caller", {macro}));
  place_ = inner;
  ParseMacroBody(macro, "endcall");
  place_ = outer;
  return call;
}

void Parser::ParseParameters(Node* macro) {
  Expect("(");
  for (bool first = true; !Accept(")"); first = false) {
    if (!first) Expect(",");
    Node* parameter = MakeName(ExpectName(), Use::kParameter);
    parameter->children.push_back(Accept("=") ? ParseExpression() : nullptr);
    macro->children.push_back(parameter);
  }
}

void Parser::ParseMacroBody(Node* macro, std::string_view end_tag) {
  const auto reads_before = implicit_reads_;
  place_.in_loop = false;
  Node* body = ParseBody(end_tag);
  macro->children[0] = body;
  for (size_t i = 0; i < kImplicitParameters.size(); ++i) {
    if (implicit_reads_[i] == reads_before[i]) continue;
    const bool is_explicit = place_.scope->Mention(kImplicitParameters[i], Use::kRead).first_use == Use::kParameter;
    if (!is_explicit) macro->children[1 + i] = MakeName(kImplicitParameters[i], Use::kParameter);
  }
}

// The names are not yet in any scope: see Declare.
Node* Parser::ParseTarget(bool allow_attribute) {
  const Nesting nesting(depth_, kMaxSyntaxDepth);
  Node* tuple = nullptr;
  while (true) {
    Node* target = nullptr;
    if (Accept("(")) {
      target = ParseTarget(allow_attribute);
      Expect(")");
    } else {
      target = MakeNamed(NodeKind::kName, ExpectName());
      if (allow_attribute && Accept(".")) target = MakeNamed(NodeKind::kAttribute, ExpectName(), {target});
    }
    if (tuple == nullptr && !Sees(",")) return target;
    if (tuple == nullptr) tuple = Make(NodeKind::kTuple);
    tuple->children.push_back(target);
    if (!Accept(",") || Sees(")") || Sees("in")) return tuple;
  }
}

void Parser::Declare(Node* target, Use use) {
  if (target->kind != NodeKind::kName) {
    for (Node* child : target->children) Declare(child, target->kind == NodeKind::kAttribute ? Use::kRead : use);
    return;
  }
  const std::string_view name = target->value.bytes();
  for (size_t i = 0; i < kImplicitParameters.size(); ++i) {
    if (use == Use::kRead && name == kImplicitParameters[i]) ++implicit_reads_[i];
  }
  target->symbol = &place_.scope->Mention(name, use == Use::kWrite && place_.in_branch ? Use::kWriteInBranch : use);
}

}  // namespace lodger::jinja
