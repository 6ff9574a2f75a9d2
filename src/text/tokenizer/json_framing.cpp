#include "text/tokenizer/json_framing.h"

#include "text/tokenizer/json_pipeline.h"

namespace lodger::tokenizer {
namespace {

int32_t AddedId(const Json& value, int32_t token_count) {
  const int64_t id = value.AsInteger("The post-processor's id");
  if (id < 0 || id >= token_count) {
    Fail(ErrorCode::kInvalidArgument, "The post-processor adds token ", id, ", but there are only ",
         Grouped(token_count), " tokens.");
  }
  return static_cast<int32_t>(id);
}

// Such as "cls": ["[CLS]", 101].
int32_t NamedId(const Json& step, std::string_view key, int32_t token_count) {
  const Json::Array& pair = Required(step, key).AsArray(key);
  if (pair.size() != 2) Fail(ErrorCode::kInvalidArgument, key, " must be a token and its id.");
  return AddedId(pair.back(), token_count);
}

// Gives nothing unless the template has each of `texts` ("A" or "AB") once and in order, and its token type changes
// at most once: from 0 to 1, between the two texts.
std::optional<Framing> ReadTemplate(const Json& step, std::string_view key, std::string_view texts,
                                    int32_t token_count) {
  Framing framing;
  std::string seen;
  for (const Json& item : Required(step, key).AsArray(key)) {
    const Json* token = item.Given("SpecialToken");
    const Json& part = token != nullptr ? *token : Required(item, "Sequence");
    const std::string& name = Required(part, "id").AsString("id");
    const int64_t type = part.Given("type_id") != nullptr ? part.Given("type_id")->AsInteger("type_id") : 0;
    const bool is_between = !seen.empty() && seen.size() < texts.size();
    if (type == 1 && is_between && !framing.first_segment_takes) framing.first_segment_takes = framing.between.size();
    if (type != (framing.first_segment_takes ? 1 : 0)) return std::nullopt;
    if (token == nullptr) {
      seen += name;
      continue;
    }
    std::vector<int32_t>& outside = seen.empty() ? framing.before : framing.after;
    for (const Json& id : Required(Required(Required(step, "special_tokens"), name), "ids").AsArray("ids")) {
      (is_between ? framing.between : outside).push_back(AddedId(id, token_count));
    }
    if (framing.size() > kMaxSteps)
      Fail(ErrorCode::kLimit, "The post-processor adds more than ", kMaxSteps, " tokens.");
  }
  if (seen != texts) return std::nullopt;
  return framing;
}

void ReadFramingStep(const Json& step, int32_t token_count, SpecialTokens& special) {
  const std::string_view type = TypeOf(step);
  if (type == "TemplateProcessing") {
    const std::optional<Framing> single = ReadTemplate(step, "single", "A", token_count);
    if (!single) RefusePart("post-processor", "TemplateProcessing that repeats the text or gives it another type");
    if (single->before.size() > 1)
      RefusePart("post-processor", "TemplateProcessing with several tokens before the text");
    special.single = *single;
    special.pair = step.Given("pair") != nullptr ? ReadTemplate(step, "pair", "AB", token_count) : std::nullopt;
    return;
  }
  if (type != "RobertaProcessing" && type != "BertProcessing") RefusePart("post-processor", type);
  const int32_t start = NamedId(step, "cls", token_count);
  const int32_t separator = NamedId(step, "sep", token_count);
  special.single = {.before = {start}, .after = {separator}};
  special.pair = type == "BertProcessing"
                     ? BertPair(start, separator)
                     : Framing{.before = {start}, .between = {separator, separator}, .after = {separator}};
}

}  // namespace

void ReadFramings(const Json& tokenizer, int32_t token_count, SpecialTokens& special) {
  special.pair = Framing{.first_segment_takes = 0};
  for (const Json* step : StepsOf(tokenizer.Given("post_processor"), "processors")) {
    if (TypeOf(*step) == "ByteLevel") continue;
    if (special.single.size() > 0) RefusePart("post-processor", "Sequence with several steps that add tokens");
    ReadFramingStep(*step, token_count, special);
  }
}

}  // namespace lodger::tokenizer
