#include <filesystem>

#include "chat/reply_support.h"
#include "chat/tool_history.h"
#include "platform/file.h"

namespace lodger::testing {
namespace {

// Templates that show just enough to be recognised.
constexpr const char* kPlainSource = "{{ messages | tojson }} Reply:";
constexpr const char* kThinkSource = "{{ messages | tojson }} Reply:{# </think> #}";
constexpr const char* kLlamaSource = R"({{ tools }} Reply:{# <|start_header_id|> ipython "parameters": </think> #})";
constexpr const char* kTagSource = "{{ tools }} Reply:{# <tool_call><function=<parameter= #}";
constexpr const char* kKeywordSource = "List of tools: {{ tools }}<|im_start|>";

Json Body(std::string_view members) {
  return Json::Parse(Concat(R"({"messages": [{"role": "user", "content": "Hi"}], "parse_reply": true)",
                            members.empty() ? "" : ",", members, "}"),
                     "The test's request");
}

// With the tool "f", whose parameter "a" has this schema.
Json WithTool(std::string_view schema, std::string_view members = "") {
  return Body(Concat(R"("tools": [{"name": "f", "parameters": {"properties": {"a": )", schema, "}}}]",
                     members.empty() ? "" : ",", members));
}

std::string PartsOf(const Json& reply) {
  if (reply.is_null()) return "refused";
  return Concat(reply.Find("reasoning")->AsString(""), '|', reply.Find("text")->AsString(""), '|',
                reply.Find("calls")->Dump());
}

Json WithSortedKeys(const Json& value) {
  if (value.is_array()) {
    Json::Array items = value.AsArray("");
    for (Json& item : items) item = WithSortedKeys(item);
    return items;
  }
  if (!value.is_object()) return value;
  std::map<std::string, Json> members;
  for (const auto& [key, item] : value.AsObject("")) members.emplace(key, WithSortedKeys(item));
  return Json::Object(members.begin(), members.end());
}

Json RenderedCalls() { return Json::Parse(ReadFile(FixturePath("template/tool_calls.json"), 1 << 20), "The fixture"); }

Json RequestOf(const Json& fixture) {
  Json body = fixture.Find("request")->AsArray("").front();
  body.Set("parse_reply", true);
  body.Set("think", true);
  return body;
}

TEST(Reply, WhatEachFamilysTemplateRendersReadsBackHoweverItIsCut) {
  const std::string folder = Concat(LODGER_SOURCE_DIR, "/../shared/data/templates/");
  if (!std::filesystem::is_directory(folder)) GTEST_SKIP() << folder << " is absent";
  const Json fixture = RenderedCalls();
  for (const Json& item : fixture.Find("replies")->AsArray("")) {
    const Json::Array& row = item.AsArray("");
    SCOPED_TRACE(Concat(row[0].Dump(), row[1].Dump(), row[2].Dump()));
    std::string source = ReadFile(Concat(folder, row[0].AsString(""), ".jinja"), 1 << 20);
    // Hermes 3's template would recurse without end on the type "null".
    if (row[0].AsString("").starts_with("Nous")) source = "{% set tools = tools[-1:] %}" + source;
    EXPECT_EQ(WithSortedKeys(ReadReply(source, RequestOf(fixture), row[2].AsString(""))).Dump(),
              WithSortedKeys(row[3]).Dump());
  }
}

TEST(Reply, TheCallsThatWeWriteForATemplateReadBack) {
  const Json fixture = RenderedCalls();
  for (const Json& item : fixture.Find("replies")->AsArray("")) {
    if (item.AsArray("")[0] != Json("Qwen-Qwen3-0.6B")) continue;
    const Json& expected = *item.AsArray("")[3].Find("calls");
    Json::Array calls;
    for (const Json& call : expected.AsArray("")) {
      calls.emplace_back(Json::Object{{"name", call.AsArray("")[0]}, {"arguments", call.AsArray("")[1]}});
    }
    for (const CallFormat* format : {&GenericCallFormat(), RecogniseCallFormat(kKeywordSource)}) {
      Json::Array messages = {Json::Object{{"role", "assistant"}, {"tool_calls", calls}}};
      WriteCallsAsText(messages, *format, [](std::string_view own) { return std::string(own); });
      const Json reply = ReadReply(format == &GenericCallFormat() ? kPlainSource : kKeywordSource, RequestOf(fixture),
                                   messages[0].Find("content")->AsString(""), {.markers = false});
      EXPECT_EQ(PartsOf(reply), "||" + expected.Dump());
    }
  }
}

TEST(Reply, OnlyTheRealTokenEndsReasoning) {
  EXPECT_EQ(PartsOf(ReadReply(kThinkSource, Body(""), "<think>\na <Ж/think> b\n</think>\n\nc </think>")),
            "a </think> b|c </think>|[]");
  EXPECT_EQ(PartsOf(ReadReply("{# [THINK] #}.", Body(""), "[THINK]a[Ж/THINK][/THINK]\nb")), "a[/THINK]|\nb|[]");
  EXPECT_EQ(PartsOf(ReadReply("<|channel>thought\n.", Body(""), "<|channel>thought\na<channel|>b")), "a|b|[]");
  EXPECT_EQ(PartsOf(ReadReply(kThinkSource, Body(""), "<Жthink>a</think>")), "|<think>a</think>|[]");
  EXPECT_EQ(PartsOf(ReadReply(kThinkSource, Body(R"("regex": "b")"), "<think>a<Ж/think>\n\nb")), "refused");
}

TEST(Reply, TagsThatAreNoTokensAreReadAsText) {
  const VocabularyStyle bare{.markers = false};
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, Body(""), "\n<think>a</th</think>\n\n\nb", bare)), "a</th|\nb|[]");
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, Body(""), " <thin", bare)), "| <thin|[]");
  EXPECT_EQ(PartsOf(ReadReply("<think>{{ '\\n' }}", Body(""), "a\n</thi", bare)), "a\n</thi||[]");
  EXPECT_EQ(PartsOf(ReadReply(kThinkSource, Body(R"("schema": {})"), "<think>a</think>\n1", bare)), "a|1|[]");
  EXPECT_EQ(PartsOf(ReadReply(kThinkSource, Body(R"("regex": "<think>")"), "<think>", bare)), "|<think>|[]");
}

TEST(Reply, AContinuedMessageMayBeInsideItsReasoning) {
  const auto read = [](std::string_view start) {
    Json body = Body(R"("continue_final_message": true)");
    body.Set("messages", Json::Array{Json::Object{{"role", "assistant"}, {"content", start}}});
    return PartsOf(ReadReply("{{ messages[0].content }}", body, "\na</think>b"));
  };
  EXPECT_EQ(read("<think>So"), "\na|b|[]");
  EXPECT_EQ(read("<think>So</think>Yes"), "|\na</think>b|[]");
}

TEST(Reply, TheSpaceThatSentencePieceDropsIsNoPartOfTheDocument) {
  const VocabularyStyle style{.strips_space = true};
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, Body(R"("schema": {})"), " [1]", style)), "|[1]|[]");
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, Body(R"("regex": " a")"), "  a", style)), "| a|[]");
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, Body(R"("regex": " a")"), " a", style)), "refused");
  EXPECT_EQ(PartsOf(ReadReply("[THINK].", Body(R"("regex": " a")"), "[THINK][/THINK] a", style)), "| a|[]");
}

TEST(Reply, TextBeforeACallStreamsAndNothingHeldBackIsLost) {
  std::string early;
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, WithTool("{}"), "Look\n<tool_c", {}, &early)), "|Look\n<tool_c|[]");
  EXPECT_EQ(early, "Look");
  const std::string call = "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": \"stop\"}}\n</tool_call>";
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, WithTool("{}", R"("stop": "stop")"), "A st\n" + call)),
            R"(|A st|[["f",{"a":"stop"}]])");
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, WithTool("{}", R"("stop": "stop")"), "A stop" + call)), "|A |[]");
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, WithTool(R"({"maxLength": 3})"), call)), "refused");
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, WithTool("{}"), "<tool_call> is a tag")), "refused");
}

TEST(Reply, LlamasCallIsOneOnlyAtTheStart) {
  const std::string call = R"({"name": "f", "parameters": {"a": 1}})";
  const auto read = [](const std::string& reply, VocabularyStyle style = {}) {
    return PartsOf(ReadReply(kLlamaSource, WithTool("{}"), reply, style));
  };
  EXPECT_EQ(read("<|python_tag|>" + call), R"(||[["f",{"a":1}]])");
  EXPECT_EQ(read("<think></think>\n\n" + call), R"(||[["f",{"a":1}]])");
  EXPECT_EQ(read("Say " + call), "|Say " + call + "|[]");
  EXPECT_EQ(read(R"({"nam": 1})"), R"(|{"nam": 1}|[])");
  EXPECT_EQ(read(R"({"name": "g"})"), "refused");
  EXPECT_EQ(read("<think></think>\n{\"name\": \"g\"}"), "refused");
  EXPECT_EQ(read(R"( {"name": "g"})", {.strips_space = true}), "refused");
}

TEST(Reply, ADocumentThatResemblesACallStaysADocument) {
  const Json body = WithTool(R"({"type": "integer"})", R"("response_format": {"type": "json_object"})");
  EXPECT_EQ(PartsOf(ReadReply(kLlamaSource, body, R"({"name": "f", "parameters": {"a": 1}})")), R"(||[["f",{"a":1}]])");
  for (const std::string text :
       {R"({"name": "Bob"})", R"({"name": "f"})", R"({"name": "f", "parameters": {"a": "1"}})",
        R"({"name": "f", "parameters": {}, "more": 1})", R"({"name": "f", "parameters": 1})"}) {
    EXPECT_EQ(PartsOf(ReadReply(kLlamaSource, body, text)), "|" + text + "|[]");
  }
  EXPECT_EQ(PartsOf(ReadReply(kPlainSource, body, R"({"a": "<tool_call>"})")), R"(|{"a": "<tool_call>"}|[])");
}

TEST(Reply, TheSchemaSaysWhetherABareValueIsAString) {
  const auto read = [](std::string_view schema, std::string_view value) {
    const std::string reply =
        Concat("<function=f>\n<parameter=a>\n", value, "\n</parameter>\n</function>\n</tool_call>");
    return PartsOf(ReadReply(kTagSource, WithTool(schema), reply));
  };
  const auto call = [](std::string_view value) { return Concat(R"(||[["f",{"a":)", value, "}]]"); };
  EXPECT_EQ(read(R"({"type": "string"})", "null"), call(R"("null")"));
  EXPECT_EQ(read(R"({"type": ["string", "integer"]})", "12"), call("12"));
  EXPECT_EQ(read(R"({"type": ["string", "integer"]})", "012"), call(R"("012")"));
  EXPECT_EQ(read(R"({"type": ["string", "integer"], "maximum": 5})", "12"), call(R"("12")"));
  EXPECT_EQ(read("{}", R"("a")"), call(R"("\"a\"")"));
  EXPECT_EQ(read("{}", "]}"), call(R"("]}")"));
  EXPECT_EQ(read(R"({"type": "integer"})", "twelve"), "refused");
}

TEST(Reply, GemmasOddKeysComeBackAsTheyAre) {
  const Json body = Body(R"("tools": [{"name": "f", "parameters": {"properties": {" a": {}, "b:c": {}}}}])");
  const std::string call = R"(<|tool_call>call:f{ a:1,<|"|>b:c<|"|>:2}<tool_call|>)";
  EXPECT_EQ(PartsOf(ReadReply(R"({{ tools }}{# <|tool_call>call:<|"|> #})", body, call)),
            R"(||[["f",{" a":1,"b:c":2}]])");
}

TEST(Reply, AKeyThatTheFormatCannotWriteIsRefusedByName) {
  const Json body = Body(R"("tools": [{"name": "f", "parameters": {"properties": {"a>=b": {}}}}])");
  for (const char* source : {kTagSource, kKeywordSource}) {
    EXPECT_ERROR(ReadReply(source, body, ""), kUnsupported, "tools[0].parameters has the property \"a>=b\"");
  }
}

}  // namespace
}  // namespace lodger::testing
