// embed and rerank.
#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/output.h"
#include "common/ranking.h"
#include "common/text.h"
#include "os/process.h"

namespace lodger::app {
namespace {

constexpr int32_t kTextsPollMs = 50;
constexpr size_t kShownIndexes = 10;
constexpr size_t kPrintBytes = 1 << 16;

// Blank lines between texts count, so that each line of the output answers the same line of the input.
std::vector<std::string> TextsOf(const Arguments& arguments) {
  HubNameOf(arguments.model);  // a wrong path is reported before any wait for input
  if (!arguments.texts.empty()) return arguments.texts;
  std::vector<std::string> lines = Split(ReadText("-"), '\n');
  while (!lines.empty() && Trimmed(lines.back()).empty()) lines.pop_back();
  if (lines.empty()) throw UsageError("There is no text. Give one or more, or pipe in one on each line.");
  return lines;
}

struct Pooled {
  std::vector<float> values;
  Json last_event;
};

void NoteTruncated(const Json& event) {
  const std::vector<Json> indexes = event["truncated"].Items();
  if (indexes.empty()) return;
  std::vector<std::string> shown;
  for (const Json& index : std::span(indexes).first(std::min(indexes.size(), kShownIndexes))) {
    shown.push_back(index.Dump());
  }
  if (indexes.size() > shown.size()) shown.emplace_back("...");
  const uint64_t limit = event["token_counts"].Items().at(indexes.front().Count()).Count();
  Note(Grouped(indexes.size()) + (indexes.size() == 1 ? " text was" : " texts were") + " cut to " + Grouped(limit) +
       " tokens, at index " + Join(shown, ", "));
}

// The library checks the request and all its texts before it loads any weights.
Pooled RunPooled(const Arguments& arguments, Stream (Model::*start)(std::string_view) const, const JsonObject& request,
                 size_t count) {
  const Model model = OpenModel(arguments, hub::Need::kWeights);
  std::optional<Stream> started;
  try {
    Watch(model, "Loading", [&] { started = WithFlags([&] { return (model.*start)(request.Dump()); }); });
  } catch (const Error& error) {
    if (error.code() == LODGER_ERROR_CONTEXT_FULL) throw Failure(WithFlagNames(error.what()));
    throw;
  }
  const Stream& stream = started.value();  // NOLINT(bugprone-unchecked-optional-access): Watch has set it
  NoteWarnings(BriefDescription(model));

  Pooled result;
  {
    const os::InterruptScope interrupts;
    Progress progress("Reading");
    while (result.last_event["finish_reason"].is_null()) {
      os::ThrowIfInterrupted();
      const std::optional<std::string> event = stream.Next(kTextsPollMs).event;
      if (!event) continue;
      result.last_event = Json::Parse(*event, "An event");
      result.values.reserve(count * result.last_event["dimensions"].Count());
      const std::vector<float> rows = stream.Values();
      result.values.insert(result.values.end(), rows.begin(), rows.end());
      progress.Update(result.last_event["done"].Number() / static_cast<double>(count));
    }
  }
  NoteTruncated(result.last_event);
  return result;
}

// JSON's readers take a number for a double, so there it has the digits that give the same value as one.
void AppendFloats(std::string& out, std::span<const float> values, bool json) {
  std::array<char, 32> digits{};
  char* const end = digits.data() + digits.size();
  for (const float& value : values) {
    if (&value != values.data()) out += json ? ',' : ' ';
    out.append(digits.data(), json ? std::to_chars(digits.data(), end, double{value}).ptr
                                   : std::to_chars(digits.data(), end, value).ptr);
  }
}

// The members that follow the result's own, and the end of the object.
std::string RestOfJson(const Json& last_event) {
  std::string rest;
  for (const char* key : {"token_counts", "prompt_tokens", "truncated", "device", "timings"}) {
    rest += "," + JsonString(key) + ":" + last_event[key].Dump();
  }
  return rest + "}";
}

}  // namespace

void EmbedCommand(const Arguments& arguments) {
  std::vector<std::string> texts = TextsOf(arguments);
  const size_t count = texts.size();
  JsonObject request = arguments.request;
  request.Add("input", JsonStrings(std::move(texts)));
  const Pooled result = RunPooled(arguments, &Model::Embed, request, count);

  const size_t dimensions = result.values.size() / count;
  std::string out = arguments.json ? R"({"embeddings":[)" : "";
  for (size_t index = 0; index < count; ++index) {
    if (arguments.json) out += index > 0 ? ",[" : "[";
    AppendFloats(out, std::span(result.values).subspan(index * dimensions, dimensions), arguments.json);
    out += arguments.json ? ']' : '\n';
    if (out.size() >= kPrintBytes) Print(std::exchange(out, {}));
  }
  if (arguments.json) return PrintJson(out + "]" + RestOfJson(result.last_event));
  Print(out);
}

void RerankCommand(const Arguments& arguments) {
  const std::vector<std::string> texts = TextsOf(arguments);
  JsonObject request = arguments.request;
  request.Add("query", JsonString(arguments.prompt.value_or(""))).Add("documents", JsonStrings(texts));
  const Pooled result = RunPooled(arguments, &Model::Rerank, request, texts.size());

  const std::vector<float>& scores = result.values;
  const std::vector<size_t> order = BestFirst(scores);
  std::string out;
  if (arguments.json) {
    AppendFloats(out, scores, /*json=*/true);
    out += R"(],"order":[)";
    for (const size_t index : order) out += std::to_string(index) + (index == order.back() ? "]" : ",");
    return PrintJson(R"({"scores":[)" + out + RestOfJson(result.last_event));
  }
  for (const size_t index : order) {
    out += Fixed(scores[index], 4) + "\t" + std::to_string(index) + "\t" + OneLine(texts[index], SIZE_MAX) + "\n";
  }
  Print(out);
}

}  // namespace lodger::app
