// A Jinja template, rendered with variables.
#include "text/template/template.h"

#include "fuzz/target.h"

namespace lodger::fuzz {
namespace {

// A template may spend the whole of its limits, which at their usual size takes seconds under the sanitizers.
constexpr jinja::Limits kSmallLimits = {.steps = 20'000, .memory_bytes = 1 << 20};

void RequireOrderlyTrust(const MarkedText& prompt) {
  size_t earliest = 0;
  for (const ByteRange range : prompt.trusted) {
    Require(earliest <= range.begin && range.begin < range.end && range.end <= prompt.text.size(),
            "trusted ranges lie in the text, in order, and are neither empty nor touching");
    earliest = range.end + 1;
  }
}

}  // namespace

void UseTemplate(const Bundle& input) {
  const jinja::Template parsed(input.Text("template.jinja"));
  const Json given = input.Parsed("variables.json");
  jinja::Budget budget(kSmallLimits);
  {
    jinja::Dict variables(budget);
    for (const auto& [name, value] : given.AsObject("The variables")) {
      if (parsed.Reads(name)) variables.Set(name, jinja::Value::FromJson(budget, value, /*trusted=*/false));
    }
    RequireOrderlyTrust(parsed.Render(budget, variables, std::tm{.tm_mday = 2, .tm_year = 125}));
  }
  Require(budget.memory_bytes() == 0, "a rendering gives back all its memory");
}

}  // namespace lodger::fuzz
