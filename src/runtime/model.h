// An open model and its streams: what the C API's handles stand for. Any thread may make any call.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "base/json.h"
#include "formats/model_files.h"
#include "formats/model_task.h"
#include "runtime/generation.h"

namespace lodger {

class ModelParts;
class PooledRun;

// Guards the lifetime of a model's parts: Close waits for the calls that are using them, and later calls fail.
class Model {
 public:
  Model(const ModelSource& source, const Json& options, bool inherits_vulkan = false);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  // Keeps the parts alive for one call. Throws kClosed if they are gone or going.
  class Call {
   public:
    explicit Call(Model& model);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();
    ModelParts& operator*() const { return *model_.parts_; }
    ModelParts* operator->() const { return model_.parts_.get(); }

   private:
    Model& model_;
  };

  void Close() noexcept;
  void RequireOpen() const;

 private:
  std::mutex mutex_;
  std::condition_variable idle_;
  std::atomic<bool> closed_{false};
  int calls_ = 0;
  std::unique_ptr<ModelParts> parts_;
};

// The reader's end of a generation or a pooled run. It keeps the model alive, which the engine's end must not.
class Stream {
 public:
  Stream(std::shared_ptr<Model> model, Task task, const Json& request);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { Abandon(); }

  // Hands the next event, if one comes in time, to `take`, and tells whether the stream has finished. If there is no
  // memory to hand one over, the stream fails for good, so that no reader goes on with a gap.
  bool Next(int32_t timeout_ms, const std::function<void(const Json&)>& take);
  void TakeValues(const std::function<void(std::span<const float>)>& take);
  void Cancel();
  void Abandon() noexcept;  // as Cancel, but also for a closed model

 private:
  std::shared_ptr<Model> model_;
  std::shared_ptr<Generation> generation_;  // exactly one of these two is set
  std::shared_ptr<PooledRun> pooled_;
  std::atomic<bool> lost_an_event_{false};
};

}  // namespace lodger
