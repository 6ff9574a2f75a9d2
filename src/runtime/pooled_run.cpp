#include "runtime/pooled_run.h"

#include <algorithm>
#include <cmath>

namespace lodger {
namespace {

// Enough for the engine to fill each batch from texts of mixed lengths.
constexpr size_t kWindowBatches = 4;
constexpr size_t kMaxWindowTexts = 1024;

}  // namespace

// Every sum is in double precision and in order, so a result depends on nothing but the text's own rows.
class PooledRun::TextJob final : public Job {
 public:
  TextJob(FramedText text, Pooling pooling, std::weak_ptr<PooledRun> run) : run_(std::move(run)) {
    tokens = std::move(text.ids);
    second_segment = static_cast<int32_t>(text.second_segment);
    only_first = pooling == Pooling::kFirst;
    if (pooling == Pooling::kLast) first_output = static_cast<int32_t>(tokens.size()) - 1;
  }

  void Accept(std::span<const float> output, Sampler& /*sampler*/) override {
    sums_.resize(output.size());
    for (size_t i = 0; i < output.size(); ++i) sums_[i] += output[i];
    ++rows_;
  }

  void End(std::optional<Failure> failure) noexcept override {
    if (const std::shared_ptr<PooledRun> run = run_.lock()) run->Collect(*this, std::move(failure));
  }

  void AppendResult(bool normalize, std::vector<float>& out) const {
    double squares = 0;
    for (const double sum : sums_) squares += sum * sum;
    if (!std::isfinite(squares)) {
      Fail(ErrorCode::kBadModel,
           "The model computed values that are NaN or infinite. Its weights may be damaged; download it again.");
    }
    const double divisor = normalize && squares > 0 ? std::sqrt(squares) : rows_;
    const size_t start = out.size();
    out.resize(start + sums_.size());
    for (size_t i = 0; i < sums_.size(); ++i) out[start + i] = static_cast<float>(sums_[i] / divisor);
  }

  bool ended = false;  // under the run's lock

 private:
  std::weak_ptr<PooledRun> run_;
  std::vector<double> sums_;
  int32_t rows_ = 0;
};

void PooledRun::Start() {
  const std::lock_guard lock(mutex_);
  Advance();
}

void PooledRun::Collect(TextJob& job, std::optional<Failure> failure) noexcept {
  const std::lock_guard lock(mutex_);
  if (ending_ != Ending::kNone) return;
  job.ended = true;
  try {
    if (!failure) Advance();
  } catch (...) {
    failure = Failure::Current();
  }
  if (!failure) return;
  failure_ = std::move(*failure);
  Finish(Ending::kFailed);
}

// Jobs may end in any order, but their results leave in the request's.
void PooledRun::Advance() {
  const size_t before = done_;
  for (; !window_.empty() && window_.front()->ended; window_.pop_front()) {
    window_.front()->AppendResult(texts_.normalize(), unread_);
    window_tokens_ -= texts_.TokenCount(done_++);
  }
  if (done_ == texts_.size()) return Finish(Ending::kDone);
  if (done_ != before) changed_.notify_all();

  std::vector<std::shared_ptr<Job>> fresh;
  while (done_ + window_.size() < texts_.size() && window_.size() < kMaxWindowTexts &&
         window_tokens_ < kWindowBatches * setting_.batch_tokens) {
    const size_t index = done_ + window_.size();
    window_.push_back(std::make_shared<TextJob>(texts_.Framed(index), setting_.pooling, weak_from_this()));
    window_.back()->adapter = setting_.adapter;
    window_tokens_ += texts_.TokenCount(index);
    fresh.push_back(window_.back());
  }
  if (!fresh.empty()) setting_.engine->Submit(fresh);
}

void PooledRun::Finish(Ending ending) noexcept {
  ending_ = ending;
  end_ms_ = since_start_.elapsed_ms();
  for (const std::shared_ptr<TextJob>& job : window_) job->abandoned = true;
  window_.clear();
  changed_.notify_all();
}

void PooledRun::Cancel() {
  const std::lock_guard lock(mutex_);
  if (ending_ == Ending::kNone) Finish(Ending::kCancelled);
}

Json PooledRun::Event(bool last) const {
  Json event = Json::Object{{"done", done_}, {"dimensions", setting_.dimensions}};
  if (!last) return event;
  Json::Array counts;
  Json::Array truncated;
  size_t total = 0;
  for (size_t index = 0; index < done_; ++index) {
    counts.emplace_back(texts_.TokenCount(index));
    total += texts_.TokenCount(index);
    if (texts_.IsTruncated(index)) truncated.emplace_back(index);
  }
  event.Set("finish_reason", ending_ == Ending::kDone ? "stop" : "cancelled");
  event.Set("token_counts", std::move(counts));
  event.Set("prompt_tokens", total);
  event.Set("truncated", std::move(truncated));
  event.Set("device", setting_.device);
  event.Set("timings", Json::Object{{"load_ms", setting_.load_ms}, {"compute_ms", setting_.tokenize_ms + end_ms_}});
  return event;
}

StreamEvent PooledRun::Next(int32_t timeout_ms) {
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return reported_ != done_ || ending_ != Ending::kNone; };
  if (timeout_ms < 0) changed_.wait(lock, has_news);
  if (!changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), has_news)) return {};
  if (ending_read_) return {std::nullopt, true};
  if (ending_ == Ending::kFailed && reported_ == done_) failure_.Throw();
  const bool last = ending_ == Ending::kDone || ending_ == Ending::kCancelled;
  Json event = Event(last);
  reported_ = done_;
  ending_read_ = last;
  return {std::move(event), last};
}

void PooledRun::TakeValues(const std::function<void(std::span<const float>)>& take) {
  const std::lock_guard lock(mutex_);
  take(unread_);
  unread_ = std::vector<float>();
}

}  // namespace lodger
