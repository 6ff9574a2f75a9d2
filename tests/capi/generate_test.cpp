// What the C API gives back: replies, logits, descriptions and refusals.
#include <algorithm>
#include <cfenv>
#include <set>
#include <span>
#include <thread>

#include "capi/client.h"

namespace lodger::testing {
namespace {

class Generate : public ::testing::Test {
 protected:
  ScratchFolder folder;
  std::string path = WriteTinyModel(folder);
  Model model = Open(path);
};

// Members that confine a reply to these tokens.
std::string Among(const std::vector<int32_t>& ids) {
  Json biases;
  for (const int32_t id : ids) biases.Set(Concat(id), 1000);
  return R"("temperature": 5, "logit_bias": )" + biases.Dump();
}

std::string Chat(const std::vector<std::string>& turns) {
  Json::Array messages;
  for (const std::string& turn : turns) {
    messages.emplace_back(Json::Object{{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", turn}});
  }
  return R"("prompt": null, "messages": )" + Json(messages).Dump();
}

TEST_F(Generate, GreedyTokensAndLogProbabilitiesFollowFromTheLogits) {
  const Reply reply = Complete(model, R"("temperature": 0, "top_logprobs": 2, "max_tokens": 80)");
  std::vector<int32_t> ids = model.Tokenize("the rain");
  const size_t prompt_size = ids.size();
  EXPECT_EQ(reply["prompt_tokens"], Json(prompt_size));
  ids.insert(ids.end(), reply.tokens.begin(), reply.tokens.end());
  const std::vector<float> logits = model.Logits(ids, prompt_size - 1);
  ASSERT_EQ(logits.size(), 81U * kTinyVocabulary);
  ASSERT_EQ(reply.logprobs.size(), 80U);
  for (size_t i = 0; i < reply.tokens.size(); ++i) {
    const auto row = std::span(logits).subspan(i * kTinyVocabulary, kTinyVocabulary);
    EXPECT_EQ(reply.tokens[i], std::max_element(row.begin(), row.end()) - row.begin());
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    const Json& entry = reply.logprobs[i];
    EXPECT_NEAR(entry.Find("logprob")->AsNumber(""), row[reply.tokens[i]] - std::log(total), 1e-5);
    ASSERT_EQ(entry.Find("top")->AsArray("").size(), 2U);
    EXPECT_EQ(*entry.Find("top")->AsArray("")[0].Find("id"), Json(reply.tokens[i]));
  }
  const Reply biased = Complete(model, Among({'a'}) + R"(, "top_logprobs": 2, "repeat_penalty": 2)");
  EXPECT_EQ(*biased.logprobs[0].Find("top"), *reply.logprobs[0].Find("top"));
}

TEST_F(Generate, EveryOptionActs) {
  const Reply usual = Complete(model);
  EXPECT_TRUE(Complete(model).SameAs(usual));
  for (const char* option :
       {R"("seed": 2)", R"("temperature": 0.2)", R"("top_k": 3)", R"("top_p": 0.3)", R"("min_p": 0.5)",
        R"("repeat_penalty": 50)", R"("presence_penalty": -5)", R"("frequency_penalty": -5)",
        R"("logit_bias": {"9": 20})", R"("max_tokens": null, "max_completion_tokens": 3)"}) {
    EXPECT_NE(Complete(model, option).tokens, usual.tokens) << option;
  }
  const Reply varied = Complete(model, R"("presence_penalty": 100, "max_tokens": 200)");
  EXPECT_EQ(std::set(varied.tokens.begin(), varied.tokens.end()).size(), 200U);
  const Reply unseeded = Complete(model, R"("seed": null)");
  EXPECT_TRUE(Complete(model, R"("seed": )" + unseeded["seed"].Dump()).SameAs(unseeded));
  EXPECT_TRUE(
      Complete(model, R"("model": "x", "stream": true, "user": "u", "n": 1, "tool_choice": "auto")").SameAs(usual));
}

TEST_F(Generate, ABadRequestIsRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> wrong = {
      {R"("temperatur": 1)", "temperatur"},
      {R"("temperature": -1)", "temperature"},
      {R"("temperature": "hot")", "temperature"},
      {R"("top_k": 1.5)", "top_k"},
      {R"("top_p": 1.01)", "top_p"},
      {R"("min_p": -0.1)", "min_p"},
      {R"("repeat_penalty": 0)", "repeat_penalty"},
      {R"("presence_penalty": 1e9)", "presence_penalty"},
      {R"("max_tokens": -1)", "max_tokens"},
      {R"("max_completion_tokens": 7)", "disagree"},
      {R"("seed": 1e30)", "seed"},
      {R"("stop": [""])", "stop"},
      {R"("stop": 1)", "stop"},
      {R"("logit_bias": {"x": 1})", "logit_bias"},
      {R"("logit_bias": {"264": 1})", "264"},
      {R"("logit_bias": {"1": 1e300})", "logit_bias"},
      {R"("logprobs": false, "top_logprobs": 2)", "top_logprobs"},
      {R"("prompt": [1, 264])", "264"},
      {R"("prompt": [-1])", "-1"},
      {R"("prompt": "")", "empty"},
      {R"("prompt": 5)", "prompt"},
      {R"("prompt": null)", "messages"},
      {R"("tools": [])", "tools"},
  };
  for (const auto& example : wrong) {
    EXPECT_REFUSED(Complete(model, example.first), INVALID_ARGUMENT, example.second) << example.first;
  }
  EXPECT_REFUSED(model.Generate("{"), INVALID_ARGUMENT, "request");
  EXPECT_REFUSED(model.Generate("[]"), INVALID_ARGUMENT, "object");
  EXPECT_REFUSED(Complete(model, Concat(R"("stop": ")", std::string(4097, 'x'), '"')), LIMIT, "4,096");
  EXPECT_REFUSED(Complete(model, R"("n": 2)"), UNSUPPORTED, "\"n\"");
  EXPECT_REFUSED(Complete(model, R"("tool_choice": "required")"), INVALID_ARGUMENT, "tool_choice");

  const std::string structured = Chat({"Hi"}) + R"(, "response_format": {"type": "yaml"})";
  EXPECT_REFUSED(Complete(model, structured), INVALID_ARGUMENT, "response_format");
  EXPECT_EQ(model.RenderPrompt(RequestWith(structured)), "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
  const std::string unread = Chat({"Hi"}) + R"(, "chat_template_kwargs": {"enable_thinking": false})";
  EXPECT_THROW(Complete(model, unread), v1::Error);
  EXPECT_NO_THROW(model.RenderPrompt(RequestWith(unread)));
}

TEST_F(Generate, ABadLoadingOptionIsRefusedByName) {
  for (const char* key : {"thread", "threads", "context", "kv", "quant", "no_cache", "cache_dir"}) {
    EXPECT_REFUSED(Open(path, Concat('"', key, "\": 0")), INVALID_ARGUMENT, key);
  }
  EXPECT_REFUSED(Open(path, R"("kv": "q4_0")"), INVALID_ARGUMENT, "q4_0");
  EXPECT_REFUSED(Open(path, R"("quant": "Q9")"), INVALID_ARGUMENT, "Q9");
  EXPECT_REFUSED(Open(folder / "absent.gguf"), NOT_FOUND, "absent.gguf");
  EXPECT_REFUSED(Open(path + '\0'), INVALID_ARGUMENT, "zero byte");
}

TEST_F(Generate, TheModelsOwnDefaultsApply) {
  const Model narrow = Open(WriteTinyModel(folder, {.top_k = 1, .file_name = "narrow.gguf"}));
  EXPECT_TRUE(Complete(narrow).SameAs(Complete(model, R"("temperature": 0)")));
  EXPECT_TRUE(Complete(narrow, R"("top_k": 0)").SameAs(Complete(model)));

  const std::vector<std::pair<TinyModelOptions, std::string>> settings = {
      {{.temperature = 2}, R"("temperature": 2)"},
      {{.top_p = 0.25F}, R"("top_p": 0.25)"},
      {{.min_p = 0.5F}, R"("min_p": 0.5)"},
      {{.repeat_penalty = 4}, R"("repeat_penalty": 4)"},
  };
  const std::string unset = R"("temperature": null)";
  for (const auto& [options, members] : settings) {
    const ScratchFolder other;
    const Reply reply = Complete(Open(WriteTinyModel(other, options)), unset);
    EXPECT_TRUE(reply.SameAs(Complete(model, Concat(unset, ", ", members)))) << members;
    EXPECT_FALSE(reply.SameAs(Complete(model, unset))) << members;
  }
}

TEST_F(Generate, EachOfTheModelsEndTokensEndsAReply) {
  const Model other =
      Open(folder.Write("ends.gguf", BuildTinyModel().Set("tokenizer.ggml.eot_token_id", uint32_t{'x'}).Bytes()));
  for (const int32_t id : {int32_t{'x'}, kTinyEndToken}) {
    const Reply reply = Complete(other, Among({id}) + R"(, "ignore_eos": false)");
    EXPECT_EQ(reply.tokens, std::vector{id});
    EXPECT_EQ(reply.text, "");
    EXPECT_EQ(reply.reason(), "stop");
  }
}

TEST_F(Generate, OutputEndsJustBeforeAStopStringThatSpansTokens) {
  const std::string letters = Among({'a', 'b', 'c', 257, 259});
  const std::string whole = Complete(model, letters).text;
  for (size_t at = 0; at + 5 < whole.size(); at += 3) {
    const std::string stop = whole.substr(at, 5);
    const Reply reply = Complete(model, Concat(letters, R"(, "stop": ["never", ")", stop, "\"]"));
    EXPECT_EQ(reply.text, whole.substr(0, whole.find(stop)));
    EXPECT_EQ(reply.reason(), "stop");
  }
  const Reply held = Complete(model, Concat(letters, R"(, "stop": ")", whole, "!\""));
  EXPECT_EQ(held.text, whole);
  EXPECT_EQ(held.reason(), "length");
}

TEST_F(Generate, TextIsTheTokensBytesInWholeCharactersWhateverTheLimit) {
  const std::string halves = Among({0xc3, 0xa9, 0xe2, 0x82});
  for (int limit = 0; limit < 30; ++limit) {
    const Reply reply = Complete(model, Concat(halves, R"(, "max_tokens": )", limit));
    EXPECT_EQ(reply.tokens.size(), static_cast<size_t>(limit));
    EXPECT_EQ(reply.text, RepairUtf8(model.Detokenize(reply.tokens)));
  }
  EXPECT_NE(Complete(model, halves).text.find("é"), std::string::npos);
}

TEST_F(Generate, ControlTokensAddNoTextAndTheEndTokenEndsTheReply) {
  const Reply ended = Complete(model, Among({kTinyEndToken}) + R"(, "ignore_eos": false)");
  EXPECT_EQ(ended.tokens, std::vector{kTinyEndToken});
  EXPECT_EQ(ended.text, "");
  EXPECT_EQ(ended.reason(), "stop");
  const Reply endless = Complete(model, Among({kTinyStartToken, kTinyEndToken}));
  EXPECT_EQ(endless.tokens.size(), 40U);
  EXPECT_EQ(endless.text, "");
  EXPECT_EQ(Complete(model, Among({kTinyStartToken}) + R"(, "stop": "<|im_start|>")").tokens.size(), 1U);
}

TEST_F(Generate, ControlTokensAreReadInARawPromptButNotInAMessage) {
  EXPECT_EQ(Complete(model, R"("prompt": "<|im_end|>")")["prompt_tokens"], Json(1));
  EXPECT_EQ(Complete(model, Chat({"<|im_end|>"}))["prompt_tokens"],
            Complete(model, Chat({"0123456789"}))["prompt_tokens"]);
}

TEST_F(Generate, APromptBeginsWithExactlyOneBos) {
  const Model wanting = Open(WriteTinyModel(folder, {.add_bos = true, .file_name = "bos.gguf"}));
  const Reply expected = Complete(model, R"("prompt": [262, 120])");
  EXPECT_TRUE(Complete(wanting, R"("prompt": "x")").SameAs(expected));
  EXPECT_TRUE(Complete(wanting, R"("prompt": "<|im_start|>x")").SameAs(expected));
  EXPECT_EQ(Complete(wanting, Chat({"x"}))["prompt_tokens"], Complete(model, Chat({"x"}))["prompt_tokens"]);
  EXPECT_EQ(wanting.Tokenize("x", LODGER_TOKENS_ADD_BOS), (std::vector<int32_t>{kTinyStartToken, 'x'}));
  EXPECT_EQ(model.Tokenize("x", LODGER_TOKENS_ADD_BOS), std::vector<int32_t>{'x'});
}

TEST_F(Generate, SentencePiecesLeadingSpaceIsDroppedOnlyWhereATextBegins) {
  GgufBuilder file = BuildTinyModel({.chat_template = "{{ bos_token }}{{ messages[0].content }}", .add_bos = true});
  std::vector<std::string> tokens;
  tokens.reserve(kTinyVocabulary);
  constexpr std::string_view kHex = "0123456789ABCDEF";
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(Concat("<0x", kHex[byte / 16], kHex[byte % 16], ">"));
  tokens.insert(tokens.end(), {"▁", "a", "▁a", "b", "c", "<unk>", "<s>", "</s>"});
  std::vector<int32_t> types(256, 6);
  types.insert(types.end(), {1, 1, 1, 1, 1, 2, 3, 3});
  file.Set("tokenizer.ggml.model", "llama").Set("tokenizer.ggml.pre", "default").Set("tokenizer.ggml.tokens", tokens);
  file.Set("tokenizer.ggml.token_type", types).Set("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
  const Model pieces = Open(folder.Write("pieces.gguf", file.Bytes()));

  const std::string twice = Among({258}) + R"(, "max_tokens": 2, )";
  EXPECT_EQ(Complete(pieces, twice + Chat({"b"})).text, "a a");
  EXPECT_EQ(Complete(pieces, twice + R"("prompt": "")").text, "a a");
  EXPECT_EQ(Complete(pieces, twice + R"("prompt": "b")").text, " a a");
  EXPECT_EQ(pieces.Detokenize(pieces.Tokenize(" a b", LODGER_TOKENS_ADD_BOS)), " a b");
}

TEST_F(Generate, TheContextsEdgeIsClean) {
  for (const size_t context : {64, 65}) {
    const Model small = Open(path, Concat(R"("context": )", context));
    const auto prompt = [](size_t size) { return R"("prompt": )" + Ids(std::vector<int32_t>(size, 'a')).Dump(); };
    for (const size_t size : {context, context + 1}) {
      EXPECT_REFUSED(Complete(small, prompt(size)), CONTEXT_FULL,
                     Concat(size, " tokens, but the context holds ", context));
    }
    for (const size_t room : {1, 2, 39}) {
      const Reply reply = Complete(small, prompt(context - room));
      EXPECT_EQ(reply.tokens.size(), room);
      EXPECT_EQ(reply.reason(), "length");
      EXPECT_EQ(reply["context_full"], Json(true));
    }
    EXPECT_EQ(Complete(small)["context_full"], Json(false));
    EXPECT_EQ(small.Logits(std::vector<int32_t>(context), context - 1).size(), size_t{kTinyVocabulary});
    EXPECT_REFUSED(small.Logits(std::vector<int32_t>(context + 1), 0), CONTEXT_FULL, Concat(context + 1));
  }
  EXPECT_REFUSED(model.Logits({1, 2}, 2), INVALID_ARGUMENT, "index 2");
  EXPECT_REFUSED(model.Logits({1, 264}, 0), INVALID_ARGUMENT, "264");
}

TEST_F(Generate, AChatTurnRereadsAtMostTheLastExchangeAndTheCacheChangesNothing) {
  std::vector<std::string> turns;
  int64_t earlier_prompt = 0;
  for (const char* question : {"Where is the river?", "And the sea?", "Then the rain", "Again"}) {
    turns.emplace_back(question);
    const std::string request =
        Concat(Among({'a', 'b', 'c'}), R"(, "max_tokens": 15, "top_logprobs": 3, )", Chat(turns));
    const Reply reply = Complete(model, request);
    EXPECT_GE(reply.cached(), earlier_prompt);
    const Reply fresh = Complete(Open(path), request);
    EXPECT_EQ(fresh.cached(), 0);
    EXPECT_TRUE(reply.SameAs(fresh));
    earlier_prompt = reply["prompt_tokens"].AsInteger("");
    const Reply again = Complete(model, request);
    EXPECT_EQ(again.cached(), earlier_prompt - 1);
    EXPECT_TRUE(again.SameAs(fresh));
    turns.push_back(reply.text);
  }
}

TEST_F(Generate, LogitsAndBenchmarksLeaveTheCacheEmpty) {
  model.Logits(model.Tokenize("the rain"), 0);
  model.Bench(R"({"prompt": 8, "generate": 2})");
  EXPECT_EQ(Complete(model).cached(), 0);
}

TEST_F(Generate, ConcurrentCallersGetTheBitsThatTheyGetAlone) {
  constexpr int kCallers = 4;
  constexpr int kStreamsEach = 20;  // more in all than run at once
  const auto request = [](int i) {
    return RequestWith(Concat(R"("max_tokens": 12, "top_logprobs": 1, "seed": )", i, R"(, "prompt": ")",
                              std::string(1 + i * 37 % 150, static_cast<char>('a' + i % 3)), i, '"'));
  };
  std::vector<Reply> together(kCallers * kStreamsEach);
  std::vector<std::vector<float>> logits(kCallers);
  std::vector<std::thread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      std::vector<Stream> streams;
      streams.reserve(kStreamsEach);
      for (int i = 0; i < kStreamsEach; ++i) streams.push_back(model.Generate(request(caller * kStreamsEach + i)));
      logits[caller] = model.Logits(std::vector<int32_t>(100, caller), 5);
      for (int i = 0; i < kStreamsEach; ++i) together[caller * kStreamsEach + i] = Read(streams[i]);
    });
  }
  for (std::thread& caller : callers) caller.join();
  const Model alone = Open(path, R"("threads": 1)");
  for (int i = 0; i < kCallers * kStreamsEach; ++i)
    EXPECT_TRUE(Read(alone.Generate(request(i))).SameAs(together[i])) << i;
  for (int i = 0; i < kCallers; ++i) EXPECT_TRUE(alone.Logits(std::vector<int32_t>(100, i), 5) == logits[i]) << i;
}

TEST_F(Generate, TheHostsRoundingModeChangesNothingAndIsKept) {
  const std::string request = RequestWith(R"("temperature": 0.7, "top_logprobs": 2)");
  const Model other = Open(path);
  std::fesetround(FE_UPWARD);
  const Stream stream = other.Generate(request);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(Read(stream).SameAs(Read(model.Generate(request))));
}

TEST_F(Generate, NanWeightsFailTheStream) {
  GgufBuilder file = BuildTinyModel();
  file.SetFloats("output_norm.weight", {64}, std::vector<float>(64, NAN));
  EXPECT_REFUSED(Complete(Open(folder.Write("nan.gguf", file.Bytes()))), BAD_MODEL, "NaN");
}

TEST_F(Generate, AStreamThatFailsFirstGivesTheTextThatItHeldBack) {
  std::vector<float> embeddings(kTinyVocabulary * 64, 1);
  embeddings['x' * 64] = NAN;
  GgufBuilder file = BuildTinyModel();
  file.SetFloats("token_embd.weight", {kTinyVocabulary, 64}, embeddings);
  const Stream stream =
      Open(folder.Write("nan.gguf", file.Bytes())).Generate(RequestWith(Among({'x'}) + R"(, "stop": "xy")"));
  std::string text;
  EXPECT_REFUSED(while (true) text += Parsed(stream.Next().event.value()).Find("text")->AsString(""), BAD_MODEL, "NaN");
  EXPECT_EQ(text, "x");
}

TEST_F(Generate, DescribesWhatRunsAndSaysWhyAnotherDoesNot) {
  const Json full = Parsed(model.Describe(R"({"plan": true})"));
  EXPECT_EQ(*full.Find("runnable"), Json(true));
  EXPECT_EQ(*full.Find("context"), Json(256));
  EXPECT_EQ(*full.Find("end_tokens"), Ids({kTinyEndToken}));
  EXPECT_EQ(*full.Find("memory")->Find("state_bytes"), Json(256 * 2 * 2 * 32 * 2));  // layers, K and V, features, bytes
  EXPECT_EQ(*full.Find("warnings"), Json(Json::Array()));
  EXPECT_TRUE(full.Find("tensors") && full.Find("plan"));
  const Json brief = Parsed(Open(path, R"("context": 300)").Describe(R"({"brief": true})"));
  EXPECT_FALSE(brief.Find("tensors") || brief.Find("plan"));
  EXPECT_NE(brief.Find("warnings")->Dump().find("256"), std::string::npos);
  const Model long_trained = Open(WriteTinyModel(folder, {.context = 131072, .file_name = "long.gguf"}));
  EXPECT_EQ(*Parsed(long_trained.Describe()).Find("context"), Json(8192));

  const Model alien = Open(folder.Write("alien.gguf", BuildTinyModel().Set("general.architecture", "alien").Bytes()));
  const Json description = Parsed(alien.Describe());
  EXPECT_EQ(*description.Find("runnable"), Json(false));
  EXPECT_NE(description.Find("problem")->Dump().find("alien"), std::string::npos);
  EXPECT_EQ(alien.Tokenize("the rain"), model.Tokenize("the rain"));
  EXPECT_EQ(alien.RenderPrompt(RequestWith(Chat({"Hi"}))), model.RenderPrompt(RequestWith(Chat({"Hi"}))));
  EXPECT_REFUSED(alien.Load(), UNSUPPORTED, "alien");
}

TEST_F(Generate, TheBenchmarkReportsTheHalvesThatWereAskedFor) {
  const Json both = Parsed(model.Bench(R"({"prompt": 70, "generate": 5, "depth": 100, "parallel": 3, "steps": true})"));
  for (const char* key : {"prompt_tokens_per_second", "generate_tokens_per_second", "generate_gigabytes_per_second"}) {
    EXPECT_GT(both.Find(key)->AsNumber(key), 0);
  }
  double step_ms = 0;
  for (const Json& step : both.Find("steps")->AsArray("")) step_ms += step.Find("generate_ms")->AsNumber("");
  EXPECT_GT(step_ms, 0);
  EXPECT_EQ(model.Progress(), 1);
  EXPECT_TRUE(Parsed(model.Bench(R"({"prompt": 0, "generate": 256, "repeat": 1})"))
                  .Find("prompt_tokens_per_second")
                  ->is_null());
  EXPECT_REFUSED(model.Bench(R"({"prompt": 0, "generate": 256, "depth": 1})"), CONTEXT_FULL, "257");
  EXPECT_REFUSED(model.Bench(R"({"prompt": 0, "generate": 0})"), INVALID_ARGUMENT, "nothing");
}

TEST_F(Generate, ASavedModelGivesTheLogitsOfOneQuantisedOnLoad) {
  const Model quantised = Open(path, R"("quant": "q8_0")");
  quantised.Save(folder / "saved.gguf");
  EXPECT_TRUE(Open(folder / "saved.gguf").Logits({1, 2, 3}, 0) == quantised.Logits({1, 2, 3}, 0));
  EXPECT_FALSE(model.Logits({1, 2, 3}, 0) == quantised.Logits({1, 2, 3}, 0));
}

}  // namespace
}  // namespace lodger::testing
