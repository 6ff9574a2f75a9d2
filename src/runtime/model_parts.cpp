#include "runtime/model_parts.h"

#include <algorithm>
#include <thread>

#include "base/checked.h"
#include "formats/gguf_writer.h"
#include "platform/system.h"
#include "runtime/bench.h"
#include "runtime/landmarks.h"
#include "runtime/model_text.h"

namespace lodger {
namespace {

// Small enough for every JSON reader to keep it exactly.
int64_t FreshSeed() { return static_cast<int64_t>(RandomSeed() >> 11); }

class JoinedThread {
 public:
  explicit JoinedThread(std::function<void()> work) : thread_(std::move(work)) {}
  JoinedThread(const JoinedThread&) = delete;
  JoinedThread& operator=(const JoinedThread&) = delete;
  ~JoinedThread() { thread_.join(); }

 private:
  std::thread thread_;
};

template <class Make>
void MakeEarly(Make make) noexcept {
  try {
    make();
  } catch (...) {
    // The call that needs the part tries again, and reports the error.
  }
}

uint32_t GgufFileTypeOf(const ModelFiles& files, const TensorSet& tensors) {
  if (const Metadata* metadata = files.metadata()) {
    if (const auto stored = metadata->Integer("general.file_type")) return static_cast<uint32_t>(*stored);
  }
  return FileTypeOf(tensors).value_or(0);
}

LoadOptions LoadOptionsOf(const Json& options, bool inherits_vulkan) {
  LoadOptions parsed = LoadOptions::Parse(options);
  parsed.device.inherits_vulkan = inherits_vulkan;
  return parsed;
}

}  // namespace

ModelParts::ModelParts(const ModelSource& source, const Json& options, bool inherits_vulkan)
    : options_(LoadOptionsOf(options, inherits_vulkan)),
      files_(ModelFiles::Open(source)),
      open_ms_(since_open_.elapsed_ms()) {}

const Json& ModelParts::generation_config() {
  return generation_config_.Get([&] { return std::make_unique<Json>(files_->GenerationDefaults()); });
}

const Tokenizer& ModelParts::tokenizer() {
  return tokenizer_.Get([&] { return ReadTokenizer(*files_); });
}

const ChatTemplate& ModelParts::chat_template() {
  return chat_template_.Get([&] { return ReadChatTemplate(*files_); });
}

const ReplyVocabulary& ModelParts::reply_vocabulary() {
  return reply_vocabulary_.Get(
      [&] { return std::make_unique<ReplyVocabulary>(tokenizer(), EndTokensOf(generation_config(), tokenizer())); });
}

const Blueprint& ModelParts::blueprint() {
  return blueprint_.Get([&] { return std::make_unique<Blueprint>(*files_, options_, progress_); });
}

const DraftDesign* ModelParts::draft_design() {
  if (!options_.draft) return nullptr;
  return &draft_design_.Get(
      [&] { return std::make_unique<DraftDesign>(options_, blueprint(), tokenizer(), progress_); });
}

Extras ModelParts::extras() {
  const DraftDesign* draft = draft_design();
  return {draft != nullptr ? draft->total_bytes() : 0, adapters().bytes()};
}

ModelParts::Loaded& ModelParts::loaded() {
  return loaded_.Get([&] {
    const Stopwatch watch;
    progress_.Report(0);
    const Plan& plan = blueprint().plan;
    const DraftDesign* draft = draft_design();
    const double own_share = draft != nullptr ? 1 - draft->ShareOfWeights(plan) : 1;
    Progress own_stage(progress_, 0, own_share);
    Progress draft_stage(progress_, own_share, 1);
    Compiled compiled = blueprint().Compile(own_stage, extras());
    auto result = std::make_unique<Loaded>(plan, std::move(compiled), options_.max_waiting,
                                           draft != nullptr ? draft->Load(draft_stage) : LoadedDraft());
    result->load_ms = open_ms_ + watch.elapsed_ms();
    // Either Cancel finds the engine and stops it, or this report throws.
    const std::lock_guard lock(ready_mutex_);
    progress_.Report(1);
    ready_ = result.get();
    return result;
  });
}

ModelParts::Loaded* ModelParts::ready() {
  const std::lock_guard lock(ready_mutex_);
  return ready_;
}

void ModelParts::Load() {
  if (ready() != nullptr) return;
  const Stopwatch watch;
  {
    // Once the weights are in the cache, the tokenizer takes longer than all the rest.
    const JoinedThread beside([&] { MakeEarly([&] { tokenizer(); }); });
    Adapters& known = adapters();
    Engine& engine = loaded().engine;
    known.LoadInto(engine, blueprint());
    MakeEarly([&] { chat_template(); });
  }
  loaded().load_ms = open_ms_ + watch.elapsed_ms();
}

void ModelParts::Trim() {
  if (Loaded* loaded = ready()) loaded->engine.Trim();
}

void ModelParts::Cancel() noexcept {
  const std::lock_guard lock(ready_mutex_);
  progress_.Cancel();
  if (ready_ != nullptr) ready_->engine.Stop();
}

std::string ModelParts::Detokenize(std::span<const int32_t> ids, bool special) {
  int32_t id_count = tokenizer().size();
  // A model may have more logits than its tokenizer has tokens, and so generate such ids.
  if (ready() != nullptr) id_count = std::max(id_count, blueprint().plan.vocabulary);
  return lodger::Detokenize(tokenizer(), ids, special, id_count);
}

ReadyPrompt ModelParts::PromptOf(const Json& body, const Request& request) {
  const int32_t vocabulary = blueprint().plan.vocabulary;
  const int32_t context = blueprint().plan.options.context;
  ReadyPrompt prompt;
  if (request.prompt != nullptr && request.prompt->is_array()) {
    for (const Json& item : request.prompt->AsArray("")) {
      const int64_t id = item.AsInteger("Each item of \"prompt\"");
      CheckTokenId(id, vocabulary, "\"prompt\"");
      prompt.ids.push_back(static_cast<int32_t>(id));
    }
    return prompt;
  }
  const auto render = [&](const Json& chat) {
    ReadyPrompt rendered{.chat = RenderChat(chat_template(), chat, request.reply, UnusedInput::kRefuse)};
    if (!request.drops_oldest) RefuseFarTooLong(tokenizer(), rendered.chat.text.text, context, "The prompt");
    rendered.ids = tokenizer().Encode(rendered.chat.text.text, rendered.chat.text.trusted);
    AddBos(tokenizer(), rendered.ids);
    return rendered;
  };
  if (request.prompt != nullptr) {
    RefuseFarTooLong(tokenizer(), request.prompt->AsString(""), context, "The prompt");
    prompt.ids = Tokenize(tokenizer(), request.prompt->AsString(""), /*special=*/true);
    AddBos(tokenizer(), prompt.ids);
  } else if (request.drops_oldest) {
    prompt = DropOldest(body, {blueprint().state_budget.longest(), request.max_tokens}, tokenizer(), render);
  } else {
    prompt = render(body);
  }
  RequireKnownTokens(tokenizer(), prompt.ids, vocabulary, "The prompt");
  return prompt;
}

// The first end token may come too early or too late for that: there may be several instructions, and some templates
// join them to the first question.
void ModelParts::MarkWhatCutsKeep(const Json& body, const Request& request, Job& job) {
  const Plan& plan = blueprint().plan;
  if (!plan.Keeps(StateKind::kWindow) && !plan.Keeps(StateKind::kRecurrent)) return;
  try {
    MarkOpening(CommonPrefix(job.tokens, PromptOf(WithNoRealTurn(body), request).ids), job);
  } catch (const Error&) {
    // The template has taken the real chat, and need not take this one.
  }
}

std::shared_ptr<Generation> ModelParts::Generate(const Json& body) {
  const Request request = ParseRequest(body, SamplingDefaults::Of(generation_config()), FreshSeed());
  blueprint().RequireTask(Task::kGenerate, "generate");
  const Plan& plan = blueprint().plan;
  for (const auto& [id, bias] : request.sampling.logit_bias) CheckTokenId(id, plan.vocabulary, "\"logit_bias\"");
  auto [prompt, chat, dropped_messages] = PromptOf(body, request);
  if (prompt.empty()) Fail(ErrorCode::kInvalidArgument, "The prompt is empty, so there is nothing to continue.");
  if (prompt.size() >= static_cast<size_t>(plan.options.context)) {
    Fail(ErrorCode::kContextFull, "The prompt has ", Grouped(prompt.size()), " tokens",
         request.drops_oldest ? " in its system prompt and last turn alone" : "", ", but the context holds ",
         Grouped(plan.options.context), ", the reply included. Shorten the prompt, or raise the context.");
  }
  const StateBudget& budget = blueprint().state_budget;
  budget.RequireRoomFor(prompt.size() + 1, "The prompt");
  const std::vector<int32_t> end_tokens = EndTokensOf(generation_config(), tokenizer());
  GenerationSetting setting{&tokenizer(), end_tokens, budget.longest()};
  ReplyPlan reply = request.reply.parse
                        ? PlanReply(request, {prompt, chat.template_source, chat.format}, reply_vocabulary())
                        : PlanPlainReply(request, prompt, tokenizer());
  setting.speculates = options_.speculates;
  setting.dropped_messages = dropped_messages;
  setting.shows_markers = blueprint().checkpoint.architecture != "llama";  // programs count on there being none
  const AdapterUse adapter = ChooseAdapter(body).use;
  Loaded& running = loaded();
  setting.load_ms = running.load_ms;
  setting.device = running.placement.DeviceName();
  auto generation = std::make_shared<Generation>(std::move(prompt), request, std::move(reply), std::move(setting));
  generation->adapter = adapter;
  MarkLandmarks(body, end_tokens, *generation);
  if (request.drops_oldest) MarkWhatCutsKeep(body, request, *generation);
  running.engine.Submit(generation);
  return generation;
}

std::shared_ptr<PooledRun> ModelParts::Pool(Task task, const Json& request) {
  const Blueprint& design = blueprint();
  design.RequireTask(task, NameOf(task));
  const Plan& plan = design.plan;
  const PooledTexts::Setting reading{design.task, tokenizer(), plan.options.context, plan.vocabulary, progress_};
  const Stopwatch watch;
  PooledTexts texts(request, reading);
  for (size_t i = 0; i < texts.size() && design.state_budget.longest() < plan.options.context; ++i) {
    design.state_budget.RequireRoomFor(texts.TokenCount(i), Concat("The text at index ", i));
  }
  PooledRun::Setting setting{.pooling = design.task.pooling,
                             .dimensions = plan.output_size(),
                             .batch_tokens = plan.options.max_tokens,
                             .tokenize_ms = watch.elapsed_ms()};
  setting.adapter = ChooseAdapter(request).use;
  Loaded& running = loaded();
  setting.engine = &running.engine;
  setting.load_ms = running.load_ms;
  setting.device = running.placement.DeviceName();
  auto run = std::make_shared<PooledRun>(std::move(texts), std::move(setting));
  run->Start();
  return run;
}

void ModelParts::ComputeLogits(std::span<const int32_t> tokens, uint64_t first,
                               const std::function<float*(size_t)>& allocate) {
  if (first >= tokens.size()) {
    Fail(ErrorCode::kInvalidArgument, "There are ", Grouped(tokens.size()), " tokens, so none has the index ", first,
         " to give logits for.");
  }
  blueprint().RequireTask(Task::kGenerate, "give logits");
  const Plan& plan = blueprint().plan;
  if (tokens.size() > static_cast<size_t>(plan.options.context)) {
    Fail(ErrorCode::kContextFull, "There are ", Grouped(tokens.size()), " tokens, but the context holds ",
         Grouped(plan.options.context), ". Give fewer tokens, or raise the context.");
  }
  for (const int32_t id : tokens) CheckTokenId(id, plan.vocabulary, "The tokens");
  const size_t floats = CheckedMultiply<size_t>(tokens.size() - first, plan.vocabulary, "The array of logits");
  const std::span<float> rows(allocate(floats), floats);
  const AdapterUse adapter = ChooseAdapter(Json::Object()).use;
  loaded().engine.ComputeLogits(tokens, static_cast<int32_t>(first), rows, adapter);
}

Json ModelParts::Bench(const Json& options) {
  blueprint().RequireTask(Task::kGenerate, "run the benchmark");
  const Plan& plan = blueprint().plan;
  BenchOptions parsed = BenchOptions::Parse(options, plan.options);
  parsed.adapter = ChooseAdapter(Json::Object()).use;
  parsed.gpu_layers = loaded().placement.gpu_layers();
  parsed.bandwidth = loaded().placement.bandwidth();
  Json result = RunBench(parsed, plan, loaded().engine, progress_);
  Json::Array warnings;
  result.Set("backend", DescribeBackend(loaded(), warnings));
  return result;
}

void ModelParts::Save(const std::string& path) {
  if (!options_.lora.empty()) {
    Fail(ErrorCode::kUnsupported,
         "Saving cannot merge \"lora\" into the weights. Leave it out to save the base model.");
  }
  progress_.Report(0);
  LoadOptions without_gpu = options_;
  without_gpu.device.device = "cpu";
  const Blueprint design(*files_, without_gpu, progress_);
  const Checkpoint& checkpoint = design.checkpoint;
  const Json tokenizer_metadata = files_->metadata() != nullptr ? Json() : tokenizer().ToGgufMetadata();
  const uint32_t file_type =
      options_.recipe != nullptr ? options_.recipe->gguf_file_type : GgufFileTypeOf(*files_, checkpoint.tensors);
  SaveGguf(*files_, checkpoint, tokenizer_metadata, file_type, path, ThreadsOf(options_.device), progress_);
}

}  // namespace lodger
