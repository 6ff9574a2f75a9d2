// The language: against Jinja2, and the errors and limits that are Lodger's own.
#include "support/small_stack.h"
#include "text/template/render.h"

namespace lodger::testing {
namespace {

std::string Times(std::string_view text, int count) {
  std::string out;
  for (int i = 0; i < count; ++i) out += text;
  return out;
}

// Empty if the template fails as one that Jinja2 refuses too.
std::optional<std::string> Outcome(const std::string& source, const Json& variables) {
  try {
    return Render(source, variables);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kTemplate) return std::nullopt;
    return Concat("refused: ", error.what());
  }
}

void ExpectAsJinja2(std::string_view group) {
  const Json fixture = JinjaFixture();
  const Json::Array& cases = fixture.Find(group)->AsArray(group);
  ASSERT_GT(cases.size(), 400U);
  for (const Json& item : cases) {
    const std::string& source = item.AsArray("")[0].AsString("");
    const Json& output = item.AsArray("")[1];
    const auto expected = output.is_null() ? std::nullopt : std::optional(output.AsString(""));
    EXPECT_EQ(Outcome(source, VariablesOf(fixture)), expected) << source;
  }
}

TEST(Jinja, RendersChosenTemplatesAsJinja2Does) { ExpectAsJinja2("chosen"); }
TEST(Jinja, RendersRandomTemplatesAsJinja2Does) { ExpectAsJinja2("seeded"); }

TEST(Jinja, ReadsFilesAsPeopleSaveThem) {
  constexpr std::string_view kSource = "{% if 1 %}\r\na\r\n{% endif %}\r\n{{ 'b\r\nc' }}\r\n";
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char byte : kSource) {
    little += {byte, '\0'};
    big += {'\0', byte};
  }
  for (const std::string& file : {Concat("\xef\xbb\xbf", kSource), little, big}) EXPECT_EQ(Render(file), "a\nb\nc");
  EXPECT_ERROR(Render("caf\xe9"), kInvalidArgument, "UTF-8");
}

TEST(Jinja, ErrorsNameTheLineAndTheCause) {
  EXPECT_ERROR(Render("\n{% if 1 %}\n\n"), kTemplate, "cannot be read at line 2: this block has no endif");
  EXPECT_ERROR(Render("\r\n\r\n{{ 1 + }}"), kTemplate, "line 3: expected a value");
  EXPECT_ERROR(Render("{% macro m() %}\n{{ a.b }}{% endmacro %}\n{{ m() }}"), kTemplate, "line 2: \"a\" is undefined");
  EXPECT_ERROR(Render("\n{{ raise_exception('No\x1b[0m.') }}"), kTemplate, "line 2: it says \"No [0m.\"");
}

TEST(Jinja, RefusesByNameWhatItLacks) {
  EXPECT_ERROR(Render("{% include 'a' %}"), kUnsupported, "the tag \"include\"");
  EXPECT_ERROR(Render("{{ [1] | random }}"), kUnsupported, "the filter \"random\"");
  EXPECT_ERROR(Render("{{ 1 is prime }}"), kUnsupported, "the test \"prime\"");
  EXPECT_ERROR(Render("{{ 'a'.swapcase() }}"), kUnsupported, "\"swapcase\"");
  EXPECT_ERROR(Render("{{ 'a' | trim(side=1) }}"), kUnsupported, "the argument \"side\"");
  EXPECT_ERROR(Render("{{ 2 ** 63 }}"), kUnsupported, "beyond 64 bits");
  EXPECT_ERROR(Render("{{ [1] | select }}"), kUnsupported, "printing a generator");
}

TEST(Jinja, KnowsWhichVariablesItReads) {
  const jinja::Template parsed("{% set own = 1 %}{% for item in list %}{{ own, item.field, inner }}{% endfor %}");
  for (const char* name : {"list", "inner"}) EXPECT_TRUE(parsed.Reads(name)) << name;
  for (const char* name : {"own", "item", "field", "loop"}) EXPECT_FALSE(parsed.Reads(name)) << name;
}

TEST(Jinja, DamagedTemplatesFailCleanlyAndFreeEverything) {
  const Json fixture = JinjaFixture();
  const Json::Array& cases = fixture.Find("chosen")->AsArray("");
  std::mt19937 random(1);
  const auto pick = [&] { return cases[random() % cases.size()].AsArray("")[0].AsString(""); };
  int rendered = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string source = pick();
    const std::string other = pick();
    const size_t at = random() % (source.size() + 1);
    const std::string splice = other.substr(random() % (other.size() + 1)).substr(0, random() % 8);
    source.replace(at, random() % 4, splice);
    jinja::Budget budget({.steps = 100'000});
    try {
      const jinja::Template parsed(source);
      parsed.Render(budget, jinja::Value::FromJson(budget, VariablesOf(fixture), false).dict(), {});
      ++rendered;
    } catch (const Error& error) {
      EXPECT_NE(error.code(), ErrorCode::kInternal) << source;
    }
    EXPECT_EQ(budget.memory_bytes(), 0U) << source;
  }
  EXPECT_GT(rendered, 500);
}

// The object that holds the variables is input too, and earns 256 steps.
TEST(JinjaLimits, StopEndlessWork) {
  EXPECT_ERROR(Render("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"), kLimit,
               "limit of 10,000,256 steps");
  // Each hides its work inside a few operations.
  const std::string twins = "{% set a = [1] %}{% set b = [1] %}" + Times("{% set a, b = [a, a], [b, b] %}", 60);
  for (const std::string& source : {
           std::string("{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(40) }}"),
           std::string("{{ ('a' * 99999 ~ 'b') in 'a' * 999999 }}"),
           std::string("{{ ('a' * 999999).rfind('a' * 99999 ~ 'b') }}"),
           std::string("{{ ('a' * 99999).strip('b' * 999999 ~ 'a') }}"),
           std::string("{{ (['é' * 99999] * 99999) | map('length') | sum }}"),
           std::string("{{ ([[1]] * 99999) | sum(start=[]) }}"),
           twins + "{{ a == b }}",
           twins + "{{ a }}",
           twins + "{{ a | tojson }}",
           "{% set a = (1,) %}" + Times("{% set a = (a, a) %}", 60) + "{{ {a: 1} }}",
       }) {
    EXPECT_ERROR(Render(source, Json::Object(), {.steps = 1'000'000}), kLimit, "1,000,256 steps") << source;
  }
}

TEST(JinjaLimits, RefuseHugeValuesBeforeMakingThem) {
  for (const char* expression :
       {"'ab' * 9223372036854775807", "'a'.center(10 ** 12)", "'1'.zfill(10 ** 12)", "'%2000000000d' % 1",
        "'{:>99999999999}'.format(1)", "'a' | indent(10 ** 12)", "[1] | tojson(indent=10 ** 12)"}) {
    EXPECT_ERROR(Render(Concat("{{ ", expression, " }}")), kLimit, "268,435,456 bytes of memory") << expression;
  }
  for (const char* expression : {"[1, 2] * 2 ** 62", "[1] | batch(10 ** 12, 0)", "('a' * 1048577) | list"}) {
    EXPECT_ERROR(Render(Concat("{{ ", expression, " }}")), kLimit, "1,048,576 items") << expression;
  }
  EXPECT_EQ(Render("{{ range(100000) | length }}"), "100000");
  EXPECT_ERROR(Render("{{ range(100001) }}"), kLimit, "100,000 items");
  EXPECT_EQ(Render(std::string(1 << 20, 'a')).size(), 1U << 20);
  EXPECT_ERROR(Render(std::string((1 << 20) + 1, 'a')), kLimit, "1,048,577 bytes, and the limit is 1,048,576");
}

TEST(JinjaLimits, CountMemoryThatIsHeldAndNotWhatWasFreed) {
  const jinja::Limits small{.memory_bytes = 1 << 20};
  const auto loop = [](std::string_view body) {
    return Concat("{% set n = namespace(a='a', b=[]) %}{% for i in range(20000) %}", body, "{% endfor %}");
  };
  for (const char* body : {"{% set n.a = n.a ~ n.a %}", "{% set n.b = n.b + ['a' * 9999] %}", "{{ 'a' * 99 }}",
                           "{% set m = namespace(a=i) %}"}) {
    EXPECT_ERROR(Render(loop(body), Json::Object(), small), kLimit, "1,048,576 bytes of memory") << body;
  }
  EXPECT_EQ(Render(loop("{% set n.a = 'a' * 99 %}"), Json::Object(), small), "");
}

TEST(JinjaLimits, BuildingAStringPieceByPieceTakesLinearWork) {
  EXPECT_EQ(Render("{% set n = namespace(a='') %}{% for i in range(50000) %}{% set n.a = n.a + 'twelve bytes' %}"
                   "{% endfor %}{{ n.a | length }}",
                   Json::Object(), {.steps = 1'000'000}),
            "600000");
}

TEST(JinjaLimits, LongInputRaisesTheStepLimit) {
  const Json variables = Json::Object{{"text", Times("é \n", 200'000)}};
  EXPECT_EQ(Render("{{ text | trim | upper | tojson | length }}", variables, {.steps = 1000}), "799999");
}

TEST(JinjaLimits, DeepSyntaxFitsASmallStack) {
  OnSmallStack([] {
    using Pair = std::pair<std::string_view, std::string_view>;
    for (const auto& [open, close] : {Pair{"(", ")"},
                                      {"[", "]"},
                                      {"{1: ", " }"},
                                      {"not ", ""},
                                      {"-", ""},
                                      {"1 if 0 else ", ""},
                                      {"a | d(", ")"},
                                      {"dict(a=", ")"},
                                      {"[1, 1][", "]"}}) {
      const auto nested = [&](int count) { return Concat("{{ ", Times(open, count), "1", Times(close, count), " }}"); };
      EXPECT_NE(Render(nested(90)), "") << open;
      EXPECT_ERROR(Render(nested(5000)), kLimit, "100 levels") << open;
    }
    for (const auto& [open, close] : {Pair{"{% if 1 %}", "{% endif %}"},
                                      {"{% for a in [1] %}", "{% endfor %}"},
                                      {"{% filter trim %}", "{% endfilter %}"},
                                      {"{% with %}", "{% endwith %}"}}) {
      EXPECT_EQ(Render(Times(open, 90) + "a" + Times(close, 90)), "a") << open;
      EXPECT_ERROR(Render(Times(open, 5000)), kLimit, "100 levels") << open;
    }
    EXPECT_ERROR(Render("{% set " + Times("(", 5000) + "a" + Times(")", 5000) + " = 1 %}"), kLimit, "100 levels");
    for (const char* link : {" | trim", "[0]", "[:]", ".strip()", " if 1"}) {
      EXPECT_ERROR(Render("{{ 'a'" + Times(link, 5000) + " }}"), kLimit, "400 levels") << link;
    }
    EXPECT_EQ(Render("{{ 0" + Times(" + 1", 20000) + " }}"), "20000");
    EXPECT_EQ(Render("{% if 0 %}" + Times("{% elif 0 %}", 20000) + "{% else %}a{% endif %}"), "a");
  });
}

TEST(JinjaLimits, DeepCallsAndValuesFitASmallStack) {
  OnSmallStack([] {
    const auto deep = [](std::string_view wrapped, int count) {
      return Concat("{% set n = namespace(a=1, b=1) %}{% for i in range(", count,
                    ") %}{% set a = n.a %}{% set n.a = ", wrapped, " %}{% set a = n.b %}{% set n.b = ", wrapped,
                    " %}{% endfor %}");
    };
    for (const char* wrapped : {"[a]", "{'k': a}", "(a,)", "[a].count", "joiner(a)"}) {
      EXPECT_ERROR(Render(deep(wrapped, 5000)), kLimit, "160 levels") << wrapped;
    }
    EXPECT_EQ(Render(deep("namespace(a=a)", 20000)), "");
    // The worst case: work on the deepest value, at the bottom of the deepest recursion.
    constexpr std::string_view kWork = "{{ n.a, n.a | tojson(sort_keys=true), n.a == n.b }}";
    for (const char* wrapped : {"[a]", "{'k': a}"}) {
      for (const std::string& recursion : {
               Concat("{% macro m() %}", kWork, "{{ m() }}{% endmacro %}{{ m() }}"),
               Concat("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"),
               Concat("{% macro m() %}", kWork, "{{ ", Times("{1: ", 40), "m()", Times(" }", 40),
                      " }}{% endmacro %}{{ m() }}"),
               Concat("{% macro m() %}", kWork, "{{ m()", Times("[:]", 40), " }}{% endmacro %}{{ m() }}"),
               Concat("{% macro m() %}", kWork, "{{ m()", Times(" | trim", 40), " }}{% endmacro %}{{ m() }}"),
               Concat("{% macro m() %}", kWork, "{% for i in [1] if m() %}{% endfor %}{% endmacro %}{{ m() }}"),
               Concat("{% for i in [1] recursive %}", kWork, "{{ loop([1]) }}{% endfor %}"),
           }) {
        EXPECT_ERROR(Render(deep(wrapped, 158) + recursion), kLimit, "400 levels") << recursion;
      }
    }
  });
}

}  // namespace
}  // namespace lodger::testing
