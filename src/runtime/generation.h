// A reply in the making. The engine's thread adds tokens, and any thread reads them as events.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "chat/reply_reader.h"
#include "chat/request.h"
#include "runtime/engine.h"
#include "runtime/stopwatch.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger {

// What a generation needs to know of its model.
struct GenerationSetting {
  const Tokenizer* tokenizer = nullptr;  // used only on the engine's thread, which ends before it does
  std::vector<int32_t> end_tokens;
  int32_t context = 0;
  std::string device;
  double load_ms = 0;
  bool shows_markers = true;  // in a reply that is not parsed; see IsHiddenInReply
  size_t dropped_messages = 0;
  bool speculates = false;
};

struct StreamEvent {
  std::optional<Json> event;
  bool finished = false;
};

class Generation final : public Job {
 public:
  // The prompt is not empty, and shorter than the context.
  Generation(std::vector<int32_t> prompt, const Request& request, ReplyPlan plan, GenerationSetting setting);

  // Gives all that has come since the last event, waiting for as long as it takes if `timeout_ms` is negative. After
  // a failure, gives what came before it and then throws.
  StreamEvent Next(int32_t timeout_ms);
  // Ends the reply here and now; the engine drops the job when it next looks.
  void Cancel();

  void Start(int32_t cached_tokens) override;
  void Accept(std::span<const float> logits, Sampler& sampler) override;
  bool AcceptBest(std::span<const Candidate> best, int32_t vocabulary, Sampler& sampler) override;
  void End(std::optional<Failure> failure) noexcept override;
  size_t CountAllowed(std::span<const int32_t> guesses) override;
  std::vector<int32_t> Forced() override { return constraint_ ? constraint_->Forced() : std::vector<int32_t>(); }
  int32_t Foresee(std::span<const Candidate> best, int32_t position, Sampler& sampler) override;

 private:
  enum class Ending : uint8_t { kNone, kStop, kMaxTokens, kContextFull, kCancelled, kFailed };

  void Take(int32_t token, std::span<const Candidate> logprobs);
  Ending Add(int32_t token, std::span<const Candidate> logprobs);
  void Finish(Ending ending) noexcept;
  Json Summary() const;

  const GenerationSetting setting_;
  const SamplingOptions sampling_;
  const std::optional<int32_t> max_tokens_;
  const std::optional<int32_t> top_logprobs_;
  const bool ignore_eos_;
  const bool parse_;
  const int32_t prompt_tokens_;
  TokenCounts counts_;                    // empty if no penalty applies
  std::optional<Constraint> constraint_;  // only the engine's thread uses it

  std::mutex mutex_;
  std::condition_variable changed_;
  ReplyReader reader_;
  std::vector<int32_t> unread_tokens_;
  std::vector<Candidate> unread_logprobs_;  // for each token, its own and then the likeliest
  int32_t generated_ = 0;
  int32_t cached_tokens_ = 0;
  std::optional<Stopwatch> since_start_;
  double first_token_ms_ = 0;
  double end_ms_ = 0;
  Ending ending_ = Ending::kNone;
  Failure failure_;
  bool any_read_ = false;
  bool ending_read_ = false;
};

}  // namespace lodger
