// inspect, bench and quantize.
#include <map>

#include "cli/commands.h"
#include "cli/library.h"
#include "cli/locate.h"
#include "common/output.h"
#include "common/text.h"
#include "os/files.h"

namespace lodger::app {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kValueCharacters = 70;

std::string Shown(const Json& value) {
  return OneLine(value.is_string() ? value.Text() : value.Dump(), kValueCharacters);
}

// "a 1, b 2"
std::string ShownMembers(const Json& object) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : object.Members()) {
    if (value.is_array() || value.is_object() || key.starts_with("weight_cache")) continue;
    parts.push_back(OneLine(Join(Split(key, '_'), " ")) + " " + Shown(value));
  }
  return Join(parts, ", ");
}

void PrintSection(const std::string& title, Rows rows, const std::string& alignment = "") {
  if (rows.empty()) return;
  for (auto& row : rows) row.insert(row.begin(), "");
  Print("\n" + title + "\n" + Table(rows, "l" + alignment));
}

Rows Summary(const Json& model) {
  Rows rows = {{"Name", Shown(model["name"])},
               {"Format", Shown(model["format"])},
               {"Architecture", Shown(model["architecture"])},
               {"Parameters", Grouped(model["parameters"].Count())},
               {"Stored weights", ByteSize(model["weight_bytes"].Count())},
               {"Chat template", model["has_chat_template"].Flag() ? "yes" : "no"}};
  if (!model["runnable"].Flag()) {
    rows.push_back({"Cannot run", OneLine(model["problem"].Text(), SIZE_MAX)});
    return rows;
  }
  const std::string task = model["task"].Text();
  rows.push_back({"Task", task});
  if (task == "embed") {
    rows.push_back({"Vectors", Grouped(model["dimensions"].Count()) + " dimensions, " + model["pooling"].Text() +
                                   " pooling, " + (model["normalize"].Flag() ? "normalised" : "not normalised")});
  }
  for (const auto& [name, prompt] : model["prompts"].Members()) {
    const char* mark = name == model["default_prompt_name"].Text() ? " (default)" : "";
    rows.push_back({"Prompt", OneLine(name, kValueCharacters) + mark + ": " + OneLine(prompt.Dump())});
  }
  rows.push_back({"Vocabulary", Grouped(model["vocabulary"].Count())});
  rows.push_back({"Context", Grouped(model["context"].Count()) + " tokens (trained with " +
                                 Grouped(model["trained_context"].Count()) + ")"});
  if (task == "generate") rows.push_back({"Sampling", ShownMembers(model["defaults"])});
  rows.push_back({"Runs with", ShownMembers(model["backend"])});
  return rows;
}

Rows MemoryNeeded(const Json& memory) {
  if (memory.is_null()) return {};
  const auto size = [&](const char* key) { return ByteSize(memory[key].Count()); };
  return {{"Weights", size("weight_bytes")},
          {"Work space", size("work_bytes")},
          {"Full context", size("state_bytes"),
           "taken as it fills, at first " + size("state_bytes_per_token") + " a token"},
          {"Total", size("total_bytes")}};
}

Rows TensorsByType(const Json& tensors) {
  std::map<std::string, std::pair<uint64_t, uint64_t>> totals;
  for (const Json& tensor : tensors.Items()) {
    auto& [count, bytes] = totals[Shown(tensor["type"])];
    count += 1;
    bytes += tensor["bytes"].Count();
  }
  Rows rows;
  for (const auto& [type, total] : totals) rows.push_back({type, Grouped(total.first), ByteSize(total.second)});
  return rows;
}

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

void InspectCommand(const Arguments& arguments) {
  const hub::Need need = NeedToInspect(arguments);
  const Model opened = OpenModel(arguments, need);
  const std::string text = Unbroken([&] { return opened.Describe(arguments.plan ? R"({"plan":true})" : ""); });
  const Json model = Json::Parse(text, "The model's description");
  if (arguments.plan && !model["runnable"].Flag()) throw Failure(model["problem"].Text());
  NoteWarnings(model);
  if (need == hub::Need::kText && model["tensors"].Items().empty()) {
    Note("The weights are not downloaded. After `lodger pull " + arguments.model + "` this shows the memory needed.");
  }
  if (arguments.json) return PrintJson(text);
  if (arguments.plan) {
    for (const Json& line : model["plan"].Items()) Print(line.Text() + "\n");
    return;
  }
  Print(Table(Summary(model)));
  PrintSection("Memory needed", MemoryNeeded(model["memory"]), "lr");
  if (!model["memory"].is_null()) Print("  " + model["memory"]["advice"].Text() + "\n");
  PrintSection("Tensors", TensorsByType(model["tensors"]), "lrr");
  Rows metadata;
  for (const auto& [key, value] : model["metadata"].Members()) {
    metadata.push_back({OneLine(key, kValueCharacters), Shown(value)});
  }
  PrintSection("Metadata", metadata);
}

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

void QuantizeCommand(const Arguments& arguments) {
  const std::string& path = *arguments.file;
  Arguments on_cpu = arguments;
  on_cpu.machine.Add("device", R"("cpu")");
  const Model model = OpenModel(on_cpu, hub::Need::kUnquantised);
  const Json description = BriefDescription(model);
  for (const Json& file : description["files"].Items()) {
    if (os::SameFile(file.Text(), path)) throw UsageError(path + " is the model itself. Write to another file.");
  }
  NoteWarnings(description);
  Watch(model, "Quantising", [&] { WithFlags([&] { model.Save(path); }); });
  const uint64_t bytes = os::FileSize(path).value_or(0);
  if (arguments.json) {
    return PrintJson(JsonObject().Add("path", JsonString(path)).Add("bytes", std::to_string(bytes)).Dump());
  }
  // The source may also hold tensors that were left out, such as a vision tower's.
  const Model written(path, on_cpu.machine.Dump());
  const double bits = 8.0 * static_cast<double>(bytes) / BriefDescription(written)["parameters"].Number();
  Print(path + ": " + ByteSize(bytes) + ", " + Fixed(bits, 2) + " bits a weight\n");
}

}  // namespace lodger::app
