#include "runtime/saved_state.h"

#include <array>

namespace lodger {
namespace {

const Json& SavedMember(const Json& object, std::string_view key) {
  const Json* value = object.Find(key);
  if (value == nullptr) Fail(ErrorCode::kInvalidArgument, "The state has no ", key, ".");
  return *value;
}

int32_t SavedNumber(const Json& value, int32_t most = INT32_MAX) {
  const int64_t number = value.AsInteger("A number of the state");
  if (number < 0 || number > most) Fail(ErrorCode::kInvalidArgument, "The state cannot have the number ", number, ".");
  return static_cast<int32_t>(number);
}

std::vector<int32_t> SavedNumbers(const Json& state, std::string_view key) {
  std::vector<int32_t> numbers;
  for (const Json& item : SavedMember(state, key).AsArray(key)) numbers.push_back(SavedNumber(item));
  return numbers;
}

}  // namespace

Json ToSavedState(const SequenceOutline& outline) {
  Json::Array checkpoints;
  for (const auto& [position, landmark] : outline.checkpoints) {
    checkpoints.emplace_back(Json::Object{{"position", position}, {"landmark", static_cast<int>(landmark)}});
  }
  return Json::Object{{"tokens", Json::Array(outline.tokens.begin(), outline.tokens.end())},
                      {"long", outline.is_long},
                      {"window_pages", Json::Array(outline.window_pages.begin(), outline.window_pages.end())},
                      {"checkpoints", std::move(checkpoints)}};
}

SequenceOutline OutlineOfSavedState(const Json& state) {
  SequenceOutline outline = {SavedNumbers(state, "tokens"), SavedMember(state, "long").AsBool("long"),
                             SavedNumbers(state, "window_pages")};
  for (const Json& mark : SavedMember(state, "checkpoints").AsArray("checkpoints")) {
    const int32_t landmark = SavedNumber(SavedMember(mark, "landmark"), static_cast<int32_t>(Landmark::kOpening));
    outline.checkpoints.emplace_back(SavedNumber(SavedMember(mark, "position")), static_cast<Landmark>(landmark));
  }
  return outline;
}

std::string SavedText(const Json* state, std::string_view key) {
  const Json* value = state != nullptr ? state->Find(key) : nullptr;
  return value != nullptr && value->is_string() ? value->AsString("") : "";
}

std::optional<std::string> FirstDifference(const Json& maker, const Json& state) {
  for (const auto& [key, value] : maker.AsObject("")) {
    if (value.AsString("").empty() || value.AsString("") != SavedText(&state, key)) return key;
  }
  return std::nullopt;
}

Json RestoreReport(const ConversationReader& file, size_t restored_tokens, std::string_view reason) {
  constexpr auto kCauses = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"release", "was saved by another release of Lodger"},
      {"model", "was saved with another model"},
      {"quant", "was saved with another quantisation"},
      {"kv", "was saved with another type of keys and values"},
      {"lora", "was saved with another choice of adapter"},
      {"device", "was saved on another device"},
      {"context", "was saved with another context"},
      {"memory", "has more state than the running replies leave room for"},
  });
  std::string_view cause = "was saved without its state";
  for (const auto& [key, words] : kCauses) {
    if (key == reason) cause = words;
  }
  const bool rebuilt = !reason.empty() && !file.messages().AsArray("").empty();
  const std::string notice = Concat("The conversation ", cause, ", so the next reply first rereads its messages.");
  return Json::Object{{"messages", file.messages()},
                      {"restored_tokens", restored_tokens},
                      {"rebuild_reason", rebuilt ? Json(reason) : Json()},
                      {"notice", rebuilt ? Json(notice) : Json()}};
}

}  // namespace lodger
