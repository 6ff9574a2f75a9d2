// Cuts a template into tokens, with Jinja2's trim_blocks and lstrip_blocks on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lodger::jinja {

enum class TokenKind : uint8_t {
  kText,
  kBeginOutput,
  kBeginStatement,
  kEndTag,
  kName,
  kString,  // with its escapes resolved
  kInteger,
  kReal,
  kOperator,
  kEnd,
};

struct Token {
  TokenKind kind;
  int line;
  std::string text;
};

// The last token is kEnd. `line` follows the work, so that the caller can say where an error arose.
std::vector<Token> Lex(std::string_view source, int& line);

}  // namespace lodger::jinja
