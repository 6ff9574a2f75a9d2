#include <map>

#include "cli/commands.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "cli/sections.h"
#include "common/output.h"
#include "common/text.h"

namespace lodger::app {
namespace {

void PrintDeviceUse(const Json& result) {
  const Json counts = result["generate_counts"];
  if (counts.is_null()) return;
  const auto figure = [&](const char* key) { return Fixed(counts[key].Number(), 1); };
  Rows rows = {{"Submissions", figure("submissions")},
               {"Dispatches", figure("dispatches"), figure("dispatches_per_layer") + " a layer"},
               {"Allocations", figure("allocations")},
               {"Bytes read back", figure("bytes_read_back")}};
  if (const Json share = result["generate_bandwidth_share"]; !share.is_null()) {
    rows.push_back({"Memory bandwidth", Fixed(100 * share.Number(), 1) + "%"});
  }
  PrintSection("On the GPU, for each step of generation", rows, "lr");
}

void PrintSteps(const Json& steps) {
  std::map<std::string, double> totals;
  for (const Json& step : steps.Items()) {
    for (const char* key : {"prompt_ms", "generate_ms"}) totals[key] += step[key].Number();
  }
  Rows rows = {{"STEP", "PROMPT ms", "", "GENERATION ms", ""}};
  for (const Json& step : steps.Items()) {
    auto& row = rows.emplace_back(1, Shown(step["step"]));
    for (const char* key : {"prompt_ms", "generate_ms"}) {
      const bool timed = totals[key] > 0;
      row.push_back(timed ? Fixed(step[key].Number(), 3) : "-");
      row.push_back(timed ? Fixed(100 * step[key].Number() / totals[key], 1) + "%" : "");
    }
  }
  PrintSection("Time for the whole prompt, and for one step of generation", rows, "lrrrr");
}

}  // namespace

void BenchCommand(const Arguments& arguments) {
  const Model model = OpenModel(arguments, hub::Need::kWeights);
  Load(model);
  std::string text;
  Watch(model, "Measuring", [&] { text = WithFlags([&] { return model.Bench(arguments.request.Dump()); }); });
  if (arguments.json) return PrintJson(text);

  const Json result = Json::Parse(text, "The benchmark's result");
  const auto count = [&](const char* key) { return Grouped(result[key].Count()); };
  Rows rows;
  if (const Json speed = result["prompt_tokens_per_second"]; !speed.is_null()) {
    rows.push_back({"Prompt", count("prompt") + " tokens", Fixed(speed.Number(), 1) + " tokens/s"});
  }
  if (const Json speed = result["generate_tokens_per_second"]; !speed.is_null()) {
    const std::string sequences = result["parallel"].Count() > 1 ? count("parallel") + " x " : "";
    rows.push_back({"Generation", sequences + count("generate") + " tokens", Fixed(speed.Number(), 1) + " tokens/s",
                    Fixed(result["generate_gigabytes_per_second"].Number(), 1) + " GB/s"});
  }
  Print(Table(rows, "lrrr") + "Median of " + count("repeat") + " at depth " + count("depth") + "; " +
        ShownMembers(result["backend"]) + "\n");
  PrintDeviceUse(result);
  if (!result["steps"].is_null()) PrintSteps(result["steps"]);
}

}  // namespace lodger::app
