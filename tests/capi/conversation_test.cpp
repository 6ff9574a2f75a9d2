// Saved conversations through the C++ wrapper, beside other streams and a close.
#include <thread>

#include "capi/client.h"

namespace lodger::testing {
namespace {

constexpr std::string_view kChat =
    R"("prompt": null, "messages": [{"role": "user", "content": "the rain in the plain"}],
    "chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}", "top_logprobs": 2)";

TEST(SavedConversation, IsReusedByAnotherModelHandleAndOpensWithNone) {
  const ScratchFolder folder;
  const std::string path = WriteTinyModel(folder);
  const std::string file = folder / "chat";
  const Model first = Open(path);
  const Reply expected = Complete(first, kChat);
  const Json saved = *Parsed(first.SaveConversation(file, RequestWith(kChat))).Find("saved_tokens");

  const Model second = Open(path);
  const Json restored = Parsed(second.RestoreConversation(file));
  EXPECT_EQ(*restored.Find("restored_tokens"), saved);
  const Reply reply = Complete(second, kChat);
  EXPECT_TRUE(reply.SameAs(expected) && reply.cached() > 0);
  const auto read = [&](std::string_view request) {
    return internal::Fetch<std::string>(lodger_conversation_restore, lodger_model{0}, file.data(), file.size(),
                                        request.data(), request.size());
  };
  EXPECT_EQ(Parsed(read("")), Json(Json::Object{{"messages", *restored.Find("messages")}}));

  EXPECT_REFUSED(read(R"({"lora": "a"})"), INVALID_ARGUMENT, "no model");
  EXPECT_REFUSED(first.SaveConversation(file, ""), INVALID_ARGUMENT, "needs \"messages\"");
  EXPECT_REFUSED(first.SaveConversation(file, R"({"messages": [{}]})"), INVALID_ARGUMENT, "messages[0].role");
  EXPECT_REFUSED(first.SaveConversation(file, R"({"messages": [], "lroa": 1})"), INVALID_ARGUMENT, "lroa");
  EXPECT_REFUSED(first.SaveConversation(file, R"({"messages": [], "lora": "a"})"), INVALID_ARGUMENT, "no adapter");
  EXPECT_REFUSED(first.SaveConversation(path, RequestWith(kChat)), BAD_CONVERSATION, "not a saved conversation");
  EXPECT_REFUSED(first.RestoreConversation(file, R"({"prompt": "a"})"), INVALID_ARGUMENT, "prompt");
  EXPECT_REFUSED(first.RestoreConversation(file, R"({"messages": []})"), INVALID_ARGUMENT, "from its file");
}

TEST(SavedConversation, StaysWholeWhenThreadsShareItAndTheModelCloses) {
  const ScratchFolder folder;
  const std::string path = WriteTinyModel(folder);
  const std::string file = folder / "chat";
  const Model model = Open(path);
  Complete(model, kChat);
  model.SaveConversation(file, RequestWith(kChat));
  std::atomic<int> rounds{0};
  const auto use = [&](std::string_view members) {
    try {
      for (;; ++rounds) {
        Complete(model, members);
        model.SaveConversation(file, RequestWith(members));
        model.RestoreConversation(file);
      }
    } catch (const v1::Error& error) {
      EXPECT_TRUE(error.code() == LODGER_ERROR_CLOSED || error.code() == LODGER_ERROR_CANCELLED) << error.what();
      rounds += 100;
    }
  };
  std::thread one(use, kChat);
  std::thread other(use, Concat(kChat, R"(, "messages": [{"role": "user", "content": "in the rain"}])"));
  while (rounds < 6) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  model.Close();
  one.join();
  other.join();
  EXPECT_TRUE(Parsed(Open(path).RestoreConversation(file)).Find("rebuild_reason")->is_null());
}

}  // namespace
}  // namespace lodger::testing
