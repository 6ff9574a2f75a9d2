// The calls of ModelParts that save and restore a conversation.

#include <algorithm>
#include <array>

#include "runtime/conversation_file.h"
#include "runtime/model_parts.h"
#include "runtime/saved_state.h"
#include "runtime/state_transfer.h"

namespace lodger {
namespace {

// The keys that shape a reply are checked as for one, so that a caller can pass what it passes for a turn.
Request ParseChatOptions(const Json& body) {
  if (body.Given("prompt") != nullptr) {
    Fail(ErrorCode::kInvalidArgument, R"(A conversation has "messages", and no "prompt".)");
  }
  return ParseRequest(body, {}, 0);
}

// Templates write the last reply in one way while it is the last, and in another once a question follows.
std::array<Json, 2> LikelyNextChats(Json body) {
  body.Set("continue_final_message", nullptr);
  body.Set("add_generation_prompt", false);
  Json asked = body;
  Json::Array messages = body.Find("messages")->AsArray("");
  messages.emplace_back(Json::Object{{"role", "user"}, {"content", "?"}});
  asked.Set("messages", std::move(messages));
  asked.Set("add_generation_prompt", true);
  return {std::move(body), std::move(asked)};
}

// The messages are worth more than their state, so they are saved whatever the template or the device makes of them.
template <class Work>
void UnlessRefused(Work work) {
  try {
    work();
  } catch (const Error& error) {
    using enum ErrorCode;
    constexpr std::array kRefusals = {kInvalidArgument, kUnsupported, kTemplate, kLimit, kDevice};
    if (std::ranges::count(kRefusals, error.code()) == 0) throw;
  }
}

// What a save needs to know of the file that it is about to replace.
struct EarlierSave {
  EarlierSave(const std::string& path, const Json& messages, Progress& progress) {
    const std::optional<FileStatus> status = StatusOf(path);
    if (!status || (status->kind == FileStatus::Kind::kFile && status->size == 0)) return;
    const ConversationReader file(path, progress);
    if (file.state() != nullptr) state = *file.state();
    if (file.messages() == messages) UnlessRefused([&] { tokens = OutlineOfSavedState(state).tokens; });
  }

  Json state;
  std::vector<int32_t> tokens;  // of its state, if it has the same messages
};

Json SaveReport(size_t tokens) { return Json::Object{{"saved_tokens", tokens}}; }

}  // namespace

ModelFingerprint& ModelParts::fingerprint() {
  return fingerprint_.Get([&] { return std::make_unique<ModelFingerprint>(blueprint().checkpoint); });
}

// All that the state depends on, but for its tokens. With `stop_early`, it neither reads nor loads weights once the
// `saved` state is known to differ.
Json ModelParts::StateMaker(const AdapterChoice& adapter, const Json& saved, bool stop_early) {
  const Blueprint& design = blueprint();
  ModelFingerprint& weights = fingerprint();
  Json maker = Json::Object{
      {"release", LODGER_VERSION},
      {"kv", FormatOf(StorageOf(options_.kv)).name},
      {"lora", adapter.use.number == kNoAdapter ? "none" : Concat(adapter.fingerprint, " ", adapter.use.scale)}};
  if (stop_early && FirstDifference(maker, saved)) return maker;
  const bool same_release = SavedText(&saved, "release") == LODGER_VERSION;
  maker.Set("model",
            weights.Content(same_release ? SavedText(&saved, "files") : "", SavedText(&saved, "model"), progress_));
  maker.Set("quant", weights.Quantisation());
  if (stop_early && FirstDifference(maker, saved)) return maker;

  std::string layout;
  std::string blocks;
  loaded().engine.WithCache([&](const Executable& executable, const BlockPool& pool, const PrefixCache& /*cache*/) {
    layout = executable.StateLayout();
    for (const StateKind kind : {StateKind::kFull, StateKind::kWindow, StateKind::kRecurrent}) {
      blocks += Concat(pool.Keeps(kind) ? executable.BlockBytes(kind) : 0, " ");
    }
  });
  maker.Set("device", Concat(loaded().placement.DeviceName(), " ", layout));
  // A window that covers the context is kept in full pages.
  maker.Set("context", Concat(blocks, design.plan.window(), " ", design.plan.long_after));
  return maker;
}

void ModelParts::SaveConversation(const std::string& path, const Json& body, const Report& report) {
  if (body.Given("messages") == nullptr) Fail(ErrorCode::kInvalidArgument, "The request needs \"messages\".");
  const Request request = ParseChatOptions(body);
  const Json& messages = *body.Find("messages");
  CheckSavedMessages(messages);
  if (body.Given("lora") != nullptr) ChooseAdapter(body);
  const EarlierSave earlier(path, messages, progress_);

  bool saved = false;
  const auto save_with_state = [&](Engine& engine) {
    const AdapterChoice adapter = ChooseAdapter(body);
    std::vector<std::vector<int32_t>> texts;
    for (const Json& chat : LikelyNextChats(body)) UnlessRefused([&] { texts.push_back(PromptOf(chat, request).ids); });
    StateTransfer transfer(engine);
    const SequenceOutline outline = transfer.Find(blueprint().plan, texts, adapter.use);
    if (outline.tokens.empty()) return;
    Json state = StateMaker(adapter, earlier.state, /*stop_early=*/false);
    if (SavedText(&state, "model").empty()) return;
    const bool adds_nothing = CommonPrefix(outline.tokens, earlier.tokens) == std::ssize(outline.tokens);
    if (adds_nothing && !FirstDifference(state, earlier.state)) return;
    state.Set("files", fingerprint().Files());
    const Json sequence = ToSavedState(outline);
    for (const auto& [key, value] : sequence.AsObject("")) state.Set(key, value);
    ConversationWriter file(path, messages, state, transfer.bytes());
    if (!transfer.Read([&](std::span<const std::byte> bytes) { file.Append(bytes); })) return;
    report(SaveReport(outline.tokens.size()));
    file.Commit();
    saved = true;
  };
  if (Loaded* running = ready()) UnlessRefused([&] { save_with_state(running->engine); });
  if (saved) return;
  report(SaveReport(earlier.tokens.size()));
  // After a trim, the file may have more than the model does.
  if (earlier.tokens.empty()) ConversationWriter(path, messages, nullptr, 0).Commit();
}

Json ModelParts::RestoreConversation(const std::string& path, Json options) {
  options.AsObject("The request");
  if (options.Given("messages") != nullptr) {
    Fail(ErrorCode::kInvalidArgument,
         R"(The "messages" of a restored conversation come from its file. Leave them out.)");
  }
  options.Set("messages", Json::Array());
  ParseChatOptions(options);
  ConversationReader file(path, progress_);
  blueprint().RequireTask(Task::kGenerate, "hold a conversation");
  const AdapterChoice adapter = ChooseAdapter(options);
  if (file.state() == nullptr) return RestoreReport(file, 0, "no_state");
  if (const auto key = FirstDifference(StateMaker(adapter, *file.state(), /*stop_early=*/true), *file.state())) {
    return RestoreReport(file, 0, *key);
  }

  StateTransfer transfer(loaded().engine);
  SequenceOutline outline;
  try {
    outline = OutlineOfSavedState(*file.state());
    if (std::ssize(outline.tokens) > blueprint().state_budget.longest()) return RestoreReport(file, 0, "context");
    if (!transfer.Make(outline, adapter.use)) return RestoreReport(file, 0, "memory");
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    file.FailDamaged("its header describes no state that this model can have");
  }
  if (transfer.bytes() != file.state_bytes_left()) file.FailDamaged("its state has the wrong size");
  if (!transfer.Write([&](size_t size) { return file.TakeState(size); })) return RestoreReport(file, 0, "memory");
  return RestoreReport(file, outline.tokens.size(), "");
}

}  // namespace lodger
