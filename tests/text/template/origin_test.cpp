// Which bytes of the output count as the template's own.
#include "text/template/render.h"

namespace lodger::testing {
namespace {

// The output with the trusted parts between « and ».
std::string Shown(std::string_view source) {
  const Json variables = Json::Parse(R"({"u": "<u>", "lines": " a\n\"b ", "n": 5, "d": {"<k>": ["<v>", null]}})", "");
  MarkedText marked = RenderMarked(source, variables);
  for (auto range = marked.trusted.rbegin(); range != marked.trusted.rend(); ++range) {
    marked.text.insert(range->end, "»").insert(range->begin, "«");
  }
  return marked.text;
}

using Cases = std::initializer_list<std::pair<std::string_view, std::string_view>>;

void ExpectExpressions(Cases cases) {
  for (const auto& [expression, shown] : cases) EXPECT_EQ(Shown(Concat("{{ ", expression, " }}")), shown) << expression;
}

TEST(Origin, SurvivesJoiningAndCutting) {
  ExpectExpressions({
      {"'<t>' + u + '<' + 't>'", "«<t>»<u>«<t>»"},
      {"u ~ '<t>' ~ n ~ 6", "<u>«<t>»5«6»"},
      {"('t' ~ u) * 2", "«t»<u>«t»<u>"},
      {"('<t>' ~ u)[1:5]", "«t>»<u"},
      {"('<t>' ~ u)[::-1]", ">u<«>t<»"},
      {"('t' ~ u)[0] ~ ('t' ~ u)[-1]", "«t»>"},
      {"(' t' ~ lines) | trim", "«t» a\n\"b"},
      {"('t' ~ u ~ 't').split('u') | join('+')", "«t»<«+»>«t»"},
      {"u.join(['a', 'b'])", "«a»<u>«b»"},
      {"u.partition('u') | join", "<u>"},
      {"u.replace('u', 't') ~ '<t>'.replace('t', u)", "<«t»>«<»<u>«>»"},
      {"('t' ~ u).removesuffix('>')", "«t»<u"},
      {"(u ~ u) | truncate(4, true, '.', 0)", "<u>«.»"},
  });
}

TEST(Origin, SurvivesRewriting) {
  ExpectExpressions({
      {"('ß' ~ u) | upper", "«SS»<U>"},
      {"('t' ~ u) | title | lower", "«t»<u>"},
      {"('<' ~ u) | escape", "«&lt;»&lt;u&gt;"},
      {"('<t>' ~ u) | safe | string", "«<t>»<u>"},
      {"lines | indent('>')", " a\n«>»\"b "},
      {"u.center(5, '*')", "«*»<u>«*»"},
      {"'<%s|%s>' % (u, 't')", "«<»<u>«|t>»"},
      {"'<{}|{:*>4}>'.format('t', u)", "«<t|*»<u>«>»"},
      {"(u ~ '{}').format('t')", "<u>«t»"},
      {"strftime_now(u ~ '%Y')", "<u>«2025»"},
      {"'<' ~ (n + 1) ~ (n | string | int) ~ '>'", "«<»65«>»"},
  });
}

TEST(Origin, SurvivesJsonAndPrinting) {
  ExpectExpressions({
      {"d | tojson", R"({"<k>": ["<v>", null]})"},
      {"{'<t>': u, u: '<t>'} | tojson(sort_keys=true)", R"({"«<t>»": "<u>", "<u>": "«<t>»"})"},
      {"('\\n' ~ lines) | tojson", R"("«\n» a\n\"b ")"},
      {"('é' ~ u) | tojson(ensure_ascii=true)", R"("«\u00e9»<u>")"},
      {"['t', 't'] | tojson(separators=(u, u))", R"(["«t»"<u>"«t»"])"},
      {"[d, '<t>']", "[{'<k>': ['<v>', None]}, '«<t>»']"},
  });
}

TEST(Origin, IsNotTakenFromAnEqualString) {
  ExpectExpressions({
      {"u if u == '<u>'", "<u>"},
      {"[u, '<u>'] | unique | join", "<u>"},
      {"['<u>', u] | sort | join", "«<u>»<u>"},
      {"dict(d, **{'<k>': 1}) | first", "<k>"},
      {"{'<u>': '<t>'}[u]", "«<t>»"},
      {"d['<k>'] | select | map('trim') | join", "<v>"},
      {"missing | default(u)", "<u>"},
  });
}

TEST(Origin, SurvivesStatements) {
  for (const auto& [source, shown] : Cases{
           {"{% set a %}<t>{{ u }}{% endset %}{{ a }}", "«<t>»<u>"},
           {"{% macro m(a) %}<t>{{ a }}{{ caller() }}{% endmacro %}{% call m(u) %}.{% endcall %}", "«<t>»<u>«.»"},
           {"{% filter upper %}t{{ u }}{% endfilter %}", "«T»<U>"},
           {"{% for c in 't' ~ u %}{{ c }}{% endfor %}", "«t»<u>"},
           {"{% for k, v in d.items() %}{{ k }}:{{ v[0] }}{% endfor %}", "<k>«:»<v>"},
           {"{% set a = 't' ~ u ~ 't' %}{{ a ~ u }}{{ a ~ 't' }}", "«t»<u>«t»<u>«t»<u>«tt»"},
       }) {
    EXPECT_EQ(Shown(source), shown) << source;
  }
}

// No template of the fixture spells the letter Zhe, and its variables do.
TEST(Origin, NoTemplateOfTheFixtureTrustsTheUsersText) {
  const Json fixture = JinjaFixture();
  int with_user_text = 0;
  for (const char* group : {"chosen", "seeded"}) {
    for (const Json& item : fixture.Find(group)->AsArray("")) {
      if (item.AsArray("")[1].is_null()) continue;
      const std::string& source = item.AsArray("")[0].AsString("");
      const MarkedText marked = RenderMarked(source, VariablesOf(fixture));
      for (const char* letter : {"ж", "Ж", "\\u0436", "\\u0416"}) {
        with_user_text += marked.text.find(letter) != std::string::npos ? 1 : 0;
        for (const ByteRange range : marked.trusted) {
          EXPECT_EQ(marked.text.substr(range.begin, range.end - range.begin).find(letter), std::string::npos) << source;
        }
      }
    }
  }
  EXPECT_GT(with_user_text, 300);
}

}  // namespace
}  // namespace lodger::testing
