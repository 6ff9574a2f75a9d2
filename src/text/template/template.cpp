#include "text/template/template.h"

#include "base/utf8.h"
#include "text/template/interpreter.h"
#include "text/template/parser.h"

namespace lodger::jinja {

Template::Template(std::string_view source) : program_(std::make_unique<Program>()) {
  if (source.size() > kMaxSourceBytes) {
    Fail(ErrorCode::kLimit, "The chat template has ", Grouped(source.size()), " bytes, and the limit is ",
         Grouped(kMaxSourceBytes), ".");
  }
  const std::string text = DecodeTextFile(source, "The chat template");
  int line = 1;
  try {
    Parser(Lex(text, line), *program_, line).Run();
  } catch (const Error& error) {
    Fail(error.code(), "The chat template cannot be read at line ", line, ": ", error.what());
  }
}

Template::~Template() = default;

MarkedText Template::Render(Budget& budget, const Dict& variables, const std::tm& now) const {
  Interpreter interpreter(*program_, budget, now);
  try {
    return interpreter.Run(variables);
  } catch (const Error& error) {
    Fail(error.code(), "The chat template stopped at line ", interpreter.line(), ": ", error.what());
  }
}

bool Template::Reads(std::string_view variable) const { return program_->variables.contains(variable); }

}  // namespace lodger::jinja
