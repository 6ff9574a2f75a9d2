// All that an open model owns. Each part is made by the first call that needs it, and its error is that call's.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "runtime/blueprint.h"
#include "runtime/draft_design.h"
#include "runtime/drop_oldest.h"
#include "runtime/engine.h"
#include "runtime/generation.h"
#include "runtime/model_fingerprint.h"
#include "runtime/pooled_run.h"

namespace lodger {

// A value that one thread makes while the others wait. After a failure the next call tries again.
template <class T>
class Lazy {
 public:
  template <class Make>
  T& Get(Make make) {
    const std::lock_guard lock(mutex_);
    if (!value_) value_ = make();
    return *value_;
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<T> value_;
};

// Any thread may make any call.
class ModelParts {
 public:
  ModelParts(const ModelSource& source, const Json& options, bool inherits_vulkan = false);

  const Tokenizer& tokenizer();
  const ChatTemplate& chat_template();
  double progress() const { return progress_.fraction(); }

  void Load();
  void Trim();
  Json Describe(const Json& options);
  std::string Detokenize(std::span<const int32_t> ids, bool special);
  std::shared_ptr<Generation> Generate(const Json& body);
  std::shared_ptr<PooledRun> Pool(Task task, const Json& request);  // embeds or reranks
  // `allocate` gives room for a number of floats.
  void ComputeLogits(std::span<const int32_t> tokens, uint64_t first, const std::function<float*(size_t)>& allocate);
  Json Bench(const Json& options);
  void Save(const std::string& path);
  // These two give their result before they act, so that a call which fails has changed nothing. The last one counts.
  using Report = std::function<void(const Json&)>;
  void AddAdapter(const Json& lora, const Report& report);  // takes one entry of the option "lora"
  void SaveConversation(const std::string& path, const Json& body, const Report& report);
  // By a request's "lora" and "lora_scale". If it is not the base, the model is loaded, and has the adapter.
  AdapterChoice ChooseAdapter(const Json& request);
  Json RestoreConversation(const std::string& path, Json options);

  // Makes running calls and streams end soon, for good.
  void Cancel() noexcept;

 private:
  struct Loaded {
    Loaded(const Plan& plan, Compiled compiled, int32_t max_waiting, LoadedDraft draft)
        : placement(std::move(compiled.placement)),
          draft_placement(std::move(draft.placement)),
          description(compiled.executable->Describe()),
          engine(plan, std::move(compiled.executable), {placement.state_limit_bytes(), max_waiting},
                 std::move(draft.model)) {}

    Placement placement;
    Placement draft_placement;
    Json description;
    std::atomic<double> load_ms{0};
    Engine engine;
  };

  const Json& generation_config();
  const Blueprint& blueprint();
  const DraftDesign* draft_design();  // null if there is no draft model
  Adapters& adapters();
  Extras extras();
  Loaded& loaded();
  Loaded* ready();  // null until the load has ended
  ReadyPrompt PromptOf(const Json& body, const Request& request);
  void MarkWhatCutsKeep(const Json& body, const Request& request, Job& job);
  const ReplyVocabulary& reply_vocabulary();
  ModelFingerprint& fingerprint();
  Json StateMaker(const AdapterChoice& adapter, const Json& saved, bool stop_early);
  Json DescribeActivity();
  static Json DescribeBackend(const Loaded& loaded, Json::Array& warnings);
  void DescribeRunning(bool with_plan, Json& description, Json::Array& warnings);

  const Stopwatch since_open_;
  const LoadOptions options_;
  const std::unique_ptr<ModelFiles> files_;
  const double open_ms_;
  Progress progress_;

  // Each may point into those before it.
  Lazy<const Json> generation_config_;
  Lazy<const Tokenizer> tokenizer_;
  Lazy<const ChatTemplate> chat_template_;
  Lazy<const ReplyVocabulary> reply_vocabulary_;
  Lazy<const Blueprint> blueprint_;
  Lazy<const DraftDesign> draft_design_;
  Lazy<Adapters> adapters_;
  Lazy<ModelFingerprint> fingerprint_;
  Lazy<Loaded> loaded_;
  std::mutex ready_mutex_;
  Loaded* ready_ = nullptr;  // loaded_, for calls that must not wait for a load
};

}  // namespace lodger
