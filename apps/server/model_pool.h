// The models being served: loaded when asked for, and unloaded when idle or when another needs the memory.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/json.h"
#include "lodger/lodger.hpp"
#include "server/http.h"
#include "server/metrics.h"

namespace lodger::app::server {

struct ServedModel {
  std::string id;
  std::vector<std::string> aliases;
  std::string path;
  std::string options;                       // for loading
  bool drop_oldest = false;                  // for a chat that has no "on_full"
  std::optional<std::string> chat_template;  // in place of the model's own

  // These come from Describe.
  Json description;
  std::string task;
  bool has_think_switch = false;
  std::vector<std::string> adapters;

  // Reads the model's files, but no weights. Throws Failure if it cannot run.
  void Describe();
  // Makes `request` a chat with these messages, which are JSON.
  void AddMessages(const std::string& messages, JsonObject& request) const;
  // Clients that can choose only a model name an adapter as MODEL:NAME.
  std::string IdWith(const std::string& adapter) const { return id + ":" + adapter; }
  std::optional<std::string> AdapterIn(std::string_view model_name) const;
};

class ModelPool {
 public:
  // The model stays loaded while this lives.
  using Lease = std::shared_ptr<const Model>;

  // `memory_bytes` is for all loaded models together; by default, what the system had to spare at the start.
  ModelPool(std::vector<ServedModel> models, std::optional<uint64_t> memory_bytes, Metrics& metrics);

  const std::vector<ServedModel>& models() const { return models_; }
  // With no name, the first that has the task. An empty task is any. Throws ApiError.
  const ServedModel& Find(const std::optional<std::string>& name, std::string_view task) const;
  bool IsLoaded(const ServedModel& model) const;

  // Waits for the model, and calls `check` meanwhile, which throws to give up. `load` makes an open model ready.
  Lease Acquire(const ServedModel& model, const std::function<void()>& check,
                const std::function<void(const Model&)>& load);
  // The model with its tokenizer and no weights, which takes no other model's place.
  Lease AcquireTokenizer(const ServedModel& model);
  // For the holder of a lease: the model's device has failed, so the next request loads it anew.
  void MarkFailed(const ServedModel& model);
  void UnloadIdle(Clock::duration idle);
  // Copies what each model is doing into the metrics.
  void ReportActivity() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Slot {
    std::unique_ptr<Model> model;  // if it is loaded
    size_t users = 0;              // those waiting for the load too, so that it is not unloaded before they have run
    bool leaving = false;          // takes no new users
    bool failed = false;           // nor does it then
    Clock::time_point last_use;

    Json Activity() const;
  };

  struct TokenizerSlot {
    Lease model;
    Clock::time_point last_use;
  };

  size_t IndexOf(const ServedModel& model) const { return &model - models_.data(); }
  void WaitUntil(Lock& lock, const std::function<void()>& check, const std::function<bool()>& ready);
  std::optional<size_t> InTheWayOf(size_t index) const;
  void Load(Lock& lock, size_t index, const std::function<void()>& check,
            const std::function<void(const Model&)>& load);
  void Unload(Lock& lock, size_t index, const std::string& reason);
  void UnloadAlone(Lock& lock, size_t index, const std::string& reason);

  const std::vector<ServedModel> models_;
  uint64_t memory_bytes_;
  Metrics& metrics_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Slot> slots_;
  bool changing_ = false;  // one thread at a time loads or unloads

  std::mutex tokenizer_mutex_;
  std::vector<TokenizerSlot> tokenizers_;
};

}  // namespace lodger::app::server
