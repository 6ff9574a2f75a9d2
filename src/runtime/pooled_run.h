// The vectors or scores of many texts in the making. The engine's thread adds them, and any thread reads them.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/engine.h"
#include "runtime/generation.h"
#include "runtime/pooled_texts.h"
#include "runtime/stopwatch.h"

namespace lodger {

// Only a few batches' worth of texts are in the engine at a time. That bounds the memory in use, and lets other
// callers' texts in between.
class PooledRun final : public std::enable_shared_from_this<PooledRun> {
 public:
  struct Setting {
    Engine* engine = nullptr;  // after Start, used only on its own thread
    Pooling pooling = Pooling::kMean;
    int32_t dimensions = 0;
    int32_t batch_tokens = 0;
    std::string device;
    double load_ms = 0;
    double tokenize_ms = 0;
    AdapterUse adapter;
  };

  PooledRun(PooledTexts texts, Setting setting) : texts_(std::move(texts)), setting_(std::move(setting)) {}

  void Start();
  // As a generation's. An event says how many texts are done.
  StreamEvent Next(int32_t timeout_ms);
  // Hands over the rows that have been finished since the last call. If `take` throws, they stay.
  void TakeValues(const std::function<void(std::span<const float>)>& take);
  void Cancel();

 private:
  class TextJob;
  enum class Ending : uint8_t { kNone, kDone, kCancelled, kFailed };

  void Collect(TextJob& job, std::optional<Failure> failure) noexcept;
  // These need the lock.
  void Advance();
  void Finish(Ending ending) noexcept;
  Json Event(bool last) const;

  const PooledTexts texts_;
  const Setting setting_;
  const Stopwatch since_start_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<TextJob>> window_;  // the texts from `done_` on that the engine has been given
  size_t window_tokens_ = 0;
  size_t done_ = 0;
  size_t reported_ = 0;
  std::vector<float> unread_;
  double end_ms_ = 0;
  Ending ending_ = Ending::kNone;
  Failure failure_;
  bool ending_read_ = false;
};

}  // namespace lodger
