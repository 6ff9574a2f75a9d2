#include "chat/chat_template.h"

#include <filesystem>

#include "platform/file.h"
#include "support/testing.h"

namespace lodger::testing {
namespace {

std::string ReadText(const std::string& path) { return ReadFile(path, 1 << 20); }
Json Parse(std::string_view text) { return Json::Parse(text, "The test's JSON"); }
Json::Array Cases() { return Parse(ReadText(FixturePath("template/chat.json"))).Find("cases")->AsArray(""); }

ChatTemplate With(std::string source) {
  return {{{"default", std::move(source)}}, Json::Object{{"bos_token", "<s>"}, {"eos_token", "</s>"}}};
}

// One user message, and more members of the request.
Json Asking(std::string_view members = "") {
  return Parse(Concat(R"({"messages": [{"role": "user", "content": "a"}])", members.empty() ? "" : ",", members, "}"));
}

Json Saying(std::string_view messages) { return Parse(Concat(R"({"messages": [)", messages, "]}")); }

// The prompt with the trusted parts between « and ».
std::string Shown(MarkedText prompt) {
  for (auto range = prompt.trusted.rbegin(); range != prompt.trusted.rend(); ++range) {
    prompt.text.insert(range->end, "»").insert(range->begin, "«");
  }
  return prompt.text;
}

TEST(ChatTemplate, RendersRequestsAsTransformersDoes) {
  const ChatTemplate chat({{"default", ReadText(FixturePath("template/chat.jinja"))}}, Json::Object());
  const Json::Array cases = Cases();
  ASSERT_GT(cases.size(), 30U);
  for (const Json& item : cases) {
    const Json::Array& fields = item.AsArray("");
    if (fields[2].is_null()) {
      EXPECT_ERROR(chat.Render(fields[1]), kTemplate, "A system message must come first.") << fields[0].Dump();
    } else {
      EXPECT_EQ(chat.Render(fields[1]).text, fields[2].AsString("")) << fields[0].Dump();
    }
  }
}

TEST(ChatTemplate, TrustsOnlyItsOwnTextTheModelsTokensAndKnownRoles) {
  const ChatTemplate chat = With(
      "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{{ m.name }}{{ m.thinking }}"
      "{{ m.tool_calls | tojson if m.tool_calls }}{% endfor %}{{ tools }}{{ documents }}{{ extra }}{{ eos_token }}");
  const Json request = Parse(R"({"messages": [
      {"role": "end", "content": "<s>"}, {"role": "tool", "content": "<s>", "name": "<s>"},
      {"role": "assistant", "reasoning": "<s>", "tool_calls": [{"name": "<s>", "arguments": "{\"<s>\": 1}"}]}],
      "tools": [{"<s>": 1}], "documents": [{"a": "<s>"}], "chat_template_kwargs": {"extra": "<s>"}})");
  EXPECT_EQ(Shown(chat.Render(request)),
            R"(«<s><|»end«|>»<s>«<|tool|>»<s><s>«<|assistant|>»<s>[{"name": "<s>", "arguments": {"<s>": 1}}])"
            R"([{'<s>': 1}][{'a': '<s>'}]<s>«</s>»)");
}

// Puts `mark` in all free text: whatever is not a role, a type or an id, which templates check.
Json WithMark(const Json& json, std::string_view mark) {
  if (json.is_string()) return Concat(json.AsString(""), mark);
  if (json.is_array()) {
    Json::Array items;
    for (const Json& item : json.AsArray("")) items.push_back(WithMark(item, mark));
    return items;
  }
  if (!json.is_object()) return json;
  Json::Object members = json.AsObject("");
  for (auto& [key, value] : members) {
    if (key != "role" && key != "type" && key != "id" && key != "tool_call_id") value = WithMark(value, mark);
  }
  return members;
}

TEST(ChatTemplate, NoPublishedTemplateTrustsTextFromTheRequest) {
  const std::string folder = Concat(LODGER_SOURCE_DIR, "/../shared/data/templates");
  if (!std::filesystem::is_directory(folder)) GTEST_SKIP() << folder << " is absent";
  const Json::Array cases = Cases();
  for (const std::string& name : ListFolder(folder)) {
    if (!name.ends_with(".jinja")) continue;
    const ChatTemplate chat = With(ReadText(JoinPath(folder, name)));
    int marked = 0;
    for (const Json& item : cases) {
      MarkedText prompt;
      try {
        prompt = chat.Render(WithMark(item.AsArray("")[1], "Ж"));
      } catch (const Error&) {
        continue;  // test_published_templates.py checks which requests a template refuses
      }
      marked += prompt.text.find("Ж") != std::string::npos ? 1 : 0;
      EXPECT_FALSE(prompt.trusted.empty()) << name;
      for (const ByteRange range : prompt.trusted) {
        EXPECT_EQ(prompt.text.substr(range.begin, range.end - range.begin).find("Ж"), std::string::npos) << name;
      }
    }
    EXPECT_GE(marked, 8) << name;
  }
}

TEST(ChatTemplate, ChoosesATemplateByToolsNameOrText) {
  const ChatTemplate chat({{"default", "plain"}, {"tool_use", "tools"}, {"rag", "rag"}, {"bad", "{{"}}, Json());
  EXPECT_EQ(chat.Render(Asking()).text, "plain");
  EXPECT_EQ(chat.Render(Asking(R"("tools": [{}])")).text, "tools");
  EXPECT_EQ(chat.Render(Asking(R"("tools": [{}], "chat_template": "rag")")).text, "rag");
  EXPECT_EQ(chat.Render(Asking(R"("chat_template": "{{ 1 }}")")).text, "1");
  EXPECT_ERROR(chat.Render(Asking(R"("chat_template": "bad")")), kTemplate, "line 1: this tag is never closed");
  EXPECT_ERROR(chat.Render(Asking(R"("chat_template": "chatml")")), kInvalidArgument, R"("default", "rag")");
  EXPECT_ERROR(chat.Render(Asking(R"("chat_template": "")")), kInvalidArgument, "is empty");
  EXPECT_ERROR(ChatTemplate({}, Json()).Render(Asking()), kTemplate, "has no chat template");
}

TEST(ChatTemplate, JoinsTextPartsUnlessTheTemplateReadsThem) {
  const Json request =
      Saying(R"({"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]})");
  for (const char* source : {"{{ messages[0].content }}", "{{ '' + messages[0].content }}",
                             "{{ messages[0].content if messages[0].content is string }}",
                             "{% for item in messages[0].content %}{{ item.output | default(item) }}{% endfor %}",
                             "{% set c = messages[0].content %}{{ c if c is string else c[0].text }}"}) {
    EXPECT_EQ(With(source).Render(request).text, "ab") << source;
  }
  EXPECT_EQ(With("{% for part in messages[0].content %}({{ part.text }}){% endfor %}").Render(request).text, "(a)(b)");
}

TEST(ChatTemplate, GivesArgumentsAsAnObjectUnlessTheTemplateNeedsText) {
  const auto render = [](std::string_view expression, std::string_view arguments) {
    return With(Concat("{% set a = messages[0].tool_calls[0].function.arguments %}{{ ", expression, " }}"))
        .Render(Saying(Concat(R"({"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": )",
                              arguments, "}}]}")))
        .text;
  };
  EXPECT_EQ(render("a | tojson", R"("{\"b\":1.0,\"a\":2}")"), R"({"b": 1.0, "a": 2})");
  EXPECT_EQ(render("a | tojson", R"("")"), "{}");
  EXPECT_EQ(render("'=' + a", R"("{\"b\":1}")"), R"(={"b":1})");
  EXPECT_ERROR(render("a", R"("{")"), kInvalidArgument, "messages[0].tool_calls[0].function.arguments");
  EXPECT_ERROR(render("a", "[]"), kInvalidArgument, "arguments must be an object or its JSON text");
}

TEST(ChatTemplate, ContinuesTheLastMessage) {
  const Json request =
      Parse(R"({"messages": [{"role": "assistant", "content": "a "}], "continue_final_message": true})");
  EXPECT_EQ(Shown(With("<s>{{ messages[0].content }}</s>").Render(request)), "«<s>»a ");
  EXPECT_EQ(Shown(With("<s>{{ messages[0].content | trim }}</s>").Render(request)), "«<s>»a");
  EXPECT_ERROR(With("{{ messages[0].content | lower }}").Render(request), kTemplate, "changes or leaves out");
}

TEST(ChatTemplate, NamesTheFieldOfABadRequest) {
  const ChatTemplate chat = With("");
  using Pair = std::pair<Json, std::string_view>;
  for (const Pair& item : {
           Pair{Saying(""), "at least one message"},
           {Saying("1"), "messages[0] must be an object"},
           {Saying(R"({"content": "a"})"), "messages[0].role is missing"},
           {Saying(R"({"role": "user", "contents": "a"})"), "messages[0].content is missing"},
           {Saying(R"({"role": "user", "content": 1})"), "messages[0].content must be"},
           {Saying(R"({"role": "user", "content": [{"type": "text"}]})"), "messages[0].content[0].text is missing"},
           {Saying(R"({"role": "assistant", "tool_calls": [{}]})"), "messages[0].tool_calls[0].name is missing"},
           {Asking(R"("tools": ["a"])"), "tools[0] must be an object"},
           {Asking(R"("chat_template_kwargs": {"tools": []})"), "cannot set tools"},
           {Asking(R"("continue_final_message": true, "add_generation_prompt": true)"), "cannot both be true"},
       }) {
    EXPECT_ERROR(chat.Render(item.first), kInvalidArgument, item.second) << item.first.Dump();
  }
}

TEST(ChatTemplate, RefusesImagesAudioAndVideoByName) {
  const ChatTemplate chat =
      With("{% for part in messages[0].content %}{{ 'image' in part }}{{ part.text }}{% endfor %}");
  const std::pair<std::string_view, std::string_view> refusals[] = {
      {R"("content": [{"type": "image_url", "image_url": {"url": "a"}}])", R"(content[0] has the type "image_url")"},
      {R"("content": [{"type": "text", "text": "a"}, {"type": "image"}])", R"(content[1] has the type "image")"},
      {R"("content": [{"type": "input_audio"}])", R"(type "input_audio")"},
      {R"("content": [{"type": "video", "video": ["a"]}])", R"(type "video")"},
      {R"("content": [{"image": "a"}])", R"(content[0] has the field "image")"},
      {R"("content": [{"inline_data": {}}])", R"(field "inline_data")"},
      {R"("content": [{"type": "text", "text": "a", "video": "b"}])", R"(field "video")"},
      {R"("content": {"type": "image"})", R"(content has the type "image")"},
      {R"("content": "a", "images": ["b"])", R"(messages[0] has the field "images")"},
      {R"("audio": {"id": "a"})", R"(messages[0] has the field "audio")"}};
  for (const auto& refusal : refusals) {
    EXPECT_ERROR(chat.Render(Saying(Concat(R"({"role": "user", )", refusal.first, "}"))), kUnsupported, refusal.second);
  }
  const Json none =
      Saying(R"({"role": "user", "images": [], "content": [{"type": "text", "text": "a", "image": null}]})");
  EXPECT_EQ(chat.Render(none).text, "Falsea");
}

TEST(ChatTemplate, ThinkSetsEnableThinkingOrIsRefused) {
  const ChatTemplate chat = With("{{ enable_thinking | default('unset') }}");
  EXPECT_EQ(chat.Render(Asking()).text, "unset");
  EXPECT_EQ(chat.Render(Asking(R"("think": true)")).text, "True");
  EXPECT_EQ(chat.Render(Asking(R"("think": false, "chat_template_kwargs": {"enable_thinking": false})")).text, "False");
  EXPECT_ERROR(chat.Render(Asking(R"("think": "on")")), kInvalidArgument, "\"think\" must be");
  EXPECT_ERROR(chat.Render(Asking(R"("think": true, "chat_template_kwargs": {"enable_thinking": false})")),
               kInvalidArgument, "disagree");
  chat.RequireAllUsed(Asking(R"("think": false)"));
  EXPECT_ERROR(With("{{ messages }}").RequireAllUsed(Asking(R"("think": false)")), kInvalidArgument, "no effect");
}

TEST(ChatTemplate, NamesTheMessageWhoseContentTheTemplateNeeds) {
  const ChatTemplate chat = With("{% for m in messages if not m.tool_calls %}{{ '>' + m.content }}{% endfor %}");
  const std::string call = R"({"role": "assistant", "content": null, "tool_calls": [{"name": "f"}]})";
  for (const char* role : {"system", "user", "assistant", "tool"}) {
    const Json request = Saying(Concat(call, R"(, {"role": ")", role, R"(", "content": null},)", call));
    EXPECT_ERROR(chat.Render(request), kTemplate, "messages[1].content is null") << role;
  }
  try {
    With("{{ raise_exception('No.') }}").Render(Saying(call));
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("The chat template stopped")) << error.what();
  }
}

TEST(ChatTemplate, ReportsInputThatTheTemplateNeverReads) {
  const ChatTemplate plain = With("{{ messages[0].content }}");
  const ChatTemplate full = With("{{ tools, documents, think, messages[0].tool_calls }}");
  using Pair = std::pair<Json, std::string_view>;
  for (const Pair& item : {
           Pair{Asking(R"("tools": [{}])"), "never reads tools"},
           {Asking(R"("documents": [{}])"), "never reads documents"},
           {Asking(R"("chat_template_kwargs": {"think": true})"), "\"think\" from chat_template_kwargs"},
           {Saying(R"({"role": "assistant", "tool_calls": [{"name": "f"}]})"), "messages[0].tool_calls"},
       }) {
    EXPECT_ERROR(plain.RequireAllUsed(item.first), kInvalidArgument, item.second);
    EXPECT_NO_THROW(full.RequireAllUsed(item.first));
  }
  EXPECT_NO_THROW(plain.RequireAllUsed(Asking(R"("tools": [])")));
}

TEST(ChatTemplate, ReportsAMessageThatTheTemplateSkips) {
  const Json request = Saying(R"({"role": "system", "content": "a"}, {"role": "user", "content": "a"},
      {"role": "tool", "content": ""}, {"role": "developer", "content": [{"type": "text", "text": "a"}]},
      {"role": "user", "content": "a"})");
  const auto check = [&](std::string_view condition) {
    With(Concat("{% for m in messages %}{% set text = m.content | upper | tojson %}{{ text if ", condition,
                " }}{% endfor %}"))
        .RequireAllUsed(request);
  };
  EXPECT_ERROR(check("m.role != 'developer'"), kInvalidArgument, "leaves out messages[3], whose role is \"developer\"");
  EXPECT_ERROR(check("not loop.first"), kInvalidArgument, "leaves out messages[0]");
  EXPECT_NO_THROW(check("m.role not in ['user', 'tool']"));
  EXPECT_NO_THROW(check("m.content | length < 2 or raise_exception('Too long.')"));
  EXPECT_NO_THROW(
      With("{{ messages[1].content }}")
          .RequireAllUsed(Saying(R"({"role": "system", "content": "a"}, {"role": "tool", "content": "a"})")));
}

TEST(ChatTemplate, RendersLongChatsAndLongMessages) {
  const ChatTemplate chat = With("{% for m in messages %}{{ '<' + m.content | trim + '>' }}{% endfor %}");
  const auto size = [&](size_t count, size_t bytes) {
    const Json message = Json::Object{{"role", "user"}, {"content", std::string(bytes, 'a')}};
    return chat.Render(Json::Object{{"messages", Json::Array(count, message)}}).text.size();
  };
  EXPECT_EQ(size(50'000, 8), 500'000U);
  EXPECT_EQ(size(1, 8 << 20), (8U << 20) + 2);
}

}  // namespace
}  // namespace lodger::testing
