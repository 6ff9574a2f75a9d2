// Drives the library through its C++ wrapper, as an application would.
#pragma once

#include "base/json.h"
#include "support/tiny_model.h"

// This comes last: its lodger::v1::Error would make the lodger::Error of the headers above ambiguous.
#include "lodger/lodger.hpp"

namespace lodger::testing {

#define EXPECT_REFUSED(statement, code, words) \
  EXPECT_TRUE(::lodger::testing::Throws<::lodger::v1::Error>([&] { statement; }, LODGER_ERROR_##code, words))

inline Json Parsed(std::string_view text) { return Json::Parse(text, "The JSON"); }

// The members of `object`, and those written in `members`.
inline Json With(Json object, std::string_view members) {
  const Json more = Parsed(Concat("{", members, "}"));
  for (const auto& [key, value] : more.AsObject("")) object.Set(key, value);
  return object;
}

inline Model Open(const std::string& path, std::string_view options = "") {
  return Model(path, With(Parsed(R"({"no_cache": true, "threads": 2})"), options).Dump());
}

inline Json Ids(const std::vector<int32_t>& ids) { return Json::Array(ids.begin(), ids.end()); }

// All the events of a stream, joined.
struct Reply {
  std::string text;
  std::vector<int32_t> tokens;
  Json::Array logprobs;
  Json last;

  const Json& operator[](std::string_view key) const { return *last.Find(key); }
  std::string reason() const { return (*this)["finish_reason"].AsString(""); }
  int64_t cached() const { return (*this)["cached_tokens"].AsInteger(""); }
  bool SameAs(const Reply& other) const {
    return text == other.text && tokens == other.tokens && logprobs == other.logprobs;
  }
};

inline Reply Read(const Stream& stream) {
  Reply reply;
  for (bool finished = false; !finished;) {
    const Stream::Update update = stream.Next();
    finished = update.finished;
    reply.last = Parsed(update.event.value());
    EXPECT_EQ(reply.last.Find("finish_reason") != nullptr, finished);
    reply.text += reply["text"].AsString("");
    for (const Json& id : reply["tokens"].AsArray("")) reply.tokens.push_back(static_cast<int32_t>(id.AsInteger("")));
    if (const Json* logprobs = reply.last.Find("logprobs")) {
      for (const Json& item : logprobs->AsArray("")) reply.logprobs.push_back(item);
    }
  }
  return reply;
}

// A seeded request that never meets an end token, with `members` added.
inline std::string RequestWith(std::string_view members) {
  constexpr std::string_view kUsual =
      R"({"prompt": "the rain", "seed": 1, "temperature": 1, "ignore_eos": true, "max_tokens": 40})";
  return With(Parsed(kUsual), members).Dump();
}

inline Reply Complete(const Model& model, std::string_view members = "") {
  return Read(model.Generate(RequestWith(members)));
}

}  // namespace lodger::testing
