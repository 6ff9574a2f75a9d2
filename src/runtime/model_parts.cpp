#include "runtime/model_parts.h"

#include <thread>

#include "formats/gguf_writer.h"
#include "runtime/bench.h"
#include "runtime/model_text.h"

namespace lodger {
namespace {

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
