// Renders a template whose variables all come from a user.
#pragma once

#include "support/testing.h"
#include "text/template/template.h"

namespace lodger::testing {

inline MarkedText RenderMarked(std::string_view source, const Json& variables = Json::Object(),
                               jinja::Limits limits = {}) {
  std::tm now{};  // as in tools/fixtures/template.py
  now.tm_year = 125;
  now.tm_mon = 2;
  now.tm_mday = 9;
  now.tm_yday = 67;
  now.tm_hour = 16;
  now.tm_min = 5;
  now.tm_sec = 7;
  const jinja::Template parsed(source);
  jinja::Budget budget(limits);
  return parsed.Render(budget, jinja::Value::FromJson(budget, variables, false).dict(), now);
}

inline std::string Render(std::string_view source, const Json& variables = Json::Object(), jinja::Limits limits = {}) {
  return RenderMarked(source, variables, limits).text;
}

inline Json JinjaFixture() {
  std::ifstream file(FixturePath("template/jinja.json"), std::ios::binary);
  return Json::Parse(std::string(std::istreambuf_iterator<char>(file), {}), "jinja.json");
}

inline const Json& VariablesOf(const Json& fixture) { return fixture.Find("variables")->AsArray("").front(); }

}  // namespace lodger::testing
