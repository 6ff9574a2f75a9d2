#include "runtime/generation.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "runtime/model_text.h"

namespace lodger {
namespace {

// The next turn of a chat repeats this prompt up to the end of its last message, but a template may write the opening
// of the reply differently once that reply is history. The same place serves a prompt that is repeated, since few
// tokens follow it. Where no message ends, the tail is one that a step reads about as fast as a single token.
int32_t LastingPrefix(std::span<const int32_t> prompt, const std::vector<int32_t>& end_tokens) {
  constexpr int32_t kShortTail = 8;
  const auto size = static_cast<int32_t>(prompt.size());
  for (int32_t length = size; length > std::max(0, size - kPageTokens); --length) {
    if (std::ranges::count(end_tokens, prompt[length - 1]) > 0) return std::min(length, size - 1);
  }
  return std::max(0, size - kShortTail);
}

Json ToJson(Candidate logprob) { return Json::Object{{"id", logprob.id}, {"logprob", double{logprob.value}}}; }

Json ToJson(std::span<const Candidate> logprobs, size_t tokens) {
  Json::Array result;
  for (size_t token = 0; token < tokens; ++token) {
    const auto row = logprobs.subspan(token * (logprobs.size() / tokens), logprobs.size() / tokens);
    Json::Array top;
    for (const Candidate& likely : row.subspan(1)) top.push_back(ToJson(likely));
    result.emplace_back(ToJson(row.front())).Set("top", std::move(top));
  }
  return result;
}

Json ToJson(const std::vector<CallDelta>& calls) {
  Json::Array result;
  for (const CallDelta& call : calls) {
    Json& delta = result.emplace_back(Json::Object{{"index", call.index}});
    if (!call.id.empty()) {
      delta.Set("id", call.id);
      delta.Set("name", call.name);
    }
    delta.Set("arguments", call.arguments);
  }
  return result;
}

// A stream may outlive its model, and must not then hold the trie of its vocabulary.
std::optional<Constraint> TakeConstraint(ReplyPlan& plan, const std::vector<int32_t>& end_tokens) {
  if (!plan.grammar) return std::nullopt;
  return Constraint(std::move(plan.grammar), end_tokens);
}

}  // namespace

Generation::Generation(std::vector<int32_t> prompt, const Request& request, ReplyPlan plan, GenerationSetting setting)
    : setting_(std::move(setting)),
      sampling_(request.sampling),
      max_tokens_(request.max_tokens),
      top_logprobs_(request.top_logprobs),
      ignore_eos_(request.ignore_eos),
      parse_(plan.parse),
      prompt_tokens_(static_cast<int32_t>(prompt.size())),
      constraint_(TakeConstraint(plan, setting_.end_tokens)),
      reader_(std::move(plan), request.stop) {
  tokens = std::move(prompt);
  first_output = prompt_tokens_ - 1;
  uses_cache = true;
  best_values = top_logprobs_ ? 0 : BestValuesFor(sampling_, constraint_.has_value());
  if (setting_.speculates) {
    const int32_t room = setting_.context - prompt_tokens_;
    speculates_to = prompt_tokens_ + std::min(room, max_tokens_.value_or(room)) - 1;  // the last token is not read
  }
  checkpoint = LastingPrefix(tokens, setting_.end_tokens);
  if (sampling_.repeat_penalty != 1) {
    for (const int32_t token : tokens) counts_[token] = 0;
  }
  if (max_tokens_ == 0 || (constraint_ && constraint_->MustEnd())) {
    Finish(max_tokens_ == 0 ? Ending::kMaxTokens : Ending::kStop);
    abandoned = true;
  }
}

void Generation::Start(int32_t cached_tokens) {
  const std::lock_guard lock(mutex_);
  if (ending_ != Ending::kNone) return;
  cached_tokens_ = cached_tokens;
  since_start_.emplace();
}

void Generation::Accept(std::span<const float> logits, Sampler& sampler) {
  const double draw = UniformDraw(sampling_.seed, static_cast<int32_t>(tokens.size()));
  const int32_t token = sampler.Sample(logits, sampling_, counts_, draw, constraint_ ? &*constraint_ : nullptr);
  Take(token, top_logprobs_ ? sampler.LogProbabilities(logits, token, *top_logprobs_) : std::span<const Candidate>());
}

bool Generation::AcceptBest(std::span<const Candidate> best, int32_t vocabulary, Sampler& sampler) {
  const double draw = UniformDraw(sampling_.seed, static_cast<int32_t>(tokens.size()));
  const std::optional<int32_t> token =
      sampler.SampleBest(best, vocabulary, sampling_, counts_, draw, constraint_ ? &*constraint_ : nullptr);
  if (token) Take(*token, {});
  return token.has_value();
}

// A guess at an end token gains nothing, since no token follows it.
size_t Generation::CountAllowed(std::span<const int32_t> guesses) {
  if (!ignore_eos_) guesses = {guesses.begin(), std::ranges::find_first_of(guesses, setting_.end_tokens)};
  return constraint_ ? constraint_->CountAllowed(guesses) : guesses.size();
}

// With the reply's own draw, two models that nearly agree mostly sample the same token.
int32_t Generation::Foresee(std::span<const Candidate> best, int32_t position, Sampler& sampler) {
  return sampler.SampleAmong(best, sampling_, counts_, UniformDraw(sampling_.seed, position));
}

void Generation::Take(int32_t token, std::span<const Candidate> logprobs) {
  if (constraint_) constraint_->Advance(token);
  {
    const std::lock_guard lock(mutex_);
    if (ending_ != Ending::kNone) return;
    if (generated_++ == 0) first_token_ms_ = since_start_->elapsed_ms();
    if (const Ending ending = Add(token, logprobs); ending != Ending::kNone) return Finish(ending);
  }
  changed_.notify_all();
  tokens.push_back(token);
  if (HasPenalty(sampling_)) ++counts_[token];
}

Generation::Ending Generation::Add(int32_t token, std::span<const Candidate> logprobs) {
  // A token is never recorded without its log-probabilities, even if memory runs out.
  unread_tokens_.reserve(std::bit_ceil(unread_tokens_.size() + 1));
  unread_logprobs_.insert(unread_logprobs_.end(), logprobs.begin(), logprobs.end());
  unread_tokens_.push_back(token);

  const std::vector<int32_t>& ends = setting_.end_tokens;
  if (!ignore_eos_ && std::find(ends.begin(), ends.end(), token) != ends.end()) return Ending::kStop;
  const Tokenizer& tokenizer = *setting_.tokenizer;
  const bool hidden = parse_ || setting_.shows_markers ? IsHiddenInReply(tokenizer, token) : tokenizer.IsControl(token);
  reader_.Add(token, tokenizer.Piece(token), hidden);
  if (reader_.stop() != nullptr || (constraint_ && constraint_->MustEnd())) return Ending::kStop;
  if (generated_ == max_tokens_) return Ending::kMaxTokens;
  return prompt_tokens_ + generated_ == setting_.context ? Ending::kContextFull : Ending::kNone;
}

void Generation::End(std::optional<Failure> failure) noexcept {
  constraint_.reset();
  const std::lock_guard lock(mutex_);
  if (ending_ != Ending::kNone || !failure) return;
  failure_ = std::move(*failure);
  Finish(Ending::kFailed);
}

void Generation::Cancel() {
  const std::lock_guard lock(mutex_);
  if (ending_ == Ending::kNone) Finish(Ending::kCancelled);
  abandoned = true;
}

void Generation::Finish(Ending ending) noexcept {
  ending_ = ending;
  if (since_start_) end_ms_ = since_start_->elapsed_ms();
  if (generated_ == 0) first_token_ms_ = end_ms_;
  changed_.notify_all();
}

Json Generation::Summary() const {
  const char* reason = "length";
  if (ending_ == Ending::kStop || reader_.stop() != nullptr) reason = reader_.has_calls() ? "tool_calls" : "stop";
  if (ending_ == Ending::kCancelled) reason = "cancelled";
  Json summary = Json::Object{
      {"finish_reason", reason},
      {"context_full", ending_ == Ending::kContextFull && reader_.stop() == nullptr},
      {"prompt_tokens", prompt_tokens_},
      {"cached_tokens", cached_tokens_},
      {"dropped_messages", setting_.dropped_messages},
      {"drafted_tokens", drafted_tokens.load()},
      {"accepted_tokens", accepted_tokens.load()},
      {"device", setting_.device},
      {"seed", sampling_.seed},
      {"timings",
       Json::Object{
           {"load_ms", setting_.load_ms}, {"prompt_ms", first_token_ms_}, {"generate_ms", end_ms_ - first_token_ms_}}},
  };
  if (reader_.stop() != nullptr) summary.Set("stop_sequence", *reader_.stop());
  if (parse_) summary.Set("reasoning_tokens", reader_.reasoning_tokens());
  return summary;
}

StreamEvent Generation::Next(int32_t timeout_ms) {
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return !unread_tokens_.empty() || ending_ != Ending::kNone; };
  if (timeout_ms < 0) {
    changed_.wait(lock, has_news);
  } else if (!changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), has_news)) {
    return {};
  }
  if (ending_read_) return {std::nullopt, true};
  if (ending_ != Ending::kNone) reader_.Finish(/*cut=*/ending_ != Ending::kStop);
  if (ending_ == Ending::kFailed && unread_tokens_.empty() && !reader_.has_ready()) failure_.Throw();

  const bool last = ending_ != Ending::kNone && ending_ != Ending::kFailed;
  const std::vector<int32_t> ids = unread_tokens_;
  const std::vector<Candidate> logprobs = unread_logprobs_;
  Json summary = last ? Summary() : Json(Json::Object());
  if (parse_ && !any_read_) {
    summary.Set("prompt_tokens", prompt_tokens_);
    summary.Set("cached_tokens", cached_tokens_);
  }
  const ReplyParts parts = reader_.TakeReady();
  any_read_ = true;
  unread_tokens_.clear();
  unread_logprobs_.clear();
  ending_read_ = last;
  lock.unlock();

  Json event = Json::Object{{"text", parts.text}, {"tokens", Json::Array(ids.begin(), ids.end())}};
  if (parse_) {
    event.Set("reasoning", parts.reasoning);
    event.Set("tool_calls", ToJson(parts.calls));
  }
  if (top_logprobs_) event.Set("logprobs", ToJson(logprobs, ids.size()));
  for (const auto& [key, value] : summary.AsObject("")) event.Set(key, value);
  return {std::move(event), last};
}

}  // namespace lodger
