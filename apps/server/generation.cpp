#include "server/generation.h"

#include <algorithm>
#include <map>

#include "server/fields.h"

namespace lodger::app::server {
namespace {

// How soon a client that has left is noticed, and the longest that one choice's tokens wait for another's.
constexpr int32_t kPollMs = 20;
constexpr double kImpossible = -9999;  // OpenAI's stand-in for minus infinity

Json ParseEvent(const std::string& event) { return Json::Parse(event, "An event"); }

// The library's complaint, in the client's words.
[[noreturn]] void RethrowFor(const Order& order) {
  const ApiError error = CurrentError();
  std::string message = error.what();
  for (const auto& [ours, theirs] : order.names) {
    const size_t at = message.find(Quoted(ours));
    if (at < message.find(", not ")) message.replace(at, Quoted(ours).size(), Quoted(theirs));
  }
  throw ApiError(error.status, message, error.param, error.code);
}

class Replies {
 public:
  Replies(std::shared_ptr<Call> call, const Order& order, std::unique_ptr<Writer> writer)
      : call_(std::move(call)), writer_(std::move(writer)), per_prompt_(order.choices), ignore_eos_(order.ignore_eos) {
    for (size_t index = 0; index < std::max<size_t>(order.prompts.size(), 1) * order.choices; ++index) {
      JsonObject request = order.request;
      if (!order.prompts.empty()) request.Add("prompt", order.prompts[index / order.choices]);
      if (order.seed) {
        const uint64_t seed = static_cast<uint64_t>(*order.seed) + index % order.choices;
        request.Add("seed", std::to_string(static_cast<int64_t>(seed)));
      }
      const Model& model = call_->model();
      call_->Check();
      try {
        choices_.push_back({model.Generate(request.Dump())});
      } catch (const Error&) {
        RethrowFor(order);
      }
    }
    running_ = choices_.size();
  }

  bool done() const { return running_ == 0; }

  // Waits for news of any choice, and gives what the writer makes of it.
  std::string Next() {
    std::string out;
    bool news = false;
    for (int32_t wait_ms = 0; !news; wait_ms = kPollMs) {
      call_->Check();
      for (size_t index = 0; index < choices_.size(); ++index) {
        if (choices_[index].tally.finished()) continue;
        const std::optional<std::string> event = choices_[index].stream.Next(std::exchange(wait_ms, 0)).event;
        if (event) out += writer_->Add(Read(index, ParseEvent(*event)));
        news = news || event;
      }
    }
    if (!std::exchange(begun_, true)) call_->Count(Metric::kFirstTokenSeconds, call_->seconds());
    return out;
  }

  std::string Finish() {
    Tally total;
    for (size_t index = 0; index < choices_.size(); ++index) {
      const Tally& tally = choices_[index].tally;
      total.generated_tokens += tally.generated_tokens;
      total.reasoning_tokens += tally.reasoning_tokens;
      if (index % per_prompt_ != 0) continue;
      total.prompt_tokens += tally.prompt_tokens;
      total.cached_tokens += tally.cached_tokens;
    }
    call_->Count(Metric::kPromptTokens, static_cast<double>(total.prompt_tokens));
    call_->Count(Metric::kCachedTokens, static_cast<double>(total.cached_tokens));
    return writer_->Finish(total);
  }

  void SendAll(std::string out, const Response::Send& send) {
    int status = 200;
    try {
      for (; !done(); out = Next()) {
        if (!send(out)) return End(kClientLeft);
      }
      out += Finish();
    } catch (const std::exception&) {
      const ApiError error = call_->Fail();
      status = error.status;
      out = writer_->Fail(error);
    }
    End(status);
    send(out);
  }

 private:
  struct Choice {
    Stream stream;
    Tally tally;
  };

  void End(int status) {
    choices_.clear();
    call_->End(status);
  }

  Delta Read(size_t index, const Json& event) {
    Tally& tally = choices_[index].tally;
    const size_t tokens = event["tokens"].Items().size();
    tally.generated_tokens += tokens;
    call_->Count(Metric::kGeneratedTokens, static_cast<double>(tokens));
    tally.prompt_tokens = std::max(tally.prompt_tokens, event["prompt_tokens"].Count());
    tally.cached_tokens = std::max(tally.cached_tokens, event["cached_tokens"].Count());
    tally.finish_reason = event["finish_reason"].Text();
    std::vector<Json> logprobs = event["logprobs"].Items();
    if (tally.finished()) {
      --running_;
      if (event["stop_sequence"].is_string()) tally.stop_sequence = event["stop_sequence"].Text();
      tally.context_full = event["context_full"].Flag();
      tally.reasoning_tokens = event["reasoning_tokens"].Count();
      tally.dropped_messages = event["dropped_messages"].Count();
      tally.drafted_tokens = event["drafted_tokens"].Count();
      tally.accepted_tokens = event["accepted_tokens"].Count();
      tally.prompt_ms = event["timings"]["prompt_ms"].Number();
      tally.generate_ms = event["timings"]["generate_ms"].Number();
      if (!logprobs.empty() && EndsReply(logprobs.back()["id"])) logprobs.pop_back();  // as OpenAI leaves it out
    }

    Delta delta{index, event["reasoning"].Text(), event["text"].Text(), {}, {}, tally};
    for (const Json& call : event["tool_calls"].Items()) {
      delta.calls.push_back({call["index"].Count(), call["id"].Text(), call["name"].Text(), call["arguments"].Text()});
    }
    for (const Json& token : logprobs) {
      delta.logprobs.push_back({LikelihoodOf(token), {}});
      for (const Json& other : token["top"].Items()) delta.logprobs.back().top.push_back(LikelihoodOf(other));
    }
    return delta;
  }

  bool EndsReply(const Json& id) const {
    const std::vector<Json> ends = call_->served().description["end_tokens"].Items();
    return !ignore_eos_ &&
           std::any_of(ends.begin(), ends.end(), [&](const Json& end) { return end.Count() == id.Count(); });
  }

  Likelihood LikelihoodOf(const Json& token) {
    const auto id = static_cast<int32_t>(token["id"].Count());
    const auto [piece, is_new] = pieces_.try_emplace(id);
    if (is_new) {
      // A tokenizer may drop a text's first space, so the token is spelt after a copy of itself.
      const Model& model = call_->model();
      const size_t first = model.Detokenize({id}, LODGER_TOKENS_SPECIAL).size();
      piece->second = model.Detokenize({id, id}, LODGER_TOKENS_SPECIAL).substr(first);
    }
    return {piece->second, token["logprob"].is_null() ? kImpossible : token["logprob"].Number()};
  }

  std::shared_ptr<Call> call_;
  std::unique_ptr<Writer> writer_;
  size_t per_prompt_;
  bool ignore_eos_;
  std::vector<Choice> choices_;  // destroying one stops its work
  size_t running_ = 0;
  bool begun_ = false;
  std::map<int32_t, std::string> pieces_;
};

}  // namespace

Response Generate(const std::shared_ptr<Call>& call, const Order& order, std::unique_ptr<Writer> writer) {
  const auto replies = std::make_shared<Replies>(call, order, std::move(writer));
  if (!order.stream) {
    while (!replies->done()) replies->Next();
    return {.body = replies->Finish()};
  }
  return {.content_type = "text/event-stream; charset=utf-8",
          .stream = [replies, first = replies->Next()](const Response::Send& send) { replies->SendAll(first, send); },
          .headers = {{"X-Accel-Buffering", "no"}}};
}

uint64_t CountPromptTokens(Call& call, const Order& order) {
  const Model& model = call.model();
  const std::string request = JsonObject(order.request).Add("max_tokens", "0").Dump();
  try {
    return ParseEvent(model.Generate(request).Next().event.value())["prompt_tokens"].Count();
  } catch (const Error& error) {
    if (error.code() != LODGER_ERROR_CONTEXT_FULL) RethrowFor(order);
  }
  // This way, a control token that a message spells out counts as one token.
  return model.Tokenize(model.RenderPrompt(request), LODGER_TOKENS_SPECIAL | LODGER_TOKENS_ADD_BOS).size();
}

}  // namespace lodger::app::server
