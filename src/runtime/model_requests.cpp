// The calls of ModelParts that turn a request into tokens and hand those to the engine.

#include <algorithm>

#include "base/checked.h"
#include "platform/system.h"
#include "runtime/landmarks.h"
#include "runtime/model_parts.h"
#include "runtime/model_text.h"

namespace lodger {
namespace {

// Small enough for every JSON reader to keep it exactly.
int64_t FreshSeed() { return static_cast<int64_t>(RandomSeed() >> 11); }

}  // namespace

std::string ModelParts::Detokenize(std::span<const int32_t> ids, bool special) {
  int32_t id_count = tokenizer().size();
  // A model may have more logits than its tokenizer has tokens, and so generate such ids.
  if (ready() != nullptr) id_count = std::max(id_count, blueprint().plan.vocabulary);
  return lodger::Detokenize(tokenizer(), ids, special, id_count);
}

ReadyPrompt ModelParts::PromptOf(const Json& body, const Request& request) {
  const int32_t vocabulary = blueprint().plan.vocabulary;
  const int32_t context = blueprint().plan.options.context;
  ReadyPrompt prompt;
  if (request.prompt != nullptr && request.prompt->is_array()) {
    for (const Json& item : request.prompt->AsArray("")) {
      const int64_t id = item.AsInteger("Each item of \"prompt\"");
      CheckTokenId(id, vocabulary, "\"prompt\"");
      prompt.ids.push_back(static_cast<int32_t>(id));
    }
    return prompt;
  }
  const auto render = [&](const Json& chat) {
    ReadyPrompt rendered{.chat = RenderChat(chat_template(), chat, request.reply, UnusedInput::kRefuse)};
    if (!request.drops_oldest) RefuseFarTooLong(tokenizer(), rendered.chat.text.text, context, "The prompt");
    rendered.ids = tokenizer().Encode(rendered.chat.text.text, rendered.chat.text.trusted);
    AddBos(tokenizer(), rendered.ids);
    return rendered;
  };
  if (request.prompt != nullptr) {
    RefuseFarTooLong(tokenizer(), request.prompt->AsString(""), context, "The prompt");
    prompt.ids = Tokenize(tokenizer(), request.prompt->AsString(""), /*special=*/true);
    AddBos(tokenizer(), prompt.ids);
  } else if (request.drops_oldest) {
    prompt = DropOldest(body, {blueprint().state_budget.longest(), request.max_tokens}, tokenizer(), render);
  } else {
    prompt = render(body);
  }
  RequireKnownTokens(tokenizer(), prompt.ids, vocabulary, "The prompt");
  return prompt;
}

// The first end token may come too early or too late for that: there may be several instructions, and some templates
// join them to the first question.
void ModelParts::MarkWhatCutsKeep(const Json& body, const Request& request, Job& job) {
  const Plan& plan = blueprint().plan;
  if (!plan.Keeps(StateKind::kWindow) && !plan.Keeps(StateKind::kRecurrent)) return;
  try {
    MarkOpening(CommonPrefix(job.tokens, PromptOf(WithNoRealTurn(body), request).ids), job);
  } catch (const Error&) {
    // The template has taken the real chat, and need not take this one.
  }
}

std::shared_ptr<Generation> ModelParts::Generate(const Json& body) {
  const Request request = ParseRequest(body, SamplingDefaults::Of(generation_config()), FreshSeed());
  blueprint().RequireTask(Task::kGenerate, "generate");
  const Plan& plan = blueprint().plan;
  for (const auto& [id, bias] : request.sampling.logit_bias) CheckTokenId(id, plan.vocabulary, "\"logit_bias\"");
  auto [prompt, chat, dropped_messages] = PromptOf(body, request);
  if (prompt.empty()) Fail(ErrorCode::kInvalidArgument, "The prompt is empty, so there is nothing to continue.");
  if (prompt.size() >= static_cast<size_t>(plan.options.context)) {
    Fail(ErrorCode::kContextFull, "The prompt has ", Grouped(prompt.size()), " tokens",
         request.drops_oldest ? " in its system prompt and last turn alone" : "", ", but the context holds ",
         Grouped(plan.options.context), ", the reply included. Shorten the prompt, or raise the context.");
  }
  const StateBudget& budget = blueprint().state_budget;
  budget.RequireRoomFor(prompt.size() + 1, "The prompt");
  const std::vector<int32_t> end_tokens = EndTokensOf(generation_config(), tokenizer());
  GenerationSetting setting{&tokenizer(), end_tokens, budget.longest()};
  ReplyPlan reply = request.reply.parse
                        ? PlanReply(request, {prompt, chat.template_source, chat.format}, reply_vocabulary())
                        : PlanPlainReply(request, prompt, tokenizer());
  setting.speculates = options_.speculates;
  setting.dropped_messages = dropped_messages;
  setting.shows_markers = blueprint().checkpoint.architecture != "llama";  // programs count on there being none
  const AdapterUse adapter = ChooseAdapter(body).use;
  Loaded& running = loaded();
  setting.load_ms = running.load_ms;
  setting.device = running.placement.DeviceName();
  auto generation = std::make_shared<Generation>(std::move(prompt), request, std::move(reply), std::move(setting));
  generation->adapter = adapter;
  MarkLandmarks(body, end_tokens, *generation);
  if (request.drops_oldest) MarkWhatCutsKeep(body, request, *generation);
  running.engine.Submit(generation);
  return generation;
}

std::shared_ptr<PooledRun> ModelParts::Pool(Task task, const Json& request) {
  const Blueprint& design = blueprint();
  design.RequireTask(task, NameOf(task));
  const Plan& plan = design.plan;
  const PooledTexts::Setting reading{design.task, tokenizer(), plan.options.context, plan.vocabulary, progress_};
  const Stopwatch watch;
  PooledTexts texts(request, reading);
  for (size_t i = 0; i < texts.size() && design.state_budget.longest() < plan.options.context; ++i) {
    design.state_budget.RequireRoomFor(texts.TokenCount(i), Concat("The text at index ", i));
  }
  PooledRun::Setting setting{.pooling = design.task.pooling,
                             .dimensions = plan.output_size(),
                             .batch_tokens = plan.options.max_tokens,
                             .tokenize_ms = watch.elapsed_ms()};
  setting.adapter = ChooseAdapter(request).use;
  Loaded& running = loaded();
  setting.engine = &running.engine;
  setting.load_ms = running.load_ms;
  setting.device = running.placement.DeviceName();
  auto run = std::make_shared<PooledRun>(std::move(texts), std::move(setting));
  run->Start();
  return run;
}

void ModelParts::ComputeLogits(std::span<const int32_t> tokens, uint64_t first,
                               const std::function<float*(size_t)>& allocate) {
  if (first >= tokens.size()) {
    Fail(ErrorCode::kInvalidArgument, "There are ", Grouped(tokens.size()), " tokens, so none has the index ", first,
         " to give logits for.");
  }
  blueprint().RequireTask(Task::kGenerate, "give logits");
  const Plan& plan = blueprint().plan;
  if (tokens.size() > static_cast<size_t>(plan.options.context)) {
    Fail(ErrorCode::kContextFull, "There are ", Grouped(tokens.size()), " tokens, but the context holds ",
         Grouped(plan.options.context), ". Give fewer tokens, or raise the context.");
  }
  for (const int32_t id : tokens) CheckTokenId(id, plan.vocabulary, "The tokens");
  const size_t floats = CheckedMultiply<size_t>(tokens.size() - first, plan.vocabulary, "The array of logits");
  const std::span<float> rows(allocate(floats), floats);
  const AdapterUse adapter = ChooseAdapter(Json::Object()).use;
  loaded().engine.ComputeLogits(tokens, static_cast<int32_t>(first), rows, adapter);
}

}  // namespace lodger
