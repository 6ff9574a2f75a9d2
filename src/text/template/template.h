// Jinja templates, rendered as Transformers' sandboxed Jinja2 renders chat templates.
#pragma once

#include <ctime>
#include <memory>
#include <string_view>

#include "text/marked_text.h"
#include "text/template/value.h"

namespace lodger::jinja {

struct Program;

// Errors are kTemplate, kUnsupported or kLimit, and name the line. Threads may share a template.
class Template {
 public:
  // `source` is a file's bytes: see DecodeTextFile.
  explicit Template(std::string_view source);
  Template(const Template&) = delete;
  Template& operator=(const Template&) = delete;
  ~Template();

  // The template's own text is trusted, and each variable keeps its origin. `now` is for strftime_now.
  MarkedText Render(Budget& budget, const Dict& variables, const std::tm& now) const;

  // Whether any part of the template may read this variable.
  bool Reads(std::string_view variable) const;

 private:
  std::unique_ptr<Program> program_;
};

}  // namespace lodger::jinja
