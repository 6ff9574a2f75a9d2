// A saved conversation, restored into a model, continued and saved again. The file is made from the part "header.json",
// with a state of the right size and a checksum that fits; the part "damage" is first laid over its start by XOR.
#include <algorithm>
#include <map>
#include <sstream>

#include "base/checked.h"
#include "fuzz/files.h"
#include "fuzz/target.h"
#include "fuzz/targets/running.h"
#include "runtime/conversation_file.h"
#include "runtime/saved_state.h"
#include "support/gguf_builder.h"

namespace lodger::fuzz {
namespace {

void IgnoreReport(const Json& /*report*/) {}

// A loaded model, which serves many inputs.
struct Host {
  explicit Host(std::string_view gguf) : model(folder.Write("model.gguf", gguf), SmallLoad()) {
    Json chat = Json::Parse(R"({"messages": [{"role": "user", "content": "a b a b a b a b a b"}]})", "The chat");
    Json request = chat;
    request.Set("max_tokens", 1);
    Drain(*model.Generate(request));
    model.SaveConversation(folder / "own.chat", chat, IgnoreReport);
    Progress progress;
    const ConversationReader file(folder / "own.chat", progress);
    Require(file.state() != nullptr, "the model saves its state");
    own_state = *file.state();
  }

  Folder folder;
  ModelParts model;
  Json own_state;
};

// "context" begins with the bytes of a block of each kind.
size_t StateBytes(const Host& host, const SequenceOutline& outline) {
  size_t page = 0;
  size_t window_page = 0;
  size_t recurrent = 0;
  std::istringstream(SavedText(&host.own_state, "context")) >> page >> window_page >> recurrent;
  const auto is_earlier = [&](const auto& mark) { return mark.first < std::ssize(outline.tokens); };
  return DivideUp<size_t>(outline.tokens.size(), kPageTokens) * page + outline.window_pages.size() * window_page +
         (1 + std::ranges::count_if(outline.checkpoints, is_earlier)) * recurrent;
}

// What the header's state leaves out is as the model would write it.
std::string CompletedHeader(const std::string& text, const Host& host, SequenceOutline& outline) {
  std::optional<Json> header = ContainerIn(text);
  if (!header || header->Find("state") == nullptr || !header->Find("state")->is_object()) return text;
  Json state = host.own_state;
  for (const auto& [key, value] : header->Find("state")->AsObject("")) state.Set(key, value);
  RefusalOf([&] { outline = OutlineOfSavedState(state); });
  header->Set("state", std::move(state));
  return header->Dump();
}

std::string ChatFile(const std::string& header, const std::string& state, std::string_view damage) {
  std::string bytes =
      Concat("\x89LodgerChat\n", testing::BytesOf(uint32_t{1}), testing::BytesOf(uint64_t{header.size()}),
             testing::BytesOf(uint64_t{state.size()}), header, state);
  for (size_t i = 0; i < std::min(damage.size(), bytes.size()); ++i) bytes[i] ^= damage[i];
  return bytes + Hasher().Add(bytes).Hex();
}

// From somewhere in the saved tokens, so that the sequence has to go back.
void Continue(ModelParts& model, const std::vector<int32_t>& tokens, std::string_view length) {
  const size_t kept = length.empty() ? tokens.size() : std::min<size_t>(static_cast<uint8_t>(length[0]), tokens.size());
  Json::Array prompt(tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(kept));
  prompt.emplace_back(1);
  Drain(*model.Generate(Json::Object{{"prompt", std::move(prompt)}, {"max_tokens", 1}, {"seed", 1}}));
}

}  // namespace

void UseConversation(const Bundle& input) {
  static std::map<std::string, Host> hosts;
  const std::string gguf = input.Text("model.gguf");
  Host& host = hosts.try_emplace(gguf, gguf).first->second;
  host.model.Trim();

  SequenceOutline outline;
  const std::string header = CompletedHeader(input.Text("header.json"), host, outline);
  std::string state = input.Text("state");
  state.resize(StateBytes(host, outline));
  const Folder folder;
  const std::string path = folder.Write("saved.chat", ChatFile(header, state, input.Text("damage")));

  const Json report = host.model.RestoreConversation(path, Json::Object());
  if (*report.Find("restored_tokens") != Json(0)) Continue(host.model, outline.tokens, input.Text("length"));
  host.model.SaveConversation(path, Json::Object{{"messages", *report.Find("messages")}}, IgnoreReport);
  Json again;
  const std::string refusal = RefusalOf([&] { again = host.model.RestoreConversation(path, Json::Object()); });
  Require(refusal.empty() && *again.Find("messages") == *report.Find("messages"), "the messages come back. " + refusal);
}

}  // namespace lodger::fuzz
