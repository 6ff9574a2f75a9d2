#include "server/model_pool.h"

#include <algorithm>

#include "common/failure.h"
#include "common/output.h"
#include "common/text.h"
#include "server/api_error.h"
#include "server/fields.h"

namespace lodger::app::server {
namespace {

constexpr std::chrono::milliseconds kCheckInterval{50};

template <class Action>
class AtExit {
 public:
  explicit AtExit(Action action) : action_(std::move(action)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { action_(); }

 private:
  Action action_;
};

void Unlocked(std::unique_lock<std::mutex>& lock, const std::function<void()>& work) {
  lock.unlock();
  const AtExit relock([&] { lock.lock(); });
  work();
}

std::string SamplePrompt(const Model& model, const ServedModel& served, const char* think) {
  JsonObject request;
  served.AddMessages(R"([{"role":"user","content":"Hi"}])", request);
  return model.RenderPrompt(request.Add("think", think).Dump());
}

bool HasThinkSwitch(const Model& model, const ServedModel& served) {
  try {
    return SamplePrompt(model, served, "true") != SamplePrompt(model, served, "false");
  } catch (const Error&) {
    return false;  // a chat request will get the template's own error
  }
}

// A model that falls back to the CPU tells so only once it has loaded.
void NoteNewWarnings(const Model& model, const ServedModel& served) {
  const std::vector<Json> known = served.description["warnings"].Items();
  for (const Json& warning : Json::Parse(model.Describe(R"({"brief":true})"), "The description")["warnings"].Items()) {
    if (std::ranges::count(known, warning.Text(), &Json::Text) == 0) Note(warning.Text());
  }
}

std::unique_ptr<Model> OpenServed(const ServedModel& served, const std::string& options,
                                  const std::function<void(const Model&)>& prepare) {
  try {
    auto model = std::make_unique<Model>(served.path, options);
    prepare(*model);
    return model;
  } catch (const Error& error) {
    Note(error.what());  // it names files, which are not the client's business
    throw ApiError(503, "The model " + Quoted(served.id) + " could not be loaded. The server's log says why.");
  }
}

std::string RoutesOf(std::string_view task) {
  if (task == "embed") return "/v1/embeddings";
  return task == "rerank" ? "/v1/rerank" : "/v1/chat/completions, /v1/completions, /v1/responses or /v1/messages";
}

}  // namespace

void ServedModel::Describe() {
  const Model model(path, options);
  description = Json::Parse(model.Describe(R"({"brief":true})"), "The model's description");
  if (!description["runnable"].Flag()) throw Failure(description["problem"].Text());
  task = description["task"].Text();
  if (chat_template && task != "generate") {
    throw UsageError("--chat-template is for the first model, but " + Quoted(id) +
                     " cannot chat. Put one that can first.");
  }
  if (chat_template) SamplePrompt(model, *this, "null");  // a slip in it stops the start
  has_think_switch = HasThinkSwitch(model, *this);
  adapters.clear();
  for (const Json& adapter : description["lora"].Items()) adapters.push_back(adapter["name"].Text());
}

void ServedModel::AddMessages(const std::string& messages, JsonObject& request) const {
  request.Add("messages", messages);
  if (chat_template) request.Add("chat_template", JsonString(*chat_template));
}

std::optional<std::string> ServedModel::AdapterIn(std::string_view model_name) const {
  const auto found =
      std::ranges::find_if(adapters, [&](const std::string& name) { return IdWith(name) == model_name; });
  return found != adapters.end() ? std::optional(*found) : std::nullopt;
}

ModelPool::ModelPool(std::vector<ServedModel> models, std::optional<uint64_t> memory_bytes, Metrics& metrics)
    : models_(std::move(models)), metrics_(metrics), slots_(models_.size()), tokenizers_(models_.size()) {
  const Json available = models_.front().description["memory"]["available_bytes"];
  memory_bytes_ = memory_bytes.value_or(available.is_null() ? UINT64_MAX : available.Count());
  for (const ServedModel& model : models_) {
    for (const Metric metric : {Metric::kPromptTokens, Metric::kCachedTokens, Metric::kGeneratedTokens,
                                Metric::kModelLoaded, Metric::kModelLoads}) {
      metrics_.Add(metric, Label("model", model.id), 0);
    }
  }
}

const ServedModel& ModelPool::Find(const std::optional<std::string>& name, std::string_view task) const {
  const auto suits = [&](const ServedModel& model) { return task.empty() || model.task == task; };
  const auto has_id = [&](const ServedModel& model) { return model.id == name; };
  const auto has_alias = [&](const ServedModel& model) {
    return std::find(model.aliases.begin(), model.aliases.end(), name) != model.aliases.end() ||
           (name && model.AdapterIn(*name));
  };
  auto found =
      name ? std::find_if(models_.begin(), models_.end(), has_id) : std::find_if(models_.begin(), models_.end(), suits);
  if (found == models_.end()) found = std::find_if(models_.begin(), models_.end(), has_alias);
  if (found == models_.end() && name) {
    std::vector<std::string> ids;
    ids.reserve(models_.size());
    for (const ServedModel& model : models_) ids.push_back(Quoted(model.id));
    throw ApiError(404, "The model " + Quoted(*name) + " is not served here. This server has " + Join(ids, ", ") + ".",
                   "model", "model_not_found");
  }
  const ServedModel& model = found == models_.end() ? models_.front() : *found;
  if (suits(model)) return model;
  throw ApiError(400,
                 "The model " + Quoted(model.id) + " cannot " + std::string(task) + ". Send its requests to " +
                     RoutesOf(model.task) + ", or serve a model that can.",
                 "model");
}

bool ModelPool::IsLoaded(const ServedModel& model) const {
  const std::lock_guard lock(mutex_);
  return slots_[IndexOf(model)].model != nullptr;
}

Json ModelPool::Slot::Activity() const {
  return model ? Json::Parse(model->Describe(R"({"activity":true})"), "The model's activity") : Json();
}

void ModelPool::ReportActivity() const {
  const std::lock_guard lock(mutex_);
  for (const ServedModel& model : models_) {
    const Json activity = slots_[IndexOf(model)].Activity();
    const auto set = [&](Metric metric, const char* key) {
      metrics_.Set(metric, Label("model", model.id), activity[key].Number());
    };
    set(Metric::kRunningReplies, "running");
    set(Metric::kWaitingReplies, "waiting");
    set(Metric::kStateBytes, "state_bytes");
    set(Metric::kStateLimitBytes, "state_limit_bytes");
    set(Metric::kRecomputedTokens, "recomputed_tokens");
  }
}

void ModelPool::WaitUntil(Lock& lock, const std::function<void()>& check, const std::function<bool()>& ready) {
  while (!changed_.wait_for(lock, kCheckInterval, ready)) Unlocked(lock, check);
}

ModelPool::Lease ModelPool::Acquire(const ServedModel& model, const std::function<void()>& check,
                                    const std::function<void(const Model&)>& load) {
  Slot& slot = slots_[IndexOf(model)];
  Lock lock(mutex_);
  WaitUntil(lock, check, [&] { return !slot.leaving && (!slot.failed || (slot.users == 0 && !changing_)); });
  if (slot.failed) UnloadAlone(lock, IndexOf(model), "because its device failed");
  ++slot.users;
  const auto leave = [this, &slot] {
    --slot.users;
    slot.last_use = Clock::now();
    changed_.notify_all();
  };
  try {
    WaitUntil(lock, check, [&] { return slot.model || !changing_; });
    if (!slot.model) Load(lock, IndexOf(model), check, load);
  } catch (...) {
    leave();
    throw;
  }
  lock.unlock();
  return {slot.model.get(), [this, leave](const Model* /*model*/) {
            const std::lock_guard held(mutex_);
            leave();
          }};
}

ModelPool::Lease ModelPool::AcquireTokenizer(const ServedModel& model) {
  const std::lock_guard lock(tokenizer_mutex_);
  TokenizerSlot& slot = tokenizers_[IndexOf(model)];
  if (!slot.model) slot.model = OpenServed(model, "", [](const Model& opened) { opened.Tokenize(""); });
  slot.last_use = Clock::now();
  return slot.model;
}

// The model to unload next: an idle one before a busy one, and then the one that was used longest ago.
std::optional<size_t> ModelPool::InTheWayOf(size_t index) const {
  const auto need = [&](size_t i) {
    const Json memory = models_[i].description["memory"];
    const uint64_t one_context = memory["state_bytes"].Count();
    return memory["total_bytes"].Count() - one_context +
           std::max(one_context, slots_[i].Activity()["state_bytes"].Count());
  };
  const auto rank = [&](size_t i) { return std::pair(slots_[i].users > 0, slots_[i].last_use); };
  uint64_t total = need(index);
  std::optional<size_t> first;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i].model) continue;
    total += need(i);
    if (!first || rank(i) < rank(*first)) first = i;
  }
  return total > memory_bytes_ ? first : std::nullopt;
}

void ModelPool::Load(Lock& lock, size_t index, const std::function<void()>& check,
                     const std::function<void(const Model&)>& load) {
  const ServedModel& served = models_[index];
  changing_ = true;
  const AtExit done([this] {
    changing_ = false;
    for (Slot& slot : slots_) slot.leaving = false;
    changed_.notify_all();
  });
  while (const std::optional<size_t> other = InTheWayOf(index)) {
    slots_[*other].leaving = true;
    WaitUntil(lock, check, [&] { return slots_[*other].users == 0; });
    Unload(lock, *other, "to make room for " + served.id);
  }
  std::unique_ptr<Model> model;
  const auto prepare = [&](const Model& opened) {
    load(opened);
    NoteNewWarnings(opened, served);
  };
  Unlocked(lock, [&] { model = OpenServed(served, served.options, prepare); });
  slots_[index].model = std::move(model);
  metrics_.Add(Metric::kModelLoaded, Label("model", served.id), 1);
  metrics_.Add(Metric::kModelLoads, Label("model", served.id), 1);
}

void ModelPool::Unload(Lock& lock, size_t index, const std::string& reason) {
  const std::unique_ptr<Model> model = std::move(slots_[index].model);
  slots_[index].failed = false;
  Unlocked(lock, [&] {
    model->Close();
    metrics_.Add(Metric::kModelLoaded, Label("model", models_[index].id), -1);
    Note("Unloaded " + models_[index].id + " " + reason + ".");
  });
}

void ModelPool::UnloadAlone(Lock& lock, size_t index, const std::string& reason) {
  changing_ = true;
  const AtExit done([this] {
    changing_ = false;
    changed_.notify_all();
  });
  Unload(lock, index, reason);
}

void ModelPool::MarkFailed(const ServedModel& model) {
  const std::lock_guard lock(mutex_);
  slots_[IndexOf(model)].failed = true;
}

void ModelPool::UnloadIdle(Clock::duration idle) {
  for (TokenizerSlot& slot : tokenizers_) {
    const std::lock_guard lock(tokenizer_mutex_);
    if (Clock::now() - slot.last_use >= idle) slot.model.reset();
  }
  Lock lock(mutex_);
  for (size_t index = 0; index < slots_.size() && !changing_; ++index) {
    const Slot& slot = slots_[index];
    if (!slot.model || slot.users > 0 || Clock::now() - slot.last_use < idle) continue;
    UnloadAlone(lock, index, "because it was idle");
  }
}

}  // namespace lodger::app::server
